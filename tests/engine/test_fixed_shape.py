"""What accelerators need of their cache, beyond the right tokens: few shapes, fixed memory, and safe copies."""

import pytest
import tiny
import torch
from engine import reference
from engine.test_scheduling import loaded, passes
from torch.overrides import TorchFunctionMode

import voiceswitch as vs
from voiceswitch.engine import attention
from voiceswitch.engine.caches import choose_cache
from voiceswitch.engine.caches.fixed_shape import FixedShapeCache, bucket
from voiceswitch.engine.caches.in_place import InPlaceCache
from voiceswitch.engine.scheduler import Capacity
from voiceswitch.models.hardware import send


@pytest.fixture
def fixed():
    with reference.using_cache("fixed shape"):
        yield


@pytest.fixture
def keys_seen(monkeypatch):
    """The keys that the fused kernel is given at each layer of each decoding step."""
    seen, fused = [], attention.scaled_dot_product_attention

    def noting(query, keys, values, attn_mask, **options):
        if attn_mask.ndim == 4:
            seen.append(keys)
        return fused(query, keys, values, attn_mask=attn_mask, **options)

    monkeypatch.setattr(attention, "scaled_dot_product_attention", noting)
    return seen


@pytest.mark.parametrize(
    ("capability", "device", "expected"),
    [("AVX2", "cpu", InPlaceCache), ("SVE256", "cpu", FixedShapeCache), ("AVX512", "meta", FixedShapeCache)],
)
def test_only_a_model_that_lies_wholly_on_x86_is_read_in_place(capability, device, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    network = tiny.network()
    network.model.layers[-1].to(device)
    assert choose_cache(network) is expected


def test_sizes_are_rounded_up_to_few_and_by_little():
    assert sorted({bucket(size) for size in range(1, 65)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
    assert all(size <= bucket(size) < 1.5 * size for size in range(1, 5000))


def test_steps_take_few_shapes_in_buffers_that_never_move(fixed, keys_seen):
    network, model = loaded(20)
    trials = [reference.trial(model, range(5, 6 + n % 7), 3 + 2 * n, stream=n) for n in range(50)]
    keys_seen.clear()
    responses = reference.results(model, trials)
    shapes = {(keys.shape[0], keys.shape[2]) for keys in keys_seen}
    assert {rows for rows, _ in shapes} == {1, 3, 4, 6, 8, 12, 16, 20}
    assert {length for _, length in shapes} == {64, 96, 112}
    assert len({keys.data_ptr() for keys in keys_seen}) == network.config.num_hidden_layers
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


def test_one_long_prompt_does_not_pad_the_many_short_ones(fixed, keys_seen):
    network = tiny.network(num_hidden_layers=1, max_position_embeddings=1024)
    model = vs.load(network, tiny.tokenizer())
    trials = [reference.trial(model, [5 + n] * (3 if n else 600), 2) for n in range(9)]
    keys_seen.clear()
    reference.assert_matches_stock(model, network, trials)
    assert {(keys.shape[0], keys.shape[2]) for keys in keys_seen} == {(1, 608), (8, 16)}


@pytest.mark.parametrize(("positions", "widest"), [(5 * 32 + 31, 5), (1, 1)])
def test_the_buffers_stay_within_the_memory_that_is_free(fixed, positions, widest, monkeypatch):
    network, model = loaded(8)
    monkeypatch.setattr("voiceswitch.engine.runner.capacity_now", lambda *_: Capacity(8, positions))
    trials = [reference.trial(model, [5, 6, 7], 20 if n == 0 else 2, stream=n) for n in range(8)]
    with passes(network) as shapes:
        reference.results(model, trials)
    assert max(rows for rows, _ in shapes) == widest


def test_nothing_is_asked_for_that_an_apple_gpu_gets_wrong(fixed):
    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = kwargs or {}
            assert not kwargs.get("non_blocking")
            assert kwargs.get("out") is None
            return function(*args, **kwargs)

    _, model = loaded(3)
    with Watch():
        reference.results(model, [reference.trial(model, [5 + n % 2, 6, 7], 1 + n, stream=n) for n in range(6)])


@pytest.mark.parametrize(("device", "waits"), [("cuda", False), ("mps", True), ("cpu", True)])
def test_only_a_copy_to_cuda_is_not_waited_for(device, waits):
    class Sent:
        def to(self, _device, non_blocking):
            return not non_blocking

    assert send(Sent(), torch.device(device)) is waits
