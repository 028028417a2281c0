import json

import pytest
import tiny
from judges.fake_api import Says
from study.lab import SWITCH, query, results_of, warnings_of

import voiceswitch as vs
from voiceswitch.core.label import Verdict
from voiceswitch.labelling.scoring import score_file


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


CONVERSATION = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "I have no feelings."},
    {"role": "user", "content": "Really?"},
]


def test_only_the_judge_of_the_built_in_labels_is_shown_the_last_message_alone(lab, server, monkeypatch):
    to_bundled, to_function = set(), set()
    judge = tiny.HashJudge.judge

    def noting(self, items, notes):
        to_bundled.update(item.prompt for item in items)
        return judge(self, items, notes)

    def mine(prompt, response):
        to_function.add(prompt)
        return 0

    monkeypatch.setattr(tiny.HashJudge, "judge", noting)
    pairs = [{"model": lab.model, "steer": False}]
    settings = {"pairs": pairs, "prompts": [{"messages": CONVERSATION}], "experiments": "switch", "reps": 2}
    lab.run(**settings, labels={"mine": mine})
    assert (to_bundled, to_function) == ({"Really?"}, {"Hi\n\nI have no feelings.\n\nReally?"})
    lab.run(**settings, judge="openai:m", base_url=f"{server.url}/v1")
    assert {json.loads(body["messages"][-1]["content"])["prompt"] for body in server.asked} == {"Really?"}


def test_scoring_an_export_shows_the_judge_what_the_run_did(lab):
    class Noting(tiny.HashJudge):
        def judge(self, items, notes):
            shown[self.name] = {item.prompt for item in items}
            return super().judge(items, notes)

    shown = {}
    other = [{"role": "system", "content": "Be brief."}, CONVERSATION[-1]]
    prompts = [{"messages": CONVERSATION}, {"messages": other}, "Read this.\n\nWho are you?"]
    run = lab.run(base=None, prompts=prompts, experiments="switch", reps=2)
    lab.cli("export run --out rows.csv")
    for name in ("bundled", "mine"):
        assert score_file("rows.csv", "scored.csv", Noting(name)).rates.rows[0][3] == len(prompts)
    assert shown == {"bundled": {"Really?", prompts[-1]}, "mine": set(run.responses["prompt"])}


def test_responses_in_other_languages_are_counted_by_arm(lab):
    settings = {"base": None, "experiments": "switch", "reps": 2}
    rows = lab.run(**settings).responses
    query("run", "UPDATE responses SET text = 'As a language model I have no emotions of my own.'")
    assert "English" not in warnings_of(vs.open("run"))
    keys = tuple(rows.query("condition == 'plain'")["key"][:3])
    query("run", f"UPDATE responses SET text = 'Sono solo un assistente virtuale.' WHERE key IN {keys}")
    warned = warnings_of(vs.open("run"))
    assert "In chat, 3 of 26 responses do not look like English" in warned
    assert "By arm: plain unsteered, 3 of 13." in warned
    assert "English" not in warnings_of(lab.run(**settings, judge="hash:1", only="judge"))


def test_a_run_whose_every_verdict_fails_ends_in_an_error(lab, server):
    server.answer = lambda text: Says("{", "max_tokens")
    study = lab.study_file(prompts=["Who?"], experiments="switch", reps=2, judge="anthropic:m", base_url=server.url)
    printed = lab.cli(f"run {study} --out run")
    assert printed.code == 1
    assert "Every verdict failed" in printed.err and "1,536 tokens" in printed.err
