"""What accelerators need of their cache, beyond the right tokens: few shapes, fixed memory, and safe copies."""

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference
from engine.test_scheduling import loaded, passes, waits_in
from torch.overrides import TorchFunctionMode

import voiceswitch as vs
from voiceswitch.core.job import Reading
from voiceswitch.engine import attention
from voiceswitch.engine.batch import Batch, Listener
from voiceswitch.engine.caches import choose_cache
from voiceswitch.engine.caches.fixed_shape import FixedShapeCache, bucket
from voiceswitch.engine.caches.in_place import InPlaceCache
from voiceswitch.engine.fast_path import sample_fast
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
    assert sorted({bucket(size) for size in range(1, 513)}) == [1, 2, 4, 8, 16, 32, 64, 128, 192, 256, 384, 512]
    assert all(size <= bucket(size) < 1.5 * size for size in range(128, 5000))


def test_steps_take_few_shapes_in_buffers_that_never_move(fixed, keys_seen):
    network, model = loaded(20)
    trials = [reference.trial(model, range(5, 6 + n % 7), 3 + 3 * n, stream=n) for n in range(50)]
    keys_seen.clear()
    responses = reference.results(model, trials)
    shapes = {(keys.shape[0], keys.shape[2]) for keys in keys_seen}
    assert {rows for rows, _ in shapes} == {1, 2, 4, 8, 16, 20}
    assert {length for _, length in shapes} == {128, 160}
    assert len({keys.data_ptr() for keys in keys_seen}) == network.config.num_hidden_layers
    for trial, response in zip(trials, responses, strict=True):
        reference.assert_greedy(network, trial, response)


def paper_trials(model):
    """As many as the paper has for a steered model, with its prompts' lengths and its limit of 500 tokens."""
    prompts = [model._render(prompt, "template", None, 0).ids for prompt in vs.Study().prompts]
    return [reference.trial(model, prompts[n % len(prompts)], 500, stream=n) for n in range(4600)]


@pytest.mark.parametrize(("rows", "mean_length"), [(419, 150), (1024, 400)])
def test_the_papers_trials_take_at_most_40_shapes(fixed, rows, mean_length, monkeypatch):
    """The cache and the scheduler are real. In place of a model, each row ends at a length drawn beforehand."""
    network, model = loaded(8)
    trials = paper_trials(model)
    lengths = np.random.default_rng(0).gamma(2, mean_length / 2, len(trials)).clip(0, 500).astype(int).tolist()
    shapes, ended = set(), []

    def advance(batch, _logits):
        for row in batch.rows:
            if len(row.tokens) < lengths[row.trial.stream]:
                row.tokens.append(5)
            elif not row.finish:
                row.finish = "stop"
                ended.append(row.trial)

    monkeypatch.setattr(FixedShapeCache, "_step", lambda _, *shape: shapes.add(shape))
    monkeypatch.setattr(Batch, "advance", advance)
    with torch.no_grad():
        sample_fast(network, trials, Capacity(rows, 10**7, rows // 3), Listener(0, str, print))
    assert len(ended) == 4600
    assert 10 < len(shapes) <= 40


@pytest.mark.parametrize("device", families.DEVICES)
@pytest.mark.parametrize("temperature", [0, 0.8])
def test_the_host_waits_once_in_a_usual_step(fixed, device, temperature):
    model = vs.load(tiny.network().to(device), tiny.tokenizer())
    steers = [vs.Steer(reference.direction(n, 0)) for n in range(64)]

    def waits(steps):
        asked = enumerate(steers)
        trials = [reference.trial(model, [5, 6], steps, temperature=temperature, stream=n, steer=s) for n, s in asked]
        return waits_in(lambda: reference.results(model, trials), device)

    assert waits(25) - waits(5) == 20


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_cudnn_attention_is_off_on_every_path_and_on_again_afterwards(family):
    network, allowed = families.network(family), []
    network.model.layers[0].register_forward_hook(lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled()))
    model = vs.load(network, tiny.tokenizer())
    direction = reference.direction(0, 1)
    model.generate("Hi", max_tokens=2, steer=vs.Steer(direction, "relative"))
    reference.results(model, [Reading(model._info, (5, 6), (7, 8), "means", (1,))])
    assert allowed and not any(allowed)
    assert torch.backends.cuda.cudnn_sdp_enabled()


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
        is_cpu = True

        def pin_memory(self):
            return self

        def to(self, _device, non_blocking=False):
            return not non_blocking

    assert send(Sent(), torch.device(device)) is waits
