"""Holding a long shared prefix once for the in-place cache, so that one matrix product reads it for all its rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from voiceswitch.core.job import Trial
from voiceswitch.engine.attention import KeyValues, Options, attention_weights
from voiceswitch.engine.prefill import Prefill, prefill_shared
from voiceswitch.engine.prefixes import NO_PREFIX, Prefix, choose_shared, prefix_of

# What a held prefix costs at each step, in positions read: for its group of rows, and for each row.
_COST, _COST_PER_ROW = 3000, 40


class HeldPrefixes:
    """Which prefix, if any, is held for each trial, and the keys and values of those that are in use."""

    def __init__(self, network: Any, trials: Sequence[Trial], batch_rows: int) -> None:
        self._network = network
        chosen = choose_held(trials, batch_rows)
        self._by_trial = {trial: chosen.get(prefix_of(trial), NO_PREFIX) for trial in trials}
        self._in_use: WeakValueDictionary[Prefix, Prefill] = WeakValueDictionary()  # each goes with its last block

    def length(self, trial: Trial) -> int:
        """How many of a trial's first positions are held for it."""
        return len(self._by_trial[trial].ids)

    def positions_for(self, trials: Iterable[Trial]) -> int:
        """What the prefixes of these trials take, with each counted once."""
        distinct = {self._by_trial[trial] for trial in trials}
        return sum(len(prefix.ids) for prefix in distinct)

    def group(self, trials: Iterable[Trial]) -> Iterator[tuple[Prefill | None, list[Trial]]]:
        """The trials by the prefix that is held for them, which is read now unless it is in use."""
        prefix_held = self._by_trial.__getitem__
        for prefix, alike in groupby(sorted(trials, key=prefix_held), key=prefix_held):
            group = list(alike)
            held = self._in_use.get(prefix)
            if prefix.ids and held is None:
                held = self._in_use[prefix] = prefill_shared(self._network, group[0], len(prefix.ids))
            yield held, group


def choose_held(trials: Iterable[Trial], batch_rows: int) -> dict[Prefix, Prefix]:
    """The shared prefixes that spare the steps most reading, by the prefixes that start with them."""
    rows_with = Counter(map(prefix_of, trials))

    def positions_spared(length: int, prefixes: list[Prefix]) -> float:
        rows = sum(rows_with[prefix] for prefix in prefixes)
        batches = max(1, rows / batch_rows)
        return rows * (length - _COST_PER_ROW) - batches * (_COST + length)

    return choose_shared(rows_with, positions_spared)


def attend_to_held(
    held: KeyValues, query: Tensor, own_scores: Tensor, mask: Tensor, options: Options
) -> tuple[Tensor, Tensor]:
    """Take one softmax over the held positions and the rows' own. Gives the held part's output, and the own weights."""
    keys, values = held.keys[0], held.values[0]
    held_scores = torch.einsum("rhqw,hpw->rhqp", query, keys)
    weights = attention_weights(torch.cat([held_scores, own_scores], -1), mask, options)
    held_weights, own_weights = weights.split_with_sizes([keys.shape[1], own_scores.shape[-1]], -1)
    return torch.einsum("rhqp,hpw->rhqw", held_weights, values), own_weights
