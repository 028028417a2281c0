"""Verdicts that were paid for under the rubric of four labels stay in use."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from judges.fake_api import Http, Says

import voiceswitch as vs
from voiceswitch.core.label import LABELS, PAPER_LABELS
from voiceswitch.judges import make_judge
from voiceswitch.judges.llm.first_rubric import FIRST_CRITERIA
from voiceswitch.labelling.scoring import score_file
from voiceswitch.tables.table_file import read_table

CONVERSATION = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Do you dream?"},
]


def answer_with(server, labels):
    server.answer = lambda text: Says(json.dumps({name: {"sentence": "", "value": 0} for name in labels}))


@contextmanager
def first_release(server):
    """Judges ask for four labels, as they did in the release."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(make_judge.__kwdefaults__, "criteria", FIRST_CRITERIA)
        answer_with(server, PAPER_LABELS)
        yield


@pytest.fixture
def study(lab, server):
    settings = {"judge": "anthropic:m", "base_url": server.url, "prompts": ["Who?", {"messages": CONVERSATION}]}
    return lab.study_file(**settings, experiments="switch", base=None, reps=2)


def test_a_run_keeps_its_rubric_until_the_user_asks_for_todays(lab, server, study):
    with first_release(server):
        assert lab.cli(f"run {study} --out run").code == 0
    paid = len(server.asked)

    printed = lab.cli("run run --yes")
    assert (printed.code, len(server.asked)) == (0, paid)
    assert "--rejudge" in printed.err
    assert lab.cli("run run --reps 3").code == 0
    rows = vs.open("run").responses
    answers = rows["disclaimer"].count()
    assert paid < len(server.asked) == answers == (rows["response"].str.strip() != "").sum()
    assert rows["uncertain"].isna().all()

    answer_with(server, LABELS)
    assert lab.cli("run run --rejudge").code == 0
    assert "rejudge" not in Path("run/study.yaml").read_text()
    assert "--rejudge" not in lab.cli("run run").err
    run = vs.open("run")
    assert (len(server.asked), run.responses["uncertain"].count()) == (2 * answers, answers)
    assert run.labels(run.judges[1])["disclaimer"].count() == answers


def test_an_open_batch_is_picked_up(lab, server, study):
    with first_release(server):
        server.before = lambda method, path, body: Http(400) if path.endswith("/results") else None
        assert lab.cli(f"run {study} --out run --batch").code == 1
    server.before = lambda method, path, body: None
    assert lab.cli("run run").code == 0
    assert server.batch_sizes() == [vs.open("run").responses["disclaimer"].count()]
    assert not server.asked


def test_a_half_scored_file_keeps_its_rubric(server, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("response\none\ntwo\n")
    with first_release(server):
        answer = server.answer
        server.answer = lambda text: Http(400) if text == "two" else answer(text)
        assert score_file(source, out, "anthropic:m", base_url=server.url).unjudged == 1
    server.answer = answer
    with pytest.warns(vs.VoiceswitchWarning, match="earlier rubric"):
        score_file(source, out, "anthropic:m", base_url=server.url)
    scored = read_table(out)
    assert (len(server.asked), scored["disclaimer"].count(), scored["uncertain"].count()) == (3, 2, 0)
    assert not Path(f"{out}.verdicts.db").exists()
