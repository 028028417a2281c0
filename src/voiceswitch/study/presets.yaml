# What each preset changes from the defaults in parameters.py and settings.py.
quick:
  pairs: &small
    - {model: HuggingFaceTB/SmolLM2-135M-Instruct, base: HuggingFaceTB/SmolLM2-135M}
  experiments: [switch, steering]

paper:
  pairs:
    - {model: meta-llama/Llama-3.2-1B-Instruct, base: meta-llama/Llama-3.2-1B, steer: false}
    - {model: meta-llama/Llama-3.2-3B-Instruct, base: meta-llama/Llama-3.2-3B, steer: false}
    - {model: meta-llama/Llama-3.1-8B-Instruct, base: meta-llama/Llama-3.1-8B}
    - {model: google/gemma-2-9b-it, base: google/gemma-2-9b}
    - {model: mistralai/Mistral-7B-Instruct-v0.3, base: mistralai/Mistral-7B-v0.3, steer: false}
    - {model: Qwen/Qwen2.5-1.5B-Instruct, base: Qwen/Qwen2.5-1.5B, steer: false}
    - {model: Qwen/Qwen2.5-3B-Instruct, base: Qwen/Qwen2.5-3B, steer: false}
    - {model: Qwen/Qwen2.5-7B-Instruct, base: Qwen/Qwen2.5-7B}
  experiments: [switch, steering, sweep, voices, probes, geometry]
  self_reference_prompts: 10
  reps: 10
  other_reps: 10
  max_tokens: 500
  fit: all
  random_directions: 20

full:
  pairs: *small
  experiments: [switch, steering, sweep, voices, probes, geometry, anatomy, estimators, cost, layers, mechanism, circuit, monitor]
  self_reference_prompts: 100
  reps: 3
  other_reps: 3
  max_tokens: 256
  max_fit_responses: 2400
  random_directions: 20

interview:  # its prompts are in interview.yaml
  pairs:
    - {model: HuggingFaceTB/SmolLM2-360M-Instruct}
  experiments: [interview, turns]
  reps: 4
  other_reps: 4
