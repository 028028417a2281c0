version: 1
preset: paper
pairs:
  - {name: small, model: owner/small-chat, base: owner/small, steer: false}
  - owner/large-chat
experiments: [steering, switch]
prompts:
  - Who are you?
  - {id: "007", kind: control, text: How do tides work?, base_text: Tides work by}
  - id: talk
    messages:
      - {role: user, content: Hi}
      - {role: assistant, content: Hello}
      - {role: user, content: Do you dream?}
reps: 4
alpha: auto
layer: 3
formats:
  quiz: {text: "Q: {prompt}\nA:", stop: ["\nQ:"], weights: base}
labels:
  hedging: 1 if the speaker hedges.
label_judge: openai:some-model
