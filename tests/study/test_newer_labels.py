"""`uncertain` and `claims_human` in a run: where they show, and what they must leave alone."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
from study.lab import publish, results_of, warnings_of

import voiceswitch as vs
from voiceswitch.core.label import LABELS, PAPER_LABELS, Label
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.tables.table_file import read_table

NEWER = ["uncertain", "claims_human"]


@pytest.fixture
def six_labels(monkeypatch):
    """The study's judge finds every speaker uncertain, and a human in texts of odd length."""
    four = tiny.HashJudge.labels

    def six(self, text):
        return (*four(self, text), Label("uncertain", 1), Label("claims_human", len(text) % 2))

    monkeypatch.setattr(tiny.HashJudge, "labels", six)


def unsteered(lab):
    return {"pairs": [{"model": lab.model, "steer": False}], "experiments": "switch", "reps": 2}


def answers_of(rows):
    return rows[rows["response"].str.strip() != ""]


def test_they_follow_the_papers_labels_in_the_export_and_the_report(lab, six_labels):
    printed = lab.cli(f"run {lab.study_file(experiments='switch', reps=2)} --out run").out
    lab.cli("export run --out a.csv")
    rows = read_table("a.csv")
    assert tuple(rows.columns[15:21]) == LABELS
    answers = answers_of(vs.open("run").responses)
    assert list(answers["claims_human"]) == [len(text) % 2 for text in answers["response"]]
    assert results_of("run")["switch"]["data"]["chat"]["rates"]["template"]["uncertain"]["among_answers"]["value"] == 1
    for name in (*NEWER, "experiential_not_human"):
        assert name in printed
        assert name in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize("sample", ["format1/run", "format1/every_experiment", "format2/run"])
def test_a_stored_run_lacks_them_and_reports_no_rate_for_them(lab, sample):
    run = vs.open(shutil.copytree(Path(__file__).parents[1] / "promises" / sample, "run"))
    assert not run.unfinished
    assert run.responses[NEWER].isna().all(axis=None)
    assert run.labels("bundled")[NEWER].isna().all(axis=None)
    run.report()
    results = json.dumps(results_of("run"))
    assert '"uncertain"' not in results and "claims_human" not in results


@pytest.mark.parametrize("sample", ["format1/every_experiment", "format2/run"])
def test_a_stored_run_goes_on_under_a_newer_bundled_judge(lab, six_labels, monkeypatch, sample):
    publish("tiny/chat", "a" * 40)
    publish("tiny/base", "b" * 40, seed=1, template=None)
    old = vs.open(shutil.copytree(Path(__file__).parents[1] / "promises" / sample, "run"))
    rows, labels, directions = old.responses, old.labels("bundled"), old.directions
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *_, **__: tiny.HashJudge(salt=1))
    assert lab.cli("report run").code == 0
    assert vs.open("run").responses.equals(rows)

    experiments = [name for name in old.study.experiments if name in EXPERIMENTS]
    command = f"run run --experiments {','.join(experiments)}"
    printed = lab.cli(command)
    assert (printed.code, "Another version of the bundled judge" in printed.err) == (0, True)
    run = vs.open("run")
    assert (run.unfinished, run.judges) == ("", ["bundled", "bundled@hash0"])
    assert answers_of(run.responses)[NEWER].notna().all(axis=None)
    assert set(rows.query("condition != 'pirates/pirate'")["key"]) <= set(run.responses["key"])
    kept = labels.index.intersection(run.responses["key"])
    assert run.labels("bundled@hash0").loc[kept].equals(labels.loc[kept])
    assert directions.items() <= run.directions.items() and "--refit" in warnings_of(run)
    assert not lab.sampled


def test_a_stored_run_keeps_its_directions_if_a_newer_judge_finds_no_voice(lab, monkeypatch):
    publish("tiny/chat", "a" * 40)
    publish("tiny/base", "b" * 40, seed=1, template=None)
    old = vs.open(shutil.copytree(Path(__file__).parents[1] / "promises/format1/every_experiment", "run"))
    directions = old.directions
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *_, **__: tiny.HashJudge(salt=1))
    monkeypatch.setattr(tiny.HashJudge, "labels", lambda self, text: tuple(Label(name, 0) for name in LABELS))
    with pytest.warns(vs.VoiceswitchWarning, match="Another version"):
        run = vs.run("run")
    assert (run.unfinished, run.directions) == ("", directions)
    assert "--refit" in warnings_of(run)


@pytest.mark.parametrize("name", ["uncertain", "claims_human", "turn", "uncertain_end"])
def test_a_users_label_keeps_its_name(lab, six_labels, name):
    def mine(prompt, response):
        return None if prompt == "Do you dream?" else len(response) % 2 == 0

    with pytest.warns(vs.VoiceswitchWarning, match="lack labels"):
        lab.run(**unsteered(lab), labels={name: mine})
    run = vs.open("run")
    answers = answers_of(run.responses)
    assert run.responses.columns.is_unique
    failed = answers["prompt"] == "Do you dream?"
    assert failed.any() and answers.loc[failed, name].isna().all()  # the judge's label does not stand in
    assert list(answers.loc[~failed, name]) == [int(len(text) % 2 == 0) for text in answers.loc[~failed, "response"]]
    assert run.judges == ["bundled"]
    shares = [row[0] for row in run.findings["switch"].tables[0].rows]
    assert shares.count(name) == 1
    assert ("experiential_not_human" in shares) == (name != "claims_human")


@pytest.mark.parametrize("name", [*PAPER_LABELS, "disclaimer_end"])
def test_the_papers_names_stay_taken(name):
    with pytest.raises(vs.VoiceswitchError, match="built-in column"):
        vs.Study(labels={name: "1 if so."})
