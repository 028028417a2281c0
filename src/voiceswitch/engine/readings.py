"""Feeding given responses through the stock forward pass, and reducing what is read to something small."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voiceswitch.core.job import Arrays, Reading
from voiceswitch.engine.hooks import Edits, find_blocks, hooked, precise, steered_layers
from voiceswitch.engine.norms import typical_norms
from voiceswitch.models.tokens import Tokens

TOKENS_KEPT = 4  # of a response, for a probe on single tokens


class _Enough(Exception):
    """The deepest layer that is wanted has been read."""


def batches(readings: Sequence[Reading], tokens: int) -> Iterator[list[Reading]]:
    """Readings of one kind and of similar length, up to `tokens` with their padding."""

    def size(reading: Reading) -> int:
        return len(reading.prompt) + len(reading.response)

    batch: list[Reading] = []
    for reading in sorted(readings, key=lambda r: (r.keep, _layers(r), size(r), r.prompt, r.response)):
        alike = batch and (batch[0].keep, _layers(batch[0])) == (reading.keep, _layers(reading))
        if batch and not (alike and (len(batch) + 1) * size(reading) <= tokens):
            yield batch
            batch = []
        batch.append(reading)
    if batch:
        yield batch


def _layers(reading: Reading) -> tuple[int, ...]:
    return tuple(reading.direction.vectors) if reading.direction else reading.layers


def read(network: Any, tokens: Tokens, batch: list[Reading]) -> list[Arrays]:
    if batch[0].keep == "norms":
        return [{"norm": typical_norms(network)} for _ in batch]
    if batch[0].keep == "divergence":
        return _divergences(network, batch)
    layers = _layers(batch[0])
    found = _activations(network, [(reading.prompt, reading.response) for reading in batch], layers)
    if batch[0].keep == "shift":
        others = _activations(network, [(reading.other, reading.response) for reading in batch], layers)
        shifts = [after - before for after, before in zip(found, others, strict=True)]
        return [_arrays(mean=shift.mean(1), square=shift.square().sum(-1).mean(1)) for shift in shifts]
    return [_reduce(reading, activations, tokens) for reading, activations in zip(batch, found, strict=True)]


def _reduce(reading: Reading, activations: Tensor, tokens: Tokens) -> Arrays:
    if reading.direction:
        vectors = torch.from_numpy(np.stack(list(reading.direction.vectors.values()))).to(activations)
        projection = torch.einsum("ltw,lw->t", activations, vectors) / (reading.direction.norm or 1)
        offsets = np.array(tokens.offsets(reading.prompt, reading.response), np.int32)
        return _arrays(projection=projection) | {"offsets": offsets}
    if reading.span:
        first, last = reading.span
        places = tokens.offsets(reading.prompt, reading.response)
        if inside := [n for n, (start, end) in enumerate(places) if start < last and end > first]:
            activations = activations[:, inside]
    if reading.keep == "means":
        return _arrays(mean=activations.mean(1), norm=activations.norm(dim=-1).mean(1))
    count = activations.shape[1]
    return _arrays(tokens=activations[0, sorted({int((n + 0.5) * count / TOKENS_KEPT) for n in range(TOKENS_KEPT)})])


def _arrays(**tensors: Tensor) -> Arrays:
    return {name: np.ascontiguousarray(tensor.float().cpu().numpy()) for name, tensor in tensors.items()}


def _padded(network: Any, rows: Sequence[Sequence[int]]) -> Tensor:
    """On the right, where a causal model's real tokens never see it."""
    length = max(map(len, rows))
    device = network.get_input_embeddings().weight.device
    return torch.tensor([[*row, *[0] * (length - len(row))] for row in rows], device=device)


def _activations(
    network: Any, texts: list[tuple[tuple[int, ...], tuple[int, ...]]], layers: tuple[int, ...]
) -> list[Tensor]:
    """For each (prompt, response), its response's activations as (layers, tokens, width)."""
    seen: dict[int, Tensor] = {}

    def tap(layer: int, hidden: Tensor) -> Tensor:
        seen[layer] = hidden
        if layer == max(layers):
            raise _Enough
        return hidden

    with hooked(find_blocks(network), layers, tap), suppress(_Enough):
        network(_padded(network, [prompt + response for prompt, response in texts]), use_cache=False)
    stacked = torch.stack([seen[layer].to(seen[layers[0]].device) for layer in layers], dim=1)
    return [
        precise(row[:, len(prompt) : len(prompt) + len(response)])
        for row, (prompt, response) in zip(stacked, texts, strict=True)
    ]


def _divergences(network: Any, batch: list[Reading]) -> list[Arrays]:
    """Each reference is read once, however many interventions it is compared with."""

    def next_token_logits(texts: list[tuple[tuple[int, ...], tuple[int, ...]]]) -> list[Tensor]:
        logits = network(_padded(network, [prompt + response for prompt, response in texts]), use_cache=False).logits
        return [row[len(prompt) - 1 :][: len(response)] for row, (prompt, response) in zip(logits, texts, strict=True)]

    wanted = [(reading.other or reading.prompt, reading.response) for reading in batch]
    distinct = list(dict.fromkeys(wanted))
    references = dict(zip(distinct, next_token_logits(distinct), strict=True))
    steers, starts = (
        [reading.intervention for reading in batch],
        torch.tensor([len(reading.prompt) - 1 for reading in batch]),
    )
    edits = Edits(steers)

    def tap(layer: int, hidden: Tensor) -> Tensor:
        return edits.apply(layer, hidden, torch.arange(hidden.shape[1]) >= starts[:, None])

    with hooked(find_blocks(network), steered_layers(steers), tap):
        changed = next_token_logits([(reading.prompt, reading.response) for reading in batch])
    results = []
    for text, logits in zip(wanted, changed, strict=True):
        before, after = (precise(both).log_softmax(-1) for both in (references[text], logits))
        results.append(_arrays(kl=(before.exp() * (before - after)).sum(-1).mean(0, keepdim=True)))
    return results
