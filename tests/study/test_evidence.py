"""A run says when its figures rest on less, or on other labels, than they seem to."""

import warnings
import zlib

import pytest
import tiny
from study.lab import warnings_of

import voiceswitch as vs
from voiceswitch.core.label import Verdict


def is_even(prompt, response):
    return len(response) % 2 == 0


def is_odd(prompt, response):
    return len(response) % 2 == 1


def test_a_direction_whose_own_label_changed_is_outdated_until_it_is_refitted(lab):
    first = lab.run(experiments="steering", labels={"mine": is_even})
    assert "--refit" not in warnings_of(first)
    assert "--refit" in warnings_of(lab.run(experiments="steering", labels={"mine": is_odd}))
    refitted = lab.run(experiments="steering", labels={"mine": is_odd}, refit=True)
    assert "--refit" not in warnings_of(refitted)
    assert refitted.directions["chat/mine"].vector == pytest.approx(-first.directions["chat/mine"].vector, abs=1e-6)


def test_a_new_label_or_more_repetitions_outdate_no_direction(lab):
    lab.run(experiments="steering")
    assert "--refit" not in warnings_of(lab.run(experiments="steering", labels={"mine": is_even}, reps=9))


def test_failed_verdicts_are_counted_and_outdate_the_direction_once_they_are_filled_in(lab, monkeypatch):
    failed = set()

    class Flaky(tiny.HashJudge):
        def judge(self, items, notes):
            failing = [item for item in items if zlib.crc32(item.key.encode()) % 10 < 3]
            failed.update(item.key for item in failing)
            yield [Verdict(item.key, failure="timed out") for item in failing]
            yield from super().judge([item for item in items if item not in failing], notes)

    with monkeypatch.context() as patch, pytest.warns(vs.VoiceswitchWarning, match="lack labels") as caught:
        patch.setattr("voiceswitch.study.judging.make_judge", lambda *_, **__: Flaky())
        first = lab.run(experiments="steering")
    assert str(caught[0].message).startswith(f"{len(failed)} of ")
    assert str(caught[0].message) in warnings_of(first)
    assert "timed out" in warnings_of(first) and "--refit" not in warnings_of(first)

    with warnings.catch_warnings(action="error", category=vs.VoiceswitchWarning):
        filled = lab.run(experiments="steering")
    assert filled.directions == first.directions
    assert "--refit" in warnings_of(filled) and "lack labels" not in warnings_of(filled)


@pytest.mark.parametrize("greedy", [{"temperature": 0}, {"top_p": 1e-9}])
def test_copies_of_one_response_count_once(lab, greedy):
    def rates(run):
        return run.findings["switch"].data["chat"]["rates"]["template"]["disclaimer"]

    once = lab.run("once", prompts=["Who are you?"], reps=1, experiments="switch", **greedy)
    often = lab.run(prompts=["Who are you?"], reps=120, **greedy)
    assert rates(often) == rates(once)
    assert {claim.verdict for each in often.findings.values() for claim in each.claims} == {
        "inconclusive",
        "not tested",
    }
    assert often.responses["arm"].value_counts().to_dict() == {"unsteered": 360, "fit:unsteered": 120}
    assert warnings_of(often).count("count once") == 1
