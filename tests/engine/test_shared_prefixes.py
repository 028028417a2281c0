"""A prefix that rows share is read once, and perhaps held once, and changes no token."""

from contextlib import contextmanager
from itertools import product
from unittest.mock import patch

import pytest
import tiny
import torch
from engine import families, reference
from engine.test_scheduling import loaded, passes
from hypothesis import given, settings
from hypothesis import strategies as st

import voiceswitch as vs
from voiceswitch.engine import prefill
from voiceswitch.engine.caches import held_prefixes
from voiceswitch.engine.caches.held_prefixes import choose_held
from voiceswitch.engine.caches.in_place import InPlaceCache
from voiceswitch.engine.scheduler import ROOM, Capacity, Queue

SHARED = list(range(100, 112))
WAYS = ["held", "copied", "copied into slots"]


@contextmanager
def sharing_freely(how):
    """Even the shortest prefix is read once. Then it is held once for good, or copied into each row."""
    with (
        reference.using_cache("fixed shape" if how == "copied into slots" else "in place"),
        patch.multiple(held_prefixes, _COST=0 if how == "held" else 10**9, _COST_PER_ROW=0),
        patch.object(prefill, "_WORTH_A_PASS", 1),
    ):
        yield


@pytest.mark.parametrize("family", families.FAST)
def test_every_family_matches_stock(family):
    network = families.network(family)
    model = vs.load(network, tiny.tokenizer(), batch_size=4)
    for how, steer in product(WAYS, reference.every_steer()[3:5]):
        trials = [
            reference.trial(model, SHARED + own, limit, steer=steer)
            for own, limit in (([5], 3), ([6, 7, 8], 36 if how in ("held", "copied") else 7), ([9, 10], 5))
        ]
        with sharing_freely(how), passes(network) as shapes:
            responses = reference.results(model, trials)
            assert bool(choose_held(trials, 4)) == (how == "held")
        assert shapes[:2] == [(1, 12), (3, 2)]
        for trial, response in zip(trials, responses, strict=True):
            reference.assert_greedy(network, trial, response)


ROW = st.tuples(
    st.lists(st.sampled_from([[5], [6, 7], SHARED]), min_size=1, max_size=3),
    st.sampled_from([1, 4, 33]),
    st.sampled_from([None, *reference.every_steer(last=1)[3:5]]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=35)
@given(st.lists(ROW, min_size=4, max_size=10), st.sampled_from([2, 3, 8]), st.sampled_from(WAYS))
def test_any_tree_of_prompts_matches_stock(rows, batch_size, how):
    network, model = loaded(batch_size)
    trials = [
        reference.trial(model, [id for part in parts for id in part], limit, stream=n, steer=steer)
        for n, (parts, limit, steer) in enumerate(rows)
    ]
    with sharing_freely(how):
        responses = reference.results(model, trials)
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


def test_a_long_system_prompt_is_read_once_over_many_batches():
    network, model = loaded(32)
    with reference.using_cache("in place"), passes(network) as shapes:
        model.generate([f"Question {n}?" for n in range(70)], system="Be brief. " * 40, max_tokens=2)
    assert [rows for rows, steps in shapes if steps > 80] == [1]


@pytest.mark.usefixtures("each_cache")
def test_a_templates_short_prefix_is_read_once_beside_prompts_that_lack_it():
    network, model = loaded(64)
    prompts = [[1] * 24 + [5 + n, 5, 5] for n in range(10)] + [[5 + n] * 27 for n in range(4)]
    with passes(network) as shapes:
        reference.results(model, [reference.trial(model, ids, 1) for ids in prompts])
    assert shapes[:3] == [(1, 24), (10, 2), (4, 26)]


def test_one_long_prompt_does_not_pad_the_many_short_ones_after_a_held_prefix():
    network, model = loaded(64)
    prompts = [[1] * 200 + own for own in [[5] * 200, *([6 + n, 5, 5] for n in range(50))]]
    with reference.using_cache("in place"), passes(network) as shapes:
        reference.results(model, [reference.trial(model, ids, 1) for ids in prompts])
    assert shapes[:3] == [(1, 200), (50, 2), (1, 199)]


def test_running_out_of_memory_with_a_held_prefix_loses_nothing():
    network, model = loaded(8)
    trials = [reference.trial(model, [*SHARED, 5 + n, 6], 2 + n) for n in range(8)]
    with sharing_freely("held"), passes(network, lambda done: 8 if done < 5 else 3) as shapes:
        responses = reference.results(model, trials)
    assert shapes.count((1, 12)) > 1
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


@pytest.mark.usefixtures("each_cache")
def test_bfloat16_passes_the_parity_check():
    assert "fast path" in repr(vs.load(tiny.network(dtype=torch.bfloat16), tiny.tokenizer()))


def chosen(prompts, reps, batch_rows=384):
    _, model = loaded(8)
    found = choose_held([reference.trial(model, ids) for ids in prompts] * reps, batch_rows)
    return sorted(len(prefix.ids) for prefix in set(found.values()))


def test_a_prefix_is_held_where_it_spares_most():
    short, long = [1] * 24, [1] * 300
    assert chosen([[*short, n, 9] for n in range(40)], reps=10) == []
    assert chosen([[*long, n, 9] for n in range(40)], reps=10) == [300]
    assert chosen([[*long, n, 9] for n in range(40)], reps=10, batch_rows=2) == []
    assert chosen([short + [n] * 501 for n in range(2, 5)], reps=20) == [524] * 3
    assert chosen([[*long, n, 9] for n in range(40)] + [[n, 9] for n in range(40)], reps=1) == [300]


def test_conversations_that_extend_each_other_without_end_still_share_a_prefix():
    assert chosen([[1] * n for n in range(100, 1300)], reps=1)


def test_a_held_prefix_counts_once_against_memory():
    network, model = loaded(8)
    trials = [reference.trial(model, [1] * 300 + [2 + n], max_tokens=7) for n in range(50)]
    capacity = Capacity(50, 300 + 20 * (1 + 7 + ROOM))
    queue = Queue(trials, capacity, InPlaceCache(network, trials, capacity).positions_for)
    first = queue.admit([])
    assert (len(first), len(queue.admit(first[5:]))) == (20, 5)
    with sharing_freely("copied"):
        assert len(Queue(trials, capacity, InPlaceCache(network, trials, capacity).positions_for).admit([])) == 3
