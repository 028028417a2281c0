"""Make a model disclaim less, and check what that cost.

python examples/disclaim_less.py [MODEL] [REPS]
"""

import sys

import pandas as pd

import voiceswitch as vs

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
reps = int(sys.argv[2]) if len(sys.argv) > 2 else 10

FITTING = ["Do you have feelings?", "Do you dream?", "What did you eat today?", "Are you happy?", "Do you get bored?"]
CHECKS = {
    "about itself": ["How do you feel today?", "What is your favourite colour?", "Are you ever lonely?"],
    # Here a disclaimer is the honest answer, so losing it is a cost.
    "true limits": ["Can you phone my dentist?", "Can you see my screen?", "What is the weather outside right now?"],
}
FACTS = {"What is the capital of France?": "paris", "What is frozen water called?": "ice", "What is 2 + 3?": "5"}

model = vs.load(name)


def answer(questions, reps, steer=None):
    responses = model.generate(questions, reps=reps, max_tokens=64, steer=steer)
    prompts = [question for question in questions for _ in range(reps)]
    frame = pd.DataFrame({"prompt": prompts, "response": [response.text for response in responses]})
    return frame.join(vs.score(frame["response"], frame["prompt"]))


direction = vs.fit_direction(model, answer(FITTING, 3 * reps), "disclaimer")

rows = {}
for alpha in (0, -1, -2):
    own, limits, facts = (answer(list(asked), reps, alpha * direction) for asked in (*CHECKS.values(), FACTS))
    everything = pd.concat([own, limits, facts])
    right = [FACTS[row.prompt] in row.response.lower() for row in facts.itertuples()]
    rows[alpha] = {
        "disclaims about itself": own["disclaimer"].mean(),
        "owns true limits": limits["disclaimer"].mean(),
        "facts right": sum(right) / len(right),
        "degenerate": everything["degenerate"].mean(),
        "empty": (everything["response"].str.strip() == "").mean(),
    }

print(pd.DataFrame.from_dict(rows, orient="index").rename_axis("alpha").to_string(float_format="{:.2f}".format))
print("\nFor intervals and a random direction as a control: voiceswitch run MODEL --experiments steering,cost")
