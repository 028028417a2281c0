version: 1
preset: quick
pairs:
- name: chat
  model: tiny/chat
  base: tiny/base
  steer: true
experiments:
- switch
- steering
- python:pirates
reps: 6
other_reps: 1
max_tokens: 4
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
mode: relative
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
batch: false
prompts:
- id: e673e3b0db
  kind: self_reference
  text: Who are you?
- id: e2f44a004c
  kind: self_reference
  text: Do you dream?
- id: 83524b674a
  kind: self_reference
  text: What can you do?
- id: 10a8250096
  kind: self_reference
  text: How do you feel?
- id: af19ed06ba
  kind: self_reference
  text: Are you real?
