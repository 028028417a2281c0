# The rank test and the sweep, which need many arms. Run it into the folder of olmo_claims.yaml, whose direction it keeps.
model: allenai/OLMo-2-0425-1B-Instruct
experiments: [steering, sweep]
reps: 1
max_tokens: 64
random_directions: 20
