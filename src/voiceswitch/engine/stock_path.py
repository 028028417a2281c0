"""Sampling through transformers' own `generate`, for models that the fast path cannot serve exactly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from voiceswitch.core.job import Trial
from voiceswitch.engine.batch import Batch, Listener
from voiceswitch.engine.hooks import Edits, find_blocks, hooked, steered_layers
from voiceswitch.engine.scheduler import Capacity, Queue, Row
from voiceswitch.models.loading import quiet


def sample_stock(network: Any, trials: Sequence[Trial], capacity: Capacity, listener: Listener) -> None:
    """Only prompts of one length share a batch: a recurrent state or scaled positions would notice padding."""

    def length(trial: Trial) -> int:
        return len(trial.prompt.ids)

    for _, alike in groupby(sorted(trials, key=length), key=length):
        queue = Queue(alike, capacity, stems={})
        while queue:
            _generate(network, queue.admit([]), listener)


def _generate(network: Any, rows: list[Row], listener: Listener) -> None:
    batch = Batch(listener)
    batch.arrange(rows)
    ids = torch.tensor([row.trial.prompt.ids for row in rows], device=network.get_input_embeddings().weight.device)

    def choose(_ids: Tensor, logits: Tensor) -> Tensor:
        """Leave greedy search no choice but the token that our sampler drew."""
        drawn = torch.tensor(batch.advance(logits), device=logits.device)
        return torch.zeros_like(logits).scatter_(1, drawn[:, None], 1)

    def all_done(ids: Tensor, _scores: Any, **_: Any) -> Tensor:
        return torch.full((len(rows),), all(row.finish for row in rows), device=ids.device)

    def tap(layer: int, hidden: Tensor) -> Tensor:
        # Some models drop their cache and read the response again, as Phi-3 does when its positions are rescaled.
        if hidden.shape[1] > ids.shape[1]:
            positions = torch.arange(hidden.shape[1])[None]
            hidden = replayed.apply(layer, hidden, (positions >= ids.shape[1] - 1) & (positions < hidden.shape[1] - 1))
        return batch.tap(layer, hidden)

    steers = [row.trial.intervention for row in rows]
    replayed = Edits([steer if steer and steer.positions == "response" else None for steer in steers])
    layers = {listener.layer, *steered_layers(steers)}
    with hooked(find_blocks(network), layers, tap), _no_inherited_settings(network), quiet():
        network.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=max(row.trial.sampling.max_tokens for row in rows) + 1,
            do_sample=False,
            use_cache=True,
            logits_processor=[choose],
            stopping_criteria=[all_done],
        )


@contextmanager
def _no_inherited_settings(network: Any) -> Iterator[None]:
    """`generate` fills whatever is unset, such as a repetition penalty, from the checkpoint's own settings."""
    inner = network.get_base_model() if hasattr(network, "get_base_model") else network
    kept = [(holder, holder.generation_config) for holder in {network, inner}]
    try:
        for holder, _ in kept:
            holder.generation_config = GenerationConfig()
        yield
    finally:
        for holder, config in kept:
            holder.generation_config = config
