"""An intervention that the engine has never heard of, and the typical norms that relative steering rests on."""

from contextlib import ExitStack

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference
from engine.test_scheduling import passes

import voiceswitch as vs
from voiceswitch.core.interventions import MODES, Intervention
from voiceswitch.core.job import Reading
from voiceswitch.engine.norms import typical_norms

pytestmark = pytest.mark.filterwarnings("ignore:.*stock path")
PROMPT = tuple(range(20, 27))


class ScaleMlp(Intervention):
    """Multiplies each coordinate of an MLP's output by one plus the direction's."""

    mode = "scale_mlp"
    module = "mlp"

    @staticmethod
    def change(output, factors):
        return output * factors


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setitem(MODES, ScaleMlp.mode, ScaleMlp)


def scaling(seed, *layers, positions="response"):
    return vs.Steer(reference.direction(seed, *layers), ScaleMlp.mode, positions)


def by_hand(network, steer):
    """Plain hooks on the MLPs that do what `ScaleMlp` should, to one text that starts with `PROMPT`."""
    hooks = ExitStack()
    if not steer or steer.mode != ScaleMlp.mode:
        return hooks
    first = 0 if steer.positions == "all" else len(PROMPT) - 1
    for layer, vector in steer.direction.vectors.items():

        def scale(_module, _inputs, output, vector=vector):
            (output[0] if isinstance(output, tuple) else output)[0, first:] *= 1 + torch.tensor(vector)

        hooks.enter_context(reference.blocks_of(network)[layer].mlp.register_forward_hook(scale))
    return hooks


def mixed():
    return [scaling(0, 1), *reference.every_steer()[:4], scaling(1, 0, 3), scaling(2, 1, positions="all")]


@pytest.mark.parametrize(
    ("family", "cache"),
    [("llama", "in place"), ("llama", "fixed shape"), ("mixtral", "in place"), ("gpt_oss", "neither")],
)
def test_a_new_intervention_on_a_part_of_a_block_works_in_a_mixed_batch(family, cache, tmp_path):
    network = families.network(family)
    with reference.using_cache(cache):
        model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu", batch_size=6)
        assert ("stock path" in repr(model)) == (cache == "neither")
        trials = [reference.trial(model, PROMPT, 12 - n, steer=steer) for n, steer in enumerate(mixed())]
        responses = reference.results(model, trials)
    for trial, response in zip(trials, responses, strict=True):
        with by_hand(network, trial.steer):
            reference.assert_greedy(network, trial, response)
    with pytest.raises(AssertionError):
        reference.assert_greedy(network, trials[0], responses[0])


def test_its_divergence_is_read():
    network, response = tiny.network(), (7, 8, 9)
    model = vs.load(network, tiny.tokenizer())
    readings = [
        Reading(model._info, PROMPT, response, "divergence", intervention=reference.intervention(model, steer))
        for steer in mixed()
    ]
    before = reference.forward(network, PROMPT, response)[0][:-1].log_softmax(-1)
    for steer, found in zip(mixed(), reference.results(model, readings), strict=True):
        with by_hand(network, steer):
            after = reference.forward(network, PROMPT, response, steer)[0][:-1].log_softmax(-1)
        expected = torch.nn.functional.kl_div(after, before, log_target=True, reduction="batchmean")
        assert found["kl"].tolist() == pytest.approx([float(expected)], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("positions", ["response", "all"])
def test_it_steers_a_users_own_model(positions):
    network, steer, ids = tiny.network(), scaling(0, 0, 2, positions=positions), torch.tensor([PROMPT])
    with torch.no_grad(), by_hand(network, steer):
        expected = network(ids).logits
    with vs.steering(network, steer):
        torch.testing.assert_close(network(ids).logits, expected, atol=1e-4, rtol=0)
    assert not torch.allclose(network(ids).logits, expected, atol=0.01)


def test_a_part_that_the_model_lacks_is_refused_and_leaves_no_hook():
    network = families.network("lfm2")
    steer = scaling(0, 1)
    with pytest.raises(vs.VoiceswitchError, match=r"no part 'mlp'.*feed_forward"):
        vs.load(network, tiny.tokenizer()).generate("Hi", steer=steer)
    assert not any(block._forward_hooks for block in network.model.layers)


def test_relative_steering_in_float16_survives_a_norm_that_would_overflow():
    output, vectors = torch.full((2, 1, 32), 3e4).half(), torch.zeros(2, 1, 32).half()
    assert MODES["relative"].change(output, vectors).count_nonzero() == 0


def test_a_typical_norm_is_close_to_the_median_on_other_tokens():
    network = tiny.network()
    ids = np.random.default_rng(0).integers(tiny.VOCABULARY, size=32).tolist()
    activations = reference.forward(network, ids[:4], ids[4:])[1]
    medians = np.median(np.linalg.norm(activations, axis=-1), axis=1)
    np.testing.assert_allclose(typical_norms(network), medians, rtol=0.15)


def test_huge_norms_at_the_first_token_and_at_a_few_others_do_not_move_it():
    network = tiny.network()
    block = network.model.layers[-1]
    stock = block.forward

    def inflated(*inputs, **options):
        hidden = stock(*inputs, **options)
        hidden[:, 0] *= 1000
        hidden[0, 10] *= 1000
        return hidden

    block.forward = inflated
    np.testing.assert_allclose(typical_norms(network), typical_norms(tiny.network()), rtol=0.01)


def test_they_are_measured_once_and_only_when_needed():
    network = tiny.network()
    model, direction = vs.load(network, tiny.tokenizer()), reference.direction(0, 1)

    def passes_of(mode):
        with passes(network) as shapes:
            model.generate("Hi", max_tokens=1, steer=vs.Steer(0 * direction, mode))
        return len(shapes)

    usual = passes_of("add")
    assert [passes_of("relative"), passes_of("relative")] == [usual + 1, usual]


def test_they_are_measured_without_dropout_and_the_callers_mode_is_left_alone():
    network = families.network("gpt2").train()
    network.transformer.h[0].eval()
    modes = [module.training for module in network.modules()]
    np.testing.assert_array_equal(typical_norms(network), typical_norms(families.network("gpt2")))
    assert [module.training for module in network.modules()] == modes
    assert torch.is_grad_enabled()


def test_steering_that_is_under_way_does_not_show_in_them():
    network, ids = tiny.network(), torch.tensor([PROMPT])
    with vs.steering(network, vs.Steer(reference.direction(0, 0, scale=50), positions="all")):
        steered = network(ids).logits
        np.testing.assert_array_equal(typical_norms(network), typical_norms(tiny.network()))
        assert torch.equal(network(ids).logits, steered)


def test_a_reading_gives_those_of_the_model_as_it_was_saved(tmp_path):
    model = vs.load(tiny.save(tmp_path), dtype="float32", device="cpu")
    norms, means = reference.results(
        model, [Reading(model._info, (), (), "norms"), Reading(model._info, (5,), (6,), "means", (0,))]
    )
    np.testing.assert_allclose(norms["norm"], typical_norms(tiny.network()), rtol=1e-5)
    assert means["norm"].shape == (1,)
