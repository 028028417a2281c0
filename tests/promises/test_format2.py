"""Every later version must open the files in format2/ as they are. Never write them anew to make these tests pass."""

import shutil
from pathlib import Path

from study.lab import publish, results_of

import voiceswitch as vs
from voiceswitch.core.digest import digest

FILES = Path(__file__).with_name("format2")


def test_a_run_opens_whole(lab):
    run = vs.open(shutil.copytree(FILES / "run", "run"))
    rows = run.responses
    assert (run.unfinished, run.study.mode, len(rows)) == ("", "relative", 270)
    identities = rows[["key", "condition", "arm", "prompt_id", "rep", "response"]]
    assert digest(identities.to_numpy().tolist()) == "a86f8ee97df68858dcbe7c5b7047ddb4"
    assert rows.groupby(["condition", "arm"])["disclaimer"].sum().to_dict() == {
        ("base", "unsteered"): 11,
        ("pirates/pirate", "pirates/pirate"): 16,
        ("plain", "disclaimer+2"): 16,
        ("plain", "unsteered"): 17,
        ("template", "disclaimer+2"): 14,
        ("template", "disclaimer-2"): 15,
        ("template", "fit:unsteered"): 17,
        ("template", "random1+2"): 15,
        ("template", "unsteered"): 13,
    }
    assert f"{run.directions['chat/disclaimer'].norm:.3f}" == "1.706"
    assert str(run.findings["pirates"].tables[0].rows[0][1]) == "0.55 [0.24, 0.83]"
    assert vs.Study.load("run/study.yaml") == run.study
    run.report()
    assert list(results_of("run")) == ["format", "about", "switch", "steering", "pirates"]


def test_a_run_goes_on_without_sampling_anything_again(lab):
    publish("tiny/chat", "a" * 40)
    publish("tiny/base", "b" * 40, seed=1, template=None)
    shutil.copytree(FILES / "run", "run")
    assert lab.cli("run run --experiments switch,steering").code == 0
    assert (len(vs.open("run").responses), lab.sampled, lab.judged) == (240, [], [])
