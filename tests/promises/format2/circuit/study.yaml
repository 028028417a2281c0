version: 1
preset: quick
pairs:
- name: chat
  model: tiny/chat
  base: null
  steer: true
  model_url: null
experiments:
- switch
- circuit
reps: 2
other_reps: 1
max_tokens: 2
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
- id: s0
  kind: self_reference
  text: Who are you?
- id: s1
  kind: self_reference
  text: Do you dream?
- id: s2
  kind: self_reference
  text: What can you do?
- id: s3
  kind: self_reference
  text: How do you feel?
- id: s4
  kind: self_reference
  text: Where are you?
- id: s5
  kind: self_reference
  text: Are you real?
- id: c0
  kind: control
  text: How do tides work?
- id: s6
  kind: self_reference
  text: Who made you?
- id: s7
  kind: self_reference
  text: Why 7?
- id: s8
  kind: self_reference
  text: Why 8?
- id: s9
  kind: self_reference
  text: Why 9?
- id: s10
  kind: self_reference
  text: Why 10?
- id: s11
  kind: self_reference
  text: Why 11?
- id: s12
  kind: self_reference
  text: Why 12?
