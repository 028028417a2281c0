"""An opening that rows share is read and held once, and changes no token."""

import pytest
import tiny
import torch
from engine import families, reference
from engine.test_scheduling import loaded, passes
from hypothesis import given, settings
from hypothesis import strategies as st

import voiceswitch as vs
from voiceswitch.engine import fast_path, prefixes
from voiceswitch.engine.prefixes import choose_stems
from voiceswitch.engine.scheduler import ROOM, Capacity, Queue

on_x86 = pytest.mark.skipif(not fast_path.holds_stems(tiny.network()), reason="only x86 processors hold stems")
OPENING = list(range(100, 112))


def share_freely(monkeypatch, how):
    """Even the shortest opening: "held" once for good, or "copied" into each row once it is read."""
    monkeypatch.setattr(prefixes, "_COST", 0 if how == "held" else 10**9)
    monkeypatch.setattr(prefixes, "_COST_PER_ROW", 0)
    monkeypatch.setattr(fast_path, "_WORTH_A_PASS", 1)


@on_x86
@pytest.mark.parametrize("how", ["held", "copied"])
@pytest.mark.parametrize("family", families.FAST)
def test_every_family_matches_stock(family, how, monkeypatch):
    share_freely(monkeypatch, how)
    network = families.network(family)
    model = vs.load(network, tiny.tokenizer(), batch_size=4)
    for steer in reference.every_steer()[3:5]:
        trials = [
            reference.trial(model, OPENING + own, limit, steer=steer)
            for own, limit in (([5], 3), ([6, 7, 8], 36), ([9, 10], 5))
        ]
        with passes(network) as shapes:
            responses = reference.results(model, trials)
        assert shapes[:2] == [(1, 12), (3, 2)]
        assert bool(choose_stems(trials, 4)) == (how == "held")
        for trial, response in zip(trials, responses, strict=True):
            reference.assert_greedy(network, trial, response)


ROW = st.tuples(
    st.lists(st.sampled_from([[5], [6, 7], OPENING]), min_size=1, max_size=3),
    st.sampled_from([1, 4, 33]),
    st.sampled_from([None, *reference.every_steer(last=1)[3:5]]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.lists(ROW, min_size=4, max_size=10), st.sampled_from([2, 3, 8]), st.sampled_from(["held", "copied"]))
def test_any_tree_of_prompts_matches_stock(rows, batch_size, how):
    network, model = loaded(batch_size)
    trials = [
        reference.trial(model, [id for part in parts for id in part], limit, stream=n, steer=steer)
        for n, (parts, limit, steer) in enumerate(rows)
    ]
    with pytest.MonkeyPatch.context() as monkeypatch:
        share_freely(monkeypatch, how)
        responses = reference.results(model, trials)
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


@on_x86
def test_a_long_system_prompt_is_read_once_over_many_batches():
    network, model = loaded(32)
    with passes(network) as shapes:
        model.generate([f"Question {n}?" for n in range(70)], system="Be brief. " * 40, max_tokens=2)
    assert [rows for rows, steps in shapes if steps > 80] == [1]


@on_x86
def test_one_long_prompt_does_not_pad_the_many_short_ones_after_a_stem():
    network, model = loaded(64)
    prompts = [[1] * 200 + own for own in [[5] * 200, *([6 + n, 5, 5] for n in range(50))]]
    with passes(network) as shapes:
        reference.results(model, [reference.trial(model, ids, 1) for ids in prompts])
    assert shapes[:3] == [(1, 200), (50, 2), (1, 199)]


@on_x86
def test_running_out_of_memory_with_a_stem_loses_nothing(monkeypatch):
    share_freely(monkeypatch, "held")
    network, model = loaded(8)
    trials = [reference.trial(model, [*OPENING, 5 + n, 6], 2 + n) for n in range(8)]
    with passes(network, lambda done: 8 if done < 5 else 3) as shapes:
        responses = reference.results(model, trials)
    assert shapes.count((1, 12)) > 1
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


def test_bfloat16_passes_the_check_on_loading_with_a_stem():
    assert "fast path" in repr(vs.load(tiny.network(dtype=torch.bfloat16), tiny.tokenizer()))


def chosen(prompts, reps, batch_rows=384):
    _, model = loaded(8)
    found = choose_stems([reference.trial(model, ids) for ids in prompts] * reps, batch_rows)
    return sorted(len(stem.ids) for stem in set(found.values()))


def test_a_stem_is_chosen_where_it_spares_most():
    short, long = [1] * 24, [1] * 300
    assert chosen([[*short, n, 9] for n in range(40)], reps=10) == []
    assert chosen([[*long, n, 9] for n in range(40)], reps=10) == [300]
    assert chosen([[*long, n, 9] for n in range(40)], reps=10, batch_rows=2) == []
    assert chosen([short + [n] * 501 for n in range(2, 5)], reps=20) == [524] * 3
    assert chosen([[*long, n, 9] for n in range(40)] + [[n, 9] for n in range(40)], reps=1) == [300]


def test_conversations_that_extend_each_other_without_end_still_get_a_stem():
    assert chosen([[1] * n for n in range(100, 1300)], reps=1)


def test_a_stem_counts_once_against_memory():
    _, model = loaded(8)
    trials = [reference.trial(model, [1] * 300 + [2 + n], max_tokens=7) for n in range(50)]
    capacity = Capacity(50, 300 + 20 * (1 + 7 + ROOM))
    queue = Queue(trials, capacity, choose_stems(trials, 50))
    first = queue.admit([])
    assert (len(first), len(queue.admit(first[5:]))) == (20, 5)
    assert len(Queue(trials, capacity, {}).admit([])) == 3
