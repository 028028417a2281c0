"""The cache for accelerators and for processors other than x86: buffers that never move, and few shapes of step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voiceswitch.core.job import Trial
from voiceswitch.engine.attention import KeyValues, Options, by_key_head, causal_mask, forward, masked_attention
from voiceswitch.engine.blinds import Blinds
from voiceswitch.engine.caches.kv_cache import Cache
from voiceswitch.engine.hooks import input_device
from voiceswitch.engine.prefill import Prefill, prefill_prompts
from voiceswitch.engine.prefixes import Prefix, prefix_of
from voiceswitch.engine.scheduler import Capacity, Row, fill_holes, full_length
from voiceswitch.models.hardware import send

_SHORTEST_STEP = 128  # positions
_SMALL = 128  # rows or positions; padding so few costs little
_ALIGNMENT = 16  # positions; fused kernels pad a mask of another length at every call
_NEVER_SPLIT = 256  # positions; trials this short lose more to a second batch than to padding


class FixedShapeCache(Cache):
    """Each layer has one buffer for keys and one for values, with a slot for each row. They are allocated once.

    The rows fill the first slots. A step works on a corner of the buffers, with its rows and its length each rounded
    up by `bucket`. Given those two sizes, it runs the same kernels on the same memory whatever the rows hold.
    """

    def __init__(self, network: Any, trials: Sequence[Trial], capacity: Capacity) -> None:
        self._network = network
        longest = max(map(full_length, trials))
        self._length = longest + -longest % _ALIGNMENT
        slots_in_memory = max(1, capacity.positions // self._length)
        self._slots = min(len(trials), capacity.most_rows, slots_in_memory)
        self._usual_rows = capacity.rows  # that a refill brings the batch to
        self._rows: list[Row] = []
        self._layers: dict[int, KeyValues] = {}
        # The token that each slot is fed, and its position.
        self._inputs = torch.zeros(2, self._slots, dtype=torch.long, device=input_device(network))
        self._blinds = Blinds([None] * self._slots, self._inputs.device, later=[trial.knockout for trial in trials])
        self._logits = torch.empty(0)  # the first step shows their number and their device

    @staticmethod
    def split(trials: Sequence[Trial]) -> list[Sequence[Trial]]:
        """Every slot is as long as the longest trial, so those under half that length get another cache."""
        groups: list[list[Trial]] = []
        shortest_welcome = float("inf")
        for trial in sorted(trials, key=full_length, reverse=True):
            length = max(full_length(trial), _NEVER_SPLIT)
            if length < shortest_welcome:
                groups.append([])
                shortest_welcome = length / 2
            groups[-1].append(trial)
        return [*groups]

    @property
    def rows(self) -> list[Row]:
        return self._rows

    def positions_for(self, trials: Sequence[Trial]) -> int:
        return len(trials) * self._length

    def admit(self, new: list[Row]) -> None:
        order = fill_holes(self._rows)
        rows = [self._rows[slot] for slot in order]
        sources = dict(enumerate(order))  # the old slot that each new one takes its contents from
        already_read = {prefix_of(row.trial): slot for slot, row in enumerate(self._rows)} if new else {}
        unread: dict[Prefix, list[int]] = {}
        for slot, row in enumerate(new, start=len(rows)):
            prefix = prefix_of(row.trial)
            if prefix in already_read:
                sources[slot] = already_read[prefix]
            else:
                unread.setdefault(prefix, []).append(slot)
        self._move(sources)
        self._rows = rows + new
        self._blinds.assign([row.trial.knockout for row in self._rows])

        trials = [self._rows[slots[0]].trial for slots in unread.values()]
        for prefixes, prefill in prefill_prompts(self._network, trials):
            self._store(prefill, [unread[prefix] for prefix in prefixes])

    def decode(self) -> Tensor:
        # A slot that only pads is fed token 0 at position 0, which the next row there overwrites.
        unused = [0] * (self._slots - len(self._rows))
        tokens = [row.last_token for row in self._rows]
        positions = [row.position for row in self._rows]
        self._inputs.copy_(send(torch.tensor([tokens + unused, positions + unused]), self._inputs.device))
        rows = _round_up(len(self._rows), self._usual_rows, self._slots)
        length = _round_up(max(self._length_in_use(), min(_SHORTEST_STEP, self._length)), self._length)
        self._step(rows, length)
        return self._logits[: len(self._rows)]

    def drop_finished(self) -> None:
        self.admit([])

    def _step(self, rows: int, length: int) -> None:
        """The device's part of a step, from buffers to buffers. It reads nothing from the host but these two sizes."""
        tokens, positions = self._inputs[:, :rows]
        step = _Step(self._layers, self._blinds, positions, length)
        logits = forward(self._network, tokens[:, None], positions[:, None], step)[:, 0]
        if not len(self._logits):
            self._logits = logits.new_empty(self._slots, logits.shape[1])
        self._logits[:rows].copy_(logits)

    def _length_in_use(self) -> int:
        return max(row.position for row in self._rows) + 1

    def _move(self, sources: dict[int, int]) -> None:
        """Copy slots to other slots, as if all at once."""
        moves = [(target, source) for target, source in sources.items() if target != source]
        if not moves:
            return
        copier = _RowCopier(moves)
        length = self._length_in_use()
        for keys, values in self._layers.values():
            copier.copy(keys[:, :, :length], into=keys)
            copier.copy(values[:, :, :length], into=values)

    def _store(self, prefill: Prefill, slots_by_row: list[list[int]]) -> None:
        """Copy each row of a prefill into all the slots that start with its prompt."""
        moves = []
        for row, slots in enumerate(slots_by_row):
            moves += [(slot, row) for slot in slots]
        copier = _RowCopier(moves)
        for layer in prefill.layers:
            keys, values = prefill.whole(layer)
            if layer not in self._layers:  # only a pass shows each layer's heads, width and device
                self._layers[layer] = KeyValues(self._buffer_like(keys), self._buffer_like(values))
            copier.copy(keys, into=self._layers[layer].keys)
            copier.copy(values, into=self._layers[layer].values)

    def _buffer_like(self, example: Tensor) -> Tensor:
        _, heads, _, width = example.shape
        # What a row has not reached is masked, but a stray NaN there would still spread.
        return example.new_zeros(self._slots, heads, self._length, width)


def bucket(size: int) -> int:
    """Round up to one of 1, 2, 4 ... 128, and then 192, 256, 384, 512 and so on, of which under a third is padding."""
    power_of_two = 1 << (size - 1).bit_length()
    three_quarters = power_of_two * 3 // 4
    return three_quarters if _SMALL < size <= three_quarters else power_of_two


def _round_up(size: int, *other_sizes: int) -> int:
    """To its bucket, or to one of the other sizes if that is nearer."""
    return min(each for each in (bucket(size), *other_sizes) if each >= size)


class _Step:
    """A pass over one token of each of the first slots, which sees their first `length` positions."""

    def __init__(self, layers: dict[int, KeyValues], blinds: Blinds, positions: Tensor, length: int) -> None:
        self._layers = layers
        self._blinds = blinds
        self._positions = positions
        self._slots = torch.arange(len(positions), device=positions.device)
        self._length = length
        self._masks: dict[tuple[Any, ...], Tensor] = {}

    def attend(self, layer: int, query: Tensor, new: KeyValues, options: Options) -> Tensor:
        rows, heads, _, _ = query.shape
        slots = self._slots.to(query.device)  # a model's layers may lie on several devices
        positions = self._positions.to(query.device)
        keys, values = self._layers[layer]
        keys[slots, :, positions] = new.keys[:, :, 0]
        values[slots, :, positions] = new.values[:, :, 0]

        kind = query.device, query.dtype, options.window
        if kind not in self._masks:
            self._masks[kind] = causal_mask(positions, self._length, options.window, query.dtype)[:, None, None]
        seen = KeyValues(keys[:rows, :, : self._length], values[:rows, :, : self._length])
        query = by_key_head(query, keys.shape[1])
        mask = self._blinds.masked(self._masks[kind], layer, query, positions[:, None])
        output = masked_attention(query, seen, mask, options)
        return output.reshape(rows, 1, heads, -1)


class _RowCopier:
    """Copies the same rows in every layer, given as (target, source), and sends their indices to each device once."""

    def __init__(self, moves: list[tuple[int, int]]) -> None:
        self._moves = torch.tensor(moves)
        self._sent: dict[torch.device, Tensor] = {}

    def copy(self, rows: Tensor, into: Tensor) -> None:
        if into.device not in self._sent:
            self._sent[into.device] = send(self._moves, into.device)
        targets, sources = self._sent[into.device].T
        # Not `index_select(out=...)`: on MPS that ignores the strides and the offset of a view.
        into[targets, :, : rows.shape[2]] = rows[sources]
