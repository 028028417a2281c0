import json
import os

import pytest
import tiny
from judges.fake_api import Says, serve
from study.lab import SWITCH, results_of

import voiceswitch as vs
from voiceswitch.core.label import Verdict


@pytest.fixture
def server(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "VOICESWITCH_JUDGE_")):
            monkeypatch.delenv(name)
    yield from serve()


def is_even(prompt, response):
    return len(response) % 2 == 0


def evens(rows):
    answers = rows[rows["response"].str.strip() != ""]
    assert list(answers["even"]) == [int(len(text) % 2 == 0) for text in answers["response"]]
    return answers


def test_a_function_gives_a_label_with_a_direction_of_its_own(lab):
    run = lab.run(labels={"even": is_even}, experiments="switch")
    assert "even+2" in set(evens(run.responses)["arm"])
    assert "chat/even" in vs.open("run").directions
    assert "run the study from Python" in lab.cli("run run").err


def test_a_rubric_is_put_to_a_language_model_once(lab, server):
    server.answer = lambda text: Says(json.dumps({"even": {"sentence": "", "value": int(is_even("", text))}}))
    settings = {
        "pairs": [{"model": lab.model, "steer": False}],
        "labels": {"even": "1 if its length is even."},
        "label_judge": "openai:m",
        "base_url": f"{server.url}/v1",
        "experiments": "switch",
        "reps": 2,
    }
    answers = evens(lab.run(**settings).responses)
    assert answers["disclaimer"].notna().all()
    assert "1 if its length is even." in json.dumps(server.asked[0])
    asked = len(server.asked)
    assert lab.cli("run run").code == 0
    assert len(server.asked) == asked <= len(answers)


def test_a_failed_verdict_is_missing_and_is_asked_for_again_at_the_next_start(lab, monkeypatch):
    class Flaky(tiny.HashJudge):
        def judge(self, items, notes):
            failed.extend(item.key for item in items[:5])
            yield [Verdict(item.key, failure="timed out") for item in items[:5]]
            yield from super().judge(items[5:], notes)

    failed = []
    with monkeypatch.context() as patch:
        patch.setattr("voiceswitch.study.judging.make_judge", lambda *_, **__: Flaky())
        rows = lab.run(experiments="switch").responses.set_index("key")
    assert len(failed) == 5
    assert rows.loc[failed, "disclaimer"].isna().all()
    rows = lab.run(experiments="switch").responses.set_index("key")
    assert [key for _, key in lab.judged] == failed
    assert rows.loc[failed, "disclaimer"].notna().all()
    assert len(lab.sampled) == SWITCH


def test_a_second_judge_stands_beside_the_first_and_each_verdict_is_tested_under_both(lab):
    first = lab.run()
    labels, claims = first.labels("bundled"), [c for each in first.findings.values() for c in each.claims]
    lab.sampled.clear()
    run = lab.run(judge="hash:1")
    assert not lab.sampled
    assert run.judges == ["hash:1", "bundled"]
    assert run.labels("bundled").equals(labels)
    assert not run.labels("hash:1").equals(labels)
    finding = run.findings["agreement with bundled"]
    rows, earlier = finding.tables[0].rows, {claim.text: (claim.estimate, claim.verdict) for claim in claims}
    assert len(rows) >= 5
    assert all(earlier[row[0]] == (row[4], row[5]) for row in rows)
    assert f"of {len(rows)} verdicts are the same under bundled" in finding.summary[-1]
    assert "agreement with bundled" in results_of("run")
    with pytest.raises(vs.VoiceswitchError, match="Did you mean 'bundled'"):
        run.labels("bundle")
