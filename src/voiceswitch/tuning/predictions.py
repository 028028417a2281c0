"""What a model expects at each token of a given response, and how far another model departs from that."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import Cache

from voiceswitch.core.interventions import Intervention
from voiceswitch.core.spans import common_length
from voiceswitch.core.stage import stage
from voiceswitch.engine.hooks import Edits, Site, evaluating, hooked, input_device, precise
from voiceswitch.engine.texts import Text

# The likeliest tokens are kept and the rest count as one, so that two models need never be in memory together.
# The KL from them is a lower bound, and near the whole one since they hold nearly all the probability.
LIKELIEST = 128
_TOKENS_A_PASS = 768
_LEAST_REST = 1e-6  # float32 cannot tell less from rounding


class Predictions(NamedTuple):
    """A row for each token of a response."""

    ids: np.ndarray
    log_probabilities: np.ndarray


def predict(network: Any, texts: Sequence[Text]) -> list[Predictions]:
    found = {}
    with evaluating(network):
        for place, logits in _each_response(network, texts, None):
            top = logits.log_softmax(-1).topk(min(LIKELIEST, logits.shape[1]))
            found[place] = Predictions(top.indices.int().cpu().numpy(), top.values.float().cpu().numpy())
    return [found[place] for place in range(len(texts))]


def divergences(
    network: Any, texts: Sequence[Text], reference: Sequence[Predictions], intervention: Intervention | None
) -> np.ndarray:
    found = np.zeros(len(texts), np.float32)
    with evaluating(network):
        for place, logits in _each_response(network, texts, intervention):
            found[place] = float(divergence(reference[place], logits).clamp(min=0))
    return found


def divergence(reference: Predictions, logits: Tensor) -> Tensor:
    """The KL from the reference to the logits, in nats, as a mean over the response's tokens."""
    ids = torch.tensor(reference.ids, dtype=torch.long, device=logits.device)
    before = _with_rest(torch.tensor(reference.log_probabilities).to(logits))
    after = _with_rest(logits.gather(-1, ids) - logits.logsumexp(-1, keepdim=True))
    return (before.exp() * (before - after)).sum(-1).mean()


def _with_rest(log_probabilities: Tensor) -> Tensor:
    rest = 1 - log_probabilities.exp().sum(-1, keepdim=True)
    return torch.cat([log_probabilities, rest.clamp(min=_LEAST_REST).log()], dim=-1)


def _each_response(
    network: Any, texts: Sequence[Text], intervention: Intervention | None
) -> Iterator[tuple[int, Tensor]]:
    """Each text's place and logits."""
    with stage("Reading predictions", len(texts), "responses") as reading:
        for places in in_passes(network, texts, _TOKENS_A_PASS):
            logits = response_logits(network, [texts[place] for place in places], intervention)
            yield from zip(places, logits, strict=True)
            reading.advance(len(places))


def in_passes(network: Any, texts: Sequence[Text], tokens: int) -> Iterator[list[int]]:
    """The texts' places, in groups of similar length that hold about this many tokens after their shared prefix."""
    shared = _shared_length(texts) if _has_plain_cache(network) else 0
    lengths = [len(prompt) + len(response) - shared for prompt, response in texts]
    group: list[int] = []
    for place in np.argsort(lengths, kind="stable").tolist():
        if group and (len(group) + 1) * lengths[place] > tokens:
            yield group
            group = []
        group.append(place)
    if group:
        yield group


def response_logits(network: Any, texts: Sequence[Text], intervention: Intervention | None = None) -> list[Tensor]:
    """For each text, the logits that produce its response. A shared prefix is read once, with its gradient."""
    device = input_device(network)
    shared = _shared_length(texts) if len(texts) > 1 and _has_plain_cache(network) else 0
    cached = _cached(network, texts[0].prompt[:shared], len(texts)) if shared else {"use_cache": False}

    rows = [(prompt + response)[shared:-1] for prompt, response in texts]
    length = max(map(len, rows))
    # Padding is on the right, where a causal model's real tokens never see it.
    ids = torch.tensor([row + (0,) * (length - len(row)) for row in rows], device=device)
    firsts = [len(prompt) - 1 - shared for prompt, _ in texts]
    edits = Edits([intervention] * len(texts))
    producing = torch.arange(length) >= torch.tensor(firsts)[:, None]

    def hook(site: Site, output: Tensor) -> Tensor:
        return edits.apply(site, output, producing)

    with hooked(network, edits.sites, hook):
        logits = network(input_ids=ids, **cached).logits
    return [precise(own[first : len(row)]) for own, first, row in zip(logits.unbind(), firsts, rows, strict=True)]


def _cached(network: Any, prefix: tuple[int, ...], rows: int) -> dict[str, Any]:
    """The keywords with which this many rows go on from the prefix."""
    inner = network.get_base_model() if hasattr(network, "get_base_model") else network
    keywords = inspect.signature(inner.forward).parameters
    last_only = {"logits_to_keep": 1} if "logits_to_keep" in keywords else {}
    output = network(input_ids=torch.tensor([prefix], device=input_device(network)), use_cache=True, **last_only)
    cache = next(value for value in output.values() if isinstance(value, Cache))
    cache.batch_repeat_interleave(rows)
    name = "cache" if "cache" in keywords else "past_key_values"  # transformers is renaming it
    return {name: cache, "use_cache": True}


def _shared_length(texts: Sequence[Text]) -> int:
    """A prompt's last token is left out, since it produces the response's first."""
    return common_length(*(prompt[:-1] for prompt, _ in texts))


def _has_plain_cache(network: Any) -> bool:
    """Whether it holds only keys and values. A recurrent state may not take several tokens at once, or a gradient."""
    layer_types = getattr(network.config.get_text_config(), "layer_types", None) or ()
    is_stateful = getattr(network, "_is_stateful", False)
    return not is_stateful and set(layer_types) <= {"full_attention", "sliding_attention"}
