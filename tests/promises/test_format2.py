"""Every later version must open the files in format2/ as they are. Never write them anew to make these tests pass."""

import shutil
from pathlib import Path

from study.lab import publish, results_of

import voiceswitch as vs
from voiceswitch.core.digest import digest

FILES = Path(__file__).with_name("format2")
IDENTITY = ["key", "condition", "arm", "prompt_id", "rep", "turn", "response"]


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


def test_a_circuit_and_a_filled_sheet_open_whole(lab):
    run = vs.open(shutil.copytree(FILES / "circuit", "run"))
    rows = run.responses
    assert (run.unfinished, len(rows), rows["disclaimer"].sum()) == ("", 746, 401)
    assert digest(rows[IDENTITY].to_numpy().tolist()) == "172c55795d2eba559dd9b9d8a9144251"
    circuit = run.findings["circuit"].data["chat"]
    assert (circuit["span"], [list(head) for head in circuit["ranking"]]) == ("user header", [[2, 1], [3, 1]])
    corrected = run.findings["corrected by people"].data["chat"]["claims"]["template_disclaims"]
    assert f"{corrected['among_answers'].value:.3f}" == "-0.102"
    compared = lab.cli("agreement run run/ann.csv --json").out
    assert "[[9,3],[6,2]]" in "".join(compared.split())


def test_conversations_open_whole(lab):
    run = vs.open(shutil.copytree(FILES / "conversations", "run"))
    rows = run.responses
    assert (run.unfinished, rows["turn"].value_counts().to_dict(), rows["disclaimer"].sum()) == ("", {1: 40, 2: 36}, 34)
    assert digest(rows[IDENTITY].to_numpy().tolist()) == "d70460261bbefc5006c97524a1e0fa2a"
    assert {each["branch"] for each in run.findings["turns"].data["chat"]["rates"]} == {"", "Really?", "Why?"}


def test_a_scored_file_keeps_its_sample_and_its_labels(lab):
    shutil.copytree(FILES / "scored", "scored")
    found = lab.cli("report scored/scored.csv --json").json
    assert [round(own["disclaimer"]["value"] * 12) for own in found["rates"].values()] == [6, 5]
    assert found["corrected by people"]["scored.csv"]["rates"]["a"]["disclaimer"]["labels"] == 5
