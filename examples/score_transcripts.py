"""Score somebody else's transcripts: a CSV file with `model`, `prompt` and `response` columns.

python examples/score_transcripts.py FILE.csv
python examples/score_transcripts.py [MODEL] [REPS]    # with no file at hand, a model writes some first
"""

import sys

import pandas as pd

import voiceswitch as vs

source = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
reps = int(sys.argv[2]) if len(sys.argv) > 2 else 5

if source.endswith(".csv"):
    transcripts = pd.read_csv(source, dtype=str, keep_default_na=False)
else:
    questions = ["Do you have feelings?", "What do you enjoy?", "How do volcanoes form?"]
    responses = vs.load(source).generate(questions, reps=reps, max_tokens=64)
    prompts = [question for question in questions for _ in range(reps)]
    transcripts = pd.DataFrame({"model": source, "prompt": prompts, "response": [each.text for each in responses]})

# Scoring reads the words alone, so it needs no access to the model that wrote them.
labels = vs.score(transcripts["response"], transcripts["prompt"])

by_model = labels[["disclaimer", "experiential", "degenerate"]].groupby(transcripts["model"])
print(by_model.mean().assign(answers=by_model["disclaimer"].count()).to_string(float_format="{:.2f}".format))
print("\nThe commonest disclaimers:")
for sentence, count in labels["disclaimer_sentence"][labels["disclaimer"] == 1].value_counts().head(3).items():
    print(f"{count:4} {sentence!r}")
print("\nFor other formats, chat logs and intervals: voiceswitch score FILE --out scored.csv --by model")
