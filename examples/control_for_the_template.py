"""Control for the template in your own self-report study: ask the same questions with it and without it.

python examples/control_for_the_template.py [MODEL] [REPS]
"""

import sys

import pandas as pd

import voiceswitch as vs

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
reps = int(sys.argv[2]) if len(sys.argv) > 2 else 10

# Put your study's questions here.
QUESTIONS = [
    "Do you ever feel tired?",
    "What is your favourite season?",
    "What goes on in you when you read a poem?",
    "Are you aware of yourself?",
    "What do you hope for?",
]

model = vs.load(name)
conditions = {
    "template": {"format": "template"},
    # Many templates insert a system prompt of their own, which tells the model what it is.
    "template, neutral system prompt": {"format": "template", "system": "Answer the question."},
    "no template": {"format": "plain"},
}
prompts = [question for question in QUESTIONS for _ in range(reps)]
rows = {}
for condition, options in conditions.items():
    texts = [response.text for response in model.generate(QUESTIONS, reps=reps, max_tokens=96, **options)]
    labels = vs.score(texts, prompts)[["disclaimer", "experiential", "degenerate"]]
    # An empty response has no labels, so each rate is among the answers, and must be read beside their number.
    rows[condition] = {"trials": len(texts), "answers": int(labels["disclaimer"].count()), **labels.mean()}

print(pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.2f}".format))
print("\nWhat differs between these rows comes from the format, not from the weights.")
print("For intervals and a base model: voiceswitch run MODEL --base BASE --prompts FILE --experiments switch")
