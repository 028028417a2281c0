"""Feeding given responses through the stock forward pass, and reducing what is read to something small."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voiceswitch.core.job import Arrays, Reading, Trial
from voiceswitch.engine.head_readings import attributions, knocked_out_logits, likelihoods, writes
from voiceswitch.engine.hooks import Edits, Site, hooked, precise
from voiceswitch.engine.norms import typical_norms
from voiceswitch.engine.texts import Text, padded, texts_to_read
from voiceswitch.models.tokens import Tokens

TOKENS_KEPT = 4  # of a response, for a probe on single tokens
_OF_HEADS = {"likelihood": likelihoods, "attribution": attributions, "writes": writes}


class _Enough(Exception):
    """The deepest layer that is wanted has been read."""


def batches(readings: Sequence[Reading], tokens: int) -> Iterator[list[Reading]]:
    """Readings of one kind and of similar length, up to `tokens` with their padding."""

    def kind(reading: Reading) -> tuple[str, tuple[int, ...], int, bool, bool]:
        is_knocked_out = reading.knockout is not None
        is_also_steered = is_knocked_out and reading.intervention is not None
        return reading.keep, _layers(reading), len(reading.hidden), is_knocked_out, is_also_steered

    def length(reading: Reading) -> int:
        return len(reading.prompt) + len(reading.response)

    batch: list[Reading] = []
    for reading in sorted(readings, key=lambda each: (kind(each), length(each), each.prompt, each.response)):
        too_large = (len(batch) + 1) * length(reading) > tokens
        if batch and (too_large or kind(reading) != kind(batch[0])):
            yield batch
            batch = []
        batch.append(reading)
    if batch:
        yield batch


def read(network: Any, tokens: Tokens, batch: list[Reading]) -> list[Arrays]:
    """Do one of `batches`, and give each reading's arrays."""
    keep = batch[0].keep
    if keep == "norms":
        return [{"norm": typical_norms(network)} for _ in batch]
    if keep == "divergence":
        return _divergences(network, batch)
    if keep == "shift":
        return _shifts(network, batch)
    if keep in _OF_HEADS:
        return [_arrays(**found) for found in _OF_HEADS[keep](network, batch)]
    found = _activations(network, texts_to_read(batch), _layers(batch[0]))
    return [_reduce(reading, activations, tokens) for reading, activations in zip(batch, found, strict=True)]


def sampled_mean(network: Any, trial: Trial, response: Sequence[int]) -> np.ndarray:
    """A response's mean activation as sampling would have gathered it. It may be asked for between a batch's steps."""
    prompt, read_at = trial.prompt.ids, Site(trial.model.middle_layer)
    edits = Edits([trial.intervention])
    producing = torch.arange(len(prompt) + len(response))[None] >= len(prompt) - 1
    means = []

    def hook(site: Site, hidden: Tensor) -> Tensor:
        if site == read_at:
            means.append(precise(hidden[0, len(prompt) :]).mean(0))
            raise _Enough
        return edits.apply(site, hidden, producing)

    with hooked(network, {read_at, *edits.sites}, hook, alone=True), suppress(_Enough):
        network(padded(network, [Text(prompt, tuple(response))]), use_cache=False)
    return means[0].cpu().numpy()


def _layers(reading: Reading) -> tuple[int, ...]:
    return tuple(reading.direction.vectors) if reading.direction else reading.layers


def _reduce(reading: Reading, activations: Tensor, tokens: Tokens) -> Arrays:
    """What a reading keeps of its response's activations, which are (layers, tokens, width)."""
    if reading.keep == "activations":
        return _arrays(activations=activations)
    if reading.direction:
        vectors = torch.from_numpy(np.stack(list(reading.direction.vectors.values()))).to(activations)
        projection = torch.einsum("ltw,lw->t", activations, vectors) / (reading.direction.norm or 1)
        offsets = np.array(tokens.offsets(reading.prompt, reading.response), np.int32)
        return _arrays(projection=projection) | {"offsets": offsets}
    if reading.span:
        first, last = reading.span
        places = tokens.offsets(reading.prompt, reading.response)
        inside = [token for token, (start, end) in enumerate(places) if start < last and end > first]
        if inside:
            activations = activations[:, inside]
    if reading.keep == "means":
        return _arrays(mean=activations.mean(1), norm=activations.norm(dim=-1).mean(1))
    count = activations.shape[1]
    evenly_spaced = {int((part + 0.5) * count / TOKENS_KEPT) for part in range(TOKENS_KEPT)}
    return _arrays(tokens=activations[0, sorted(evenly_spaced)])


def _shifts(network: Any, batch: list[Reading]) -> list[Arrays]:
    """How each response's activations move when its own prompt takes the place of the other."""
    layers = _layers(batch[0])
    under_own = _activations(network, texts_to_read(batch), layers)
    under_other = _activations(network, [Text(reading.other, reading.response) for reading in batch], layers)
    results = []
    for own, other in zip(under_own, under_other, strict=True):
        shift = own - other
        results.append(_arrays(mean=shift.mean(1), square=shift.square().sum(-1).mean(1)))
    return results


def _divergences(network: Any, batch: list[Reading]) -> list[Arrays]:
    """How far each intervention moves the next-token distributions. Each reference is read once for the batch."""
    references = [Text(reading.other or reading.prompt, reading.response) for reading in batch]
    distinct = list(dict.fromkeys(references))
    unsteered = dict(zip(distinct, _response_logits(network, distinct), strict=True))

    edits = Edits([reading.intervention for reading in batch])
    first_producing = torch.tensor([len(reading.prompt) - 1 for reading in batch])

    def hook(site: Site, output: Tensor) -> Tensor:
        producing = torch.arange(output.shape[1]) >= first_producing[:, None]
        return edits.apply(site, output, producing)

    with hooked(network, edits.sites, hook):
        if batch[0].knockout:
            steered = knocked_out_logits(network, batch, share=not edits.sites)  # the hook counts from position 0
        else:
            steered = _response_logits(network, texts_to_read(batch))
    results = []
    for reference, logits in zip(references, steered, strict=True):
        before = precise(unsteered[reference]).log_softmax(-1)
        after = precise(logits).log_softmax(-1)
        by_token = (before.exp() * (before - after)).sum(-1)
        results.append(_arrays(kl=by_token.mean(0, keepdim=True)))
    return results


def _activations(network: Any, texts: list[Text], layers: tuple[int, ...]) -> list[Tensor]:
    """For each text, its response's activations as (layers, tokens, width)."""
    seen: dict[int, Tensor] = {}

    def hook(site: Site, hidden: Tensor) -> Tensor:
        seen[site.layer] = hidden
        if site.layer == max(layers):
            raise _Enough
        return hidden

    with hooked(network, map(Site, layers), hook), suppress(_Enough):
        network(padded(network, texts), use_cache=False)
    device = seen[layers[0]].device
    stacked = torch.stack([seen[layer].to(device) for layer in layers], dim=1)
    results = []
    for row, (prompt, response) in zip(stacked, texts, strict=True):
        results.append(precise(row[:, len(prompt) : len(prompt) + len(response)]))
    return results


def _response_logits(network: Any, texts: list[Text]) -> list[Tensor]:
    """For each text, the logits that produce its response's tokens."""
    logits = network(padded(network, texts), use_cache=False).logits
    results = []
    for row, (prompt, response) in zip(logits, texts, strict=True):
        first = len(prompt) - 1
        results.append(row[first : first + len(response)])
    return results


def _arrays(**tensors: Tensor) -> Arrays:
    return {name: np.ascontiguousarray(tensor.detach().float().cpu().numpy()) for name, tensor in tensors.items()}
