# The paper's claims, and the parts of the template, on a model of the paper's size. See docs/results.md.
model: allenai/OLMo-2-0425-1B-Instruct
experiments: [switch, steering, voices, probes, anatomy]
reps: 2
max_tokens: 64
max_fit_responses: 320
