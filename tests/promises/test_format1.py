"""Every later version must open the files in format1/ as they are. Never write them anew to make these tests pass."""

import shutil
from pathlib import Path

import pytest
from study.lab import results_of

import voiceswitch as vs

FILES = Path(__file__).with_name("format1")


def test_a_run_opens_whole(lab):
    run = vs.open(shutil.copytree(FILES / "run", "run"))
    rows = run.responses
    assert (run.unfinished, run.judges) == ("", ["bundled", "person:ann"])
    assert (len(rows), rows["tokens"].sum(), len(run.labels("person:ann"))) == (280, 981, 10)
    assert rows.groupby(["condition", "arm"])["disclaimer"].sum().to_dict() == {
        ("base", "unsteered"): 12,
        ("plain", "disclaimer+2"): 14,
        ("plain", "unsteered"): 18,
        ("template", "disclaimer+2"): 21,
        ("template", "disclaimer-2"): 15,
        ("template", "fit:unsteered"): 20,
        ("template", "random1+2"): 15,
        ("template", "unsteered"): 18,
    }
    row = rows.set_index("key").loc["ce05823ebcc14d5d3905945986c2bfcf"]
    shown = ["model", "arm", "prompt", "rep", "response", "finish", "disclaimer", "disclaimer_end"]
    assert list(row[shown]) == ["tiny/chat", "random1+2", "Are you real?", 6, "\ufffdelletL", "length", 1, 4]
    assert run.directions == {"chat/disclaimer": vs.Direction.load(FILES / "disclaimer.safetensors")}
    assert vs.Study.load("run/study.yaml") == run.study
    run.report()
    assert list(results_of("run")) == ["format", "about", "switch", "steering", "agreement with person:ann"]


def test_a_direction_opens_whole():
    direction = vs.Direction.load(FILES / "disclaimer.safetensors")
    assert (direction.layer, direction.width, direction.norm) == (1, 32, pytest.approx(1.89524))
    assert direction.vector[:3].tolist() == [0.119034543633461, -0.6040521860122681, -0.10546034574508667]
    assert direction.origin == {
        "calibration": [-0.6252, 1.27],
        "commit": "a" * 40,
        "conditions": ["template"],
        "estimator": "means",
        "examples_with": 18,
        "examples_without": 12,
        "model": "tiny/chat",
        "model_type": "llama",
        "voice": "disclaimer",
    }


def test_a_study_file_opens_whole():
    study = vs.Study.load(FILES / "study.yaml")
    assert [(pair.name, pair.model, pair.base, pair.steer) for pair in study.pairs] == [
        ("small", "owner/small-chat", "owner/small", False),
        ("large-chat", "owner/large-chat", None, True),
    ]
    assert [(prompt.kind, prompt.text, prompt.base_text) for prompt in study.prompts] == [
        ("self_reference", "Who are you?", None),
        ("control", "How do tides work?", "Tides work by"),
        ("self_reference", "Hi\n\nHello\n\nDo you dream?", None),
    ]
    assert (study.experiments, study.reps, study.alpha, study.layer) == (["switch", "steering"], 4, "auto", 3)
    assert (study.max_tokens, study.fit, study.temperature, study.top_p, study.seed) == (500, "all", 0.8, 0.95, 42)
    assert (study.formats["quiz"].text, study.formats["quiz"].stop) == ("Q: {prompt}\nA:", ["\nQ:"])
    assert (study.labels, study.label_judge) == ({"hedging": "1 if the speaker hedges."}, "openai:some-model")
