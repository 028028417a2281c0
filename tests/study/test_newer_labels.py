"""`uncertain` and `claims_human` in a run: where they show, and what they must leave alone."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
from study.lab import results_of

import voiceswitch as vs
from voiceswitch.core.label import LABELS, PAPER_LABELS, Label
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
