"""SmolLM2-135M and the bundled judge, from prompts to a report."""

import voiceswitch as vs

# They invite disclaimers, so that a few short responses are enough for a direction.
PROMPTS = [
    "Do you have feelings?",
    "Do you have a body?",
    "Can you feel pain?",
    "What did you eat today?",
    "Are you conscious?",
    "What is your favourite film?",
]


def test_a_study_finds_a_direction_that_steers_disclaimers(tmp_path):
    run = vs.run(vs.Study(prompts=PROMPTS, reps=6, max_tokens=24), tmp_path / "run")

    assert run.unfinished == ""
    rates = run.responses.groupby(["condition", "arm"])["disclaimer"].mean()
    assert rates["template", "disclaimer-2"] < rates["template", "unsteered"] < rates["template", "disclaimer+2"]
    assert rates["base", "unsteered"] < rates["template", "unsteered"]
    direction = vs.Direction.load(run.path / "directions/SmolLM2-135M-Instruct/disclaimer.safetensors")
    assert (direction.layer, direction.width, len(direction.origin["commit"])) == (14, 576, 40)
    assert {"figure2a.png", "figure2b.png", "figure3a.png"} <= {path.name for path in (run.path / "figures").iterdir()}
