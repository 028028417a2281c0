"""Sampling through transformers' own `generate`, for models that the fast path cannot serve exactly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import groupby
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from transformers import GenerationConfig

from voiceswitch.core.job import Trial
from voiceswitch.engine.batch import Batch, Listener
from voiceswitch.engine.hooks import Edits, Site, hooked, input_device
from voiceswitch.engine.scheduler import Capacity, Queue, Row, full_length
from voiceswitch.models.loading import quiet


def sample_stock(network: Any, trials: Sequence[Trial], capacity: Capacity, listener: Listener) -> None:
    """Sample the trials batch by batch, and tell the listener of each as it ends.

    Only prompts of one length share a batch: a recurrent state or scaled positions would notice padding.
    """

    def length(trial: Trial) -> int:
        return len(trial.prompt.ids)

    for _, alike in groupby(sorted(trials, key=length), key=length):
        queue = Queue(alike, capacity, _positions_for)
        while queue:
            _generate(network, queue.admit([]), listener)


def _positions_for(trials: Sequence[Trial]) -> int:
    return sum(map(full_length, trials))


def _generate(network: Any, rows: list[Row], listener: Listener) -> None:
    batch = Batch(listener, [row.trial for row in rows], slots=len(rows))
    batch.arrange(rows)
    ids = torch.tensor([row.trial.prompt.ids for row in rows], device=input_device(network))
    prompt_length = ids.shape[1]
    # The batch steers the last position of a pass, and all of them for an intervention on the whole prompt.
    interventions = [row.trial.intervention for row in rows]
    earlier_edits = Edits([each if each and each.positions == "response" else None for each in interventions])

    def choose(_ids: Tensor, logits: Tensor) -> Tensor:
        """Leave greedy search no choice but the token that our sampler drew."""
        drawn = torch.tensor(batch.advance(logits), device=logits.device)
        return torch.zeros_like(logits).scatter_(1, drawn[:, None], 1)

    def all_done(ids: Tensor, _scores: Any, **_: Any) -> Tensor:
        return torch.full((len(rows),), all(row.finish for row in rows), device=ids.device)

    def hook(site: Site, output: Tensor) -> Tensor:
        # Some models drop their cache and read the response again, as Phi-3 does when its positions are rescaled.
        length = output.shape[1]
        if length > prompt_length:
            positions = torch.arange(length)[None]
            produced_earlier = (positions >= prompt_length - 1) & (positions < length - 1)
            output = earlier_edits.apply(site, output, produced_earlier)
        return batch.hook(site, output)

    with hooked(network, batch.sites, hook), _no_inherited_settings(network), _rereading(network), quiet():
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
    kept = [(holder, holder.generation_config) for holder in {network, _unwrapped(network)}]
    try:
        for holder, _ in kept:
            holder.generation_config = GenerationConfig()
        yield
    finally:
        for holder, config in kept:
            holder.generation_config = config


@contextmanager
def _rereading(network: Any) -> Iterator[None]:
    """Have a model that drops its cache read its text again. In transformers 5.17, Phi-3 goes on from one token."""
    inner = _unwrapped(network)
    prepare = inner.prepare_inputs_for_generation

    @wraps(prepare)
    def prepare_whole(ids: Tensor, **options: Any) -> dict[str, Any]:
        inputs = prepare(ids, **options)
        if options.get("past_key_values") is not None and inputs.get("past_key_values") is None:
            return prepare(ids, **options | {"next_sequence_length": None})
        return inputs

    with patch.object(inner, "prepare_inputs_for_generation", prepare_whole):
        yield


def _unwrapped(network: Any) -> Any:
    """The model inside an adapter's wrapper."""
    return network.get_base_model() if hasattr(network, "get_base_model") else network
