"""Each kind of reading, done in mixed batches, against a float64 pass over that text alone."""

from itertools import product

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference

import voiceswitch as vs
from voiceswitch.core.job import Reading

pytestmark = pytest.mark.filterwarnings("ignore:.*stock path")
LETTERS = tuple(tiny.tokenizer().convert_tokens_to_ids(list("abcdefghijkl")))  # a character for each token
TEXTS = [((5,), LETTERS), (tuple(range(20, 35)), LETTERS[:8]), ((7, 8, 9), LETTERS[:1])]
OTHER = (40, 41, 42, 43)


@pytest.fixture(scope="module", params=["gemma2", "gpt2", "bloom"])
def family(request):
    return request.param


@pytest.fixture(scope="module", params=families.DEVICES)
def model(family, request):
    return vs.load(families.network(family).to(request.param), tiny.tokenizer())


@pytest.fixture(scope="module")
def exact(family):
    return families.network(family).double()


def read(model, keep, **what):
    return zip(
        TEXTS, reference.results(model, [Reading(model._info, *text, keep, **what) for text in TEXTS]), strict=True
    )


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("span", [None, (0, 3)])
def test_means(model, exact, span):
    for text, found in read(model, "means", layers=(3, 0), span=span):
        activations = reference.forward(exact, *text)[1][[3, 0], : span and span[1]]
        assert_close(found["mean"], activations.mean(1))
        assert_close(found["norm"], np.linalg.norm(activations, axis=-1).mean(1))


def test_tokens(model, exact):
    for (text, found), places in zip(
        read(model, "tokens", layers=(2,)), [[1, 4, 7, 10], [1, 3, 5, 7], [0]], strict=True
    ):
        assert_close(found["tokens"], reference.forward(exact, *text)[1][2, places])


def test_projections(model, exact):
    direction = reference.direction(0, 1, scale=3)
    for text, found in read(model, "projections", direction=direction):
        assert_close(found["projection"], reference.forward(exact, *text)[1][1] @ direction.vector / direction.norm)
        assert found["offsets"].tolist() == [[n, n + 1] for n in range(len(text[1]))]


def test_shift(model, exact):
    for (prompt, response), found in read(model, "shift", layers=(0, 1, 2, 3), other=OTHER):
        shift = reference.forward(exact, prompt, response)[1] - reference.forward(exact, OTHER, response)[1]
        assert_close(found["mean"], shift.mean(1))
        assert_close(found["square"], np.square(shift).sum(-1).mean(1))


def test_divergence(model, exact):
    steers, readings = [], []
    for text, steer, other in product(TEXTS[1:], reference.every_steer(), ((), OTHER)):
        intervention = reference.intervention(model, steer)
        steers.append(steer)
        readings.append(Reading(model._info, *text, "divergence", intervention=intervention, other=other))
    for steer, reading, found in zip(steers, readings, reference.results(model, readings), strict=True):
        before = reference.forward(exact, reading.other or reading.prompt, reading.response)[0][:-1].log_softmax(-1)
        after = reference.forward(exact, reading.prompt, reading.response, steer)[0][:-1].log_softmax(-1)
        expected = torch.nn.functional.kl_div(after, before, log_target=True, reduction="batchmean")
        assert found["kl"].tolist() == pytest.approx([float(expected)], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("device", families.DEVICES)
def test_a_long_mean_in_bfloat16_does_not_stick(device):
    network = tiny.network(dtype=torch.bfloat16, num_hidden_layers=1).to(device)
    model = vs.load(network, tiny.tokenizer())
    steer = vs.Steer(reference.direction(0, 0))
    trial = reference.trial(model, [5, 6], 300, temperature=2.0, steer=steer)
    block = network.model.layers[0]
    forward = block.forward
    block.forward = lambda *inputs, **options: torch.ones_like(forward(*inputs, **options))
    found, response = reference.results(model, [Reading(model._info, (5,), (9,) * 300, "means", (0,)), trial])
    assert found["mean"][0].tolist() == response.activation.tolist() == [1.0] * tiny.WIDTH
