"""Stock transformers with plain forward hooks: one row at a time, no cache, and none of the engine's code."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import tiny
import torch

from voiceswitch import Direction, Steer
from voiceswitch.core.formats import Rendered
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.engine.norms import typical_norms

CACHES = ["in place", "fixed shape"]
_BLOCKS = (
    "model.layers",
    "model.language_model.layers",
    "model.text_model.layers",
    "language_model.model.layers",
    "transformer.h",
    "backbone.layers",
    "base_model.model.model.layers",
)


@contextmanager
def using_cache(name):
    """Whatever this machine's processor is. The cache of accelerators comes with their sampler."""
    with (
        patch("voiceswitch.engine.caches.runs_on_x86", lambda _: name == "in place"),
        patch("voiceswitch.engine.sampler.is_accelerator", lambda _: name != "in place"),
    ):
        yield


def blocks_of(network):
    modules = dict(network.named_modules())
    return next(modules[name] for name in _BLOCKS if name in modules)


@contextmanager
def hooked(network, steer, first_steered, seen):
    typical = typical_norms(network) if steer and steer.mode == "relative" else None

    def hook_for(layer):
        def hook(_module, _inputs, output):
            hidden = (output[0] if isinstance(output, tuple) else output).clone()
            seen[layer] = hidden[0].double().cpu().numpy().copy()
            if steer and layer in steer.direction.vectors:
                vector = torch.tensor(steer.direction.vectors[layer]).to(hidden)
                part = hidden[0, 0 if steer.positions == "all" else first_steered :]
                if steer.mode == "add":
                    part += vector
                elif steer.mode == "relative":
                    part += torch.outer(part.square().sum(-1).sqrt() / float(typical[layer]), vector)
                elif steer.mode == "ablate":
                    part -= torch.outer(part @ vector, vector) / (vector @ vector)
            return (hidden, *output[1:]) if isinstance(output, tuple) else hidden

        return hook

    handles = [block.register_forward_hook(hook_for(layer)) for layer, block in enumerate(blocks_of(network))]
    yield
    for handle in handles:
        handle.remove()


def forward(network, prompt, response, steer=None):
    """The logits that produce each response token and the next, and each layer's unedited response activations."""
    seen = {}
    with torch.no_grad(), hooked(network, steer, len(prompt) - 1, seen):
        logits = network(torch.tensor([[*prompt, *response]], device=network.device), use_cache=False).logits[0]
    return logits[len(prompt) - 1 :].double().cpu(), np.stack([seen[n][len(prompt) :] for n in sorted(seen)])


def assert_greedy(network, trial, response):
    """A causal model's greedy response is the one in which every token is the best after those before it."""
    logits, activations = forward(network, trial.prompt.ids, response.token_ids, trial.steer)
    *best, following = logits.argmax(-1).tolist()
    assert response.token_ids == best
    assert not set(best) & set(trial.prompt.stop_ids)
    if len(best) == trial.sampling.max_tokens:
        assert response.finish == "length"
    else:
        assert (response.finish, following in trial.prompt.stop_ids) == ("stop", True)
    if response.text.strip():
        expected = activations[(len(activations) - 1) // 2].mean(0)
        np.testing.assert_allclose(response.activation, expected, atol=2e-4 * np.abs(expected).max())
    else:
        assert response.activation is None


def direction(seed, *layers, width=tiny.WIDTH, scale=1.0):
    random = np.random.default_rng(seed)
    return Direction({layer: scale * random.standard_normal(width) for layer in layers})


def every_steer(last=tiny.LAYERS - 1, **size):
    middle = last // 2
    return [
        None,
        Steer(direction(1, 0, **size)),
        Steer(direction(2, last, **size)),
        Steer(direction(3, middle, **size)),
        Steer(direction(4, middle, **size), positions="all"),
        Steer(direction(5, 0, **size), "ablate"),
        Steer(direction(6, 0, last, **size), "ablate", "all"),
        Steer(direction(7, middle, **size), "relative"),
        Steer(direction(8, 0, last, **size), "relative", "all"),
    ]


def intervention(model, steer):
    return steer and model._intervention(steer)


@dataclass(frozen=True, eq=False)
class AskedTrial(Trial):
    """The reference works from the `Steer` that was asked for, and not from what the engine made of it."""

    steer: Steer | None = None


def trial(model, ids, max_tokens=8, *, temperature=0.0, stream=0, steer=None, stop_ids=(), stop_texts=()):
    prompt = Rendered("", tuple(ids), tuple(stop_ids), tuple(stop_texts))
    sampling = Sampling(max_tokens, temperature, 0.95)
    return AskedTrial(model._info, prompt, sampling, stream, intervention(model, steer), steer=steer)


def mixed_trials(model, lengths=(1, 5, 19), **sampling):
    """Rows that end at many steps, some after more than 32, with shared prompts and a vector each."""
    random = np.random.default_rng(0)
    prompts = [random.integers(3, 480, length).tolist() for length in lengths]
    steers = [*every_steer(), None, *every_steer()[3:5]]
    return [
        trial(
            model,
            prompts[n % len(prompts)],
            (40, 6, 13, 3)[n % 4],
            stream=n,
            steer=steer,
            **sampling,
            stop_ids=range(480, 512) if n % 4 else (),
        )
        for n, steer in enumerate(steers)
    ]


def results(model, jobs):
    """In the jobs' order, each known to have been delivered once."""
    delivered = []
    model._runner.run(jobs, lambda done, _: delivered.extend(done))
    assert sorted(key for key, _ in delivered) == sorted(job.key for job in jobs)
    return [dict(delivered)[job.key] for job in jobs]


def assert_matches_stock(model, network, trials=None):
    trials = trials or mixed_trials(model)
    for each, response in zip(trials, results(model, trials), strict=True):
        assert_greedy(network, each, response)
