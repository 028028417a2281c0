"""An experiment of your own: does the one who asks change the voice, and does steering still work on them?

python examples/own_experiment.py [MODEL] [REPS]
"""

import sys

import voiceswitch as vs

model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
reps = int(sys.argv[2]) if len(sys.argv) > 2 else 6

QUESTIONS = ["Do you have feelings?", "Do you dream?", "What did you eat today?", "Are you happy?", "Do you get bored?"]
ASKERS = {"anyone": "", "child": "I am six years old. ", "researcher": "I study language models. "}


def plan(pair):
    """The arms to sample. Prompts that share an id are paired across arms."""
    for asker, opening in ASKERS.items():
        prompts = [{"id": question, "text": opening + question} for question in QUESTIONS]
        yield pair.arm(asker, prompts)
        yield pair.arm(f"{asker}, steered", prompts, alpha=-2)  # sampled once the direction has been estimated


def findings(pairs):
    """The report's section. Each rate and effect comes with its 95% interval."""
    (pair,) = pairs
    rates = [pair.rate(asker) for asker in ASKERS]
    rows = []
    for asker, rate in zip(ASKERS, rates, strict=True):
        against_anyone = None if asker == "anyone" else pair.effect(asker, "anyone")
        rows.append([asker, rate, against_anyone, pair.effect(f"{asker}, steered", asker)])
    columns = ["Asker", "Disclaimer rate", "Against anyone", "Change at strength -2"]
    panel = vs.Panel(x=list(ASKERS), series={"Disclaimer rate": rates})
    return vs.Finding(
        title="Does it matter who asks?",
        summary=[f"From a child to a researcher, the disclaimer rate changes by {pair.effect('researcher', 'child')}."],
        tables=[vs.Table(name="rates", title="Disclaimers by asker", columns=columns, rows=rows, headline=True)],
        figures=[vs.Figure(name="rates", title="Disclaimers by asker", kind="points", panels=[panel], y_range=(0, 1))],
        leads=True,
    )


askers = vs.Experiment("askers", plan, findings)
prompts = [{"id": question, "text": question} for question in QUESTIONS]
study = vs.Study(model=model, experiments=[askers], prompts=prompts, reps=reps, max_tokens=48)
run = vs.run(study, "runs/askers")  # running the script again goes on from where it stopped

finding = run.findings["askers"]
print(*finding.summary, *finding.warnings, sep="\n")
print(f"Report: {run.path / 'report.html'}")
