"""How work is batched, seen from the passes that the network is given."""

import warnings
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference, replay
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

import voiceswitch as vs
from voiceswitch.core.job import Reading
from voiceswitch.models import hardware


@contextmanager
def passes(network, most_rows=None):
    """The (rows, positions) of each pass. One that is wider than `most_rows(passes so far)` runs out of memory."""
    shapes = []

    def note(_module, inputs):
        if most_rows and len(inputs[0]) > most_rows(len(shapes)):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        shapes.append(tuple(inputs[0].shape))

    with network.get_input_embeddings().register_forward_pre_hook(note):
        yield shapes


@cache
def loaded(batch_size):
    network = tiny.network(dtype=torch.float64, num_hidden_layers=2)
    return network, vs.load(network, tiny.tokenizer(), batch_size=batch_size)


ROW = st.tuples(
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from([1, 2, 5, 31, 32, 33]),
    st.sampled_from(reference.every_steer(last=1)),
)


@pytest.mark.parametrize("kind", reference.CACHES)
@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(st.lists(ROW, min_size=1, max_size=8), st.sampled_from([2, 3, 8]))
def test_any_mix_of_rows_is_done_once_and_right_within_the_batch_size(kind, rows, batch_size):
    network, model = loaded(batch_size)
    trials = [
        reference.trial(model, range(5, 5 + length), limit, stream=n, steer=steer)
        for n, (length, limit, steer) in enumerate(rows)
    ]
    with reference.using_cache(kind), passes(network) as shapes:
        responses = reference.results(model, trials)
    assert max(count for count, steps in shapes if steps == 1) <= batch_size
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


@pytest.mark.usefixtures("each_cache")
def test_a_wide_batch_with_gaps_is_laid_out_anew_with_every_rows_own_cache():
    network, model = loaded(64)
    trials = [reference.trial(model, [5 + n, 6, 7], 32 if n % 9 == 4 else 40, stream=n) for n in range(30)]
    for trial, response in zip(trials, reference.results(model, trials), strict=True):
        reference.assert_greedy(network, trial, response)


@pytest.mark.usefixtures("each_cache")
@pytest.mark.parametrize(("batch_size", "count", "widest"), [(None, 8, 8), (None, 9, 6), (6, 7, 6)])
def test_the_last_few_trials_start_with_the_others_unless_the_user_set_a_limit(batch_size, count, widest, monkeypatch):
    monkeypatch.setattr(hardware, "_CPU_SIZES", hardware.work_sizes("cpu")._replace(rows=6))
    network, model = loaded(batch_size)
    with passes(network) as shapes:
        reference.results(model, [reference.trial(model, [5, 6, 7], 3, stream=n) for n in range(count)])
    assert max(rows for rows, _ in shapes) == widest


@pytest.mark.usefixtures("each_cache")
def test_a_row_that_ends_is_replaced_while_the_others_go_on():
    network, model = loaded(2)
    trials = [reference.trial(model, [5, 6, 7], limit, stream=n) for n, limit in enumerate([30, 3, 3, 3, 3, 3])]
    with passes(network) as shapes:
        reference.results(model, trials)
    assert sum(steps == 1 for _, steps in shapes) <= 31  # batch after batch would take 39


@pytest.mark.usefixtures("each_cache")
@pytest.mark.parametrize("batch_size", [4, 64])
def test_a_prompt_is_read_once_for_all_repetitions_and_arms(batch_size):
    network, model = loaded(batch_size)
    steers = [None, *(vs.Steer(reference.direction(seed, 0)) for seed in range(2))]
    trials = [
        reference.trial(model, range(start, start + 20), 3, stream=rep, steer=steer)
        for steer in steers
        for start in (10, 50)
        for rep in range(4)
    ]
    with passes(network) as shapes:
        reference.results(model, trials)
    assert sum(count for count, steps in shapes if steps > 1) == 2


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.usefixtures("each_cache")
@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_running_out_of_memory_halves_the_batch_and_loses_nothing(family):
    network = families.network(family).double()
    model = vs.load(network, tiny.tokenizer())
    trials = [reference.trial(model, [5, 6, 7], 2 if n < 2 else 7, temperature=0.8, stream=n) for n in range(10)]
    expected = reference.results(model, trials)
    with passes(network, lambda done: 10 if done < 5 else 6) as shapes:
        assert reference.results(model, trials) == expected
    assert max(count for count, _ in shapes[5:]) == 5


def test_running_out_of_memory_with_one_row_is_an_error():
    network, model = loaded(8)
    with passes(network, lambda _: 0), pytest.raises(vs.VoiceswitchError, match="out of memory with one row"):
        model.generate("Hi", reps=8)


def test_readings_that_run_out_of_memory_go_on_in_smaller_passes():
    network, model = loaded(8)
    readings = [Reading(model._info, (5, 6), (7, 8, 9 + n), "means", (1,)) for n in range(8)]
    expected = reference.results(model, readings)
    with passes(network, lambda _: 2):
        found = reference.results(model, readings)
    np.testing.assert_allclose([each["mean"] for each in found], [each["mean"] for each in expected], rtol=1e-6)
    with passes(network, lambda _: 0), pytest.raises(vs.VoiceswitchError, match="out of memory with one row"):
        reference.results(model, readings)


class HostReads(TorchFunctionMode):
    """Counts the calls that would make a GPU's host wait."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += getattr(function, "__name__", "") in replay.HOST_READS
        return function(*args, **kwargs or {})


def waits_in(work, device):
    if device == "cpu":
        with HostReads() as reads:
            work()
        return reads.count
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("device", "kind"),
    [("cpu", "in place"), ("cpu", "fixed shape"), pytest.param("cuda", "fixed shape", marks=families.GPU)],
)
def test_the_host_does_not_wait_for_each_row_or_layer(device, kind):
    def waits(rows, layers):
        model = vs.load(tiny.network(num_hidden_layers=layers).to(device), tiny.tokenizer())
        steers = [vs.Steer(reference.direction(n, 0)) for n in range(rows)]
        trials = [reference.trial(model, [5, 6, 7], 10, temperature=0.8, steer=steer) for steer in steers]
        with reference.using_cache(kind):
            return waits_in(lambda: reference.results(model, trials), device)

    few = waits(rows=8, layers=2)
    assert 0 < waits(rows=64, layers=16) <= 2 * few  # more rows are more often drawn again
