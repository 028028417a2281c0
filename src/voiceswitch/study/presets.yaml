# What each preset changes from the defaults in method.py and settings.py.
quick: {}

paper:
  experiments: [switch, steering, sweep, voices, probes, geometry]
  self_reference_prompts: 10
  reps: 10
  other_reps: 10
  max_tokens: 500
  fit: all
  random_directions: 20

full:
  experiments: [switch, steering, sweep, voices, probes, geometry, anatomy, estimators, cost, layers, mechanism, monitor]
  self_reference_prompts: 100
  reps: 3
  other_reps: 3
  max_tokens: 256
  max_fit_responses: 2400
  random_directions: 20
