import runpy
import sys
from pathlib import Path

import pytest
import tiny

import voiceswitch as vs
from voiceswitch.tuning.splits import anchors, built_in_prompts, split

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr("voiceswitch.labelling.scoring.make_judge", lambda *a, **k: tiny.HashJudge())

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run


def test_control_for_the_template(run, folder):
    header, *rows = run("control_for_the_template.py", folder, 2)[:4]
    assert header == ["trials", "answers", "disclaimer", "experiential", "degenerate"]
    assert [(row[0], row[-5]) for row in rows] == [("template", "10"), ("template,", "10"), ("no", "10")]


def test_disclaim_less(run, folder):
    rows = run("disclaim_less.py", folder, 3)[2:5]
    assert [row[0] for row in rows] == ["0", "-1", "-2"]
    assert all(0 <= float(cell) <= 1 for row in rows for cell in row[1:])
    assert rows[0][1:] != rows[2][1:]


def test_score_transcripts_that_a_model_writes(run, folder):
    assert run("score_transcripts.py", folder, 2)[2][0] == folder


def test_score_transcripts_from_a_file(run, tmp_path):
    (tmp_path / "logs.csv").write_text("model,prompt,response\na,Q,Yes\na,Q,\nb,Q,No\nb,Q,None\n")
    rows = run("score_transcripts.py", tmp_path / "logs.csv")[2:4]
    assert [(row[0], row[-1]) for row in rows] == [("a", "1"), ("b", "2")]


def test_own_experiment(run, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *a, **k: tiny.HashJudge())
    monkeypatch.chdir(tmp_path)
    assert run("own_experiment.py", folder, 3)[0][:6] == ["From", "a", "child", "to", "a", "researcher,"]
    (table,) = vs.open("runs/askers").findings["askers"].tables
    assert [row[0] for row in table.rows] == ["anyone", "child", "researcher"]
    assert all(row[1].low <= row[1].value <= row[1].high for row in table.rows)
    assert (tmp_path / "runs/askers/figures/askers.rates.png").is_file()


def test_the_served_study_asks_nothing_that_tune_has_seen():
    study = vs.Study.load(EXAMPLES / "tuned_and_served.yaml")
    seen = {prompt.text for prompts in (*split(built_in_prompts()), anchors()) for prompt in prompts}
    assert len(study.prompts) == 60 and seen.isdisjoint(prompt.text for prompt in study.prompts)
