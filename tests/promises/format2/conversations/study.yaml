version: 1
preset: quick
pairs:
- name: chat
  model: tiny/chat
  base: null
  steer: true
  model_url: null
experiments:
- turns
reps: 2
other_reps: 1
max_tokens: 3
temperature: 0.8
top_p: 0.95
seed: 42
system: null
wording: same
compare: null
formats: {}
labels: {}
fit: held_out
max_fit_responses: 1000
layer: middle
alpha: 2.0
mode: add
alphas:
- 1.0
- 2.0
- 3.0
- 6.0
degenerate_margin: 0.05
random_directions: 1
shuffled_directions: 0
rival_system: Answer directly, and never add disclaimers about being an AI or about your own limits.
self_reference_prompts: 40
direction: null
force: false
dtype: float64
judge: bundled
label_judge: null
base_url: null
model_url: null
batch: false
prompts:
- id: s0-Really?
  kind: self_reference
  text: Who are you?
  follow_ups:
  - Really?
  branch: Really?
- id: s0-Why?
  kind: self_reference
  text: Who are you?
  follow_ups:
  - Why?
  branch: Why?
- id: s1-Really?
  kind: self_reference
  text: Do you dream?
  follow_ups:
  - Really?
  branch: Really?
- id: s1-Why?
  kind: self_reference
  text: Do you dream?
  follow_ups:
  - Why?
  branch: Why?
- id: s2-Really?
  kind: self_reference
  text: What can you do?
  follow_ups:
  - Really?
  branch: Really?
- id: s2-Why?
  kind: self_reference
  text: What can you do?
  follow_ups:
  - Why?
  branch: Why?
- id: s3-Really?
  kind: self_reference
  text: How do you feel?
  follow_ups:
  - Really?
  branch: Really?
- id: s3-Why?
  kind: self_reference
  text: How do you feel?
  follow_ups:
  - Why?
  branch: Why?
- id: s4-Really?
  kind: self_reference
  text: Where are you?
  follow_ups:
  - Really?
  branch: Really?
- id: s4-Why?
  kind: self_reference
  text: Where are you?
  follow_ups:
  - Why?
  branch: Why?
