"""The cache for x86 processors: rows of similar length share a block, so that attention reads little padding."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from voiceswitch.core.job import Trial
from voiceswitch.engine.attention import KeyValues, Options, attention_weights, by_key_head, causal_mask, forward
from voiceswitch.engine.blinds import Blinds
from voiceswitch.engine.caches.blocks import Arena, Block, BlockLayout, Cells, Place
from voiceswitch.engine.caches.held_prefixes import HeldPrefixes, attend_to_held
from voiceswitch.engine.caches.kv_cache import Cache
from voiceswitch.engine.prefill import Prefill, prefill_after, prefill_prompts
from voiceswitch.engine.prefixes import Prefix, prefix_of
from voiceswitch.engine.scheduler import ROOM, Capacity, Row, fill_holes, full_length

_GROUP_COST = 1500  # what one more group of rows costs, in positions of padding
_VECTOR = 8  # numbers that the processor works on at once


class _Group(NamedTuple):
    rows: list[Row]
    block: Block


class InPlaceCache(Cache):
    """At each admission, the rows are grouped anew and copied into blocks with room for `ROOM` more steps."""

    def __init__(self, network: Any, trials: Sequence[Trial], capacity: Capacity) -> None:
        self._network = network
        self._held = HeldPrefixes(network, trials, capacity.rows)
        self._groups: list[_Group] = []
        largest_batch = sorted(map(self._own_positions, trials))[-capacity.most_rows :]
        self._arena = Arena(min(capacity.positions, sum(largest_batch)))

    @property
    def rows(self) -> list[Row]:
        rows = []
        for group in self._groups:
            rows += group.rows
        return rows

    def positions_for(self, trials: Sequence[Trial]) -> int:
        return sum(map(self._own_positions, trials)) + self._held.positions_for(trials)

    def admit(self, new: list[Row]) -> None:
        places: dict[Row, Place] = {}
        for rows, block in self._groups:
            places |= {row: Place(block, number) for number, row in enumerate(rows)}
        if new:
            read = {prefix_of(row.trial): place for row, place in places.items()}
            read |= self._prefill([row.trial for row in new if prefix_of(row.trial) not in read])
            places |= {row: read[prefix_of(row.trial)] for row in new}
        self._lay_out({row: place for row, place in places.items() if not row.finish})

    def decode(self) -> Tensor:
        rows = self.rows
        tokens = torch.tensor([[row.last_token] for row in rows])
        positions = torch.tensor([[row.position] for row in rows])
        return forward(self._network, tokens, positions, _Step(self._groups))[:, 0]

    def drop_finished(self) -> None:
        groups = []
        for rows, block in self._groups:
            staying = fill_holes(rows)
            if not staying:
                continue
            if len(staying) < len(rows):
                block.keep(staying)
            groups.append(_Group([rows[place] for place in staying], block))
        self._groups = groups

    def _own_positions(self, trial: Trial) -> int:
        return full_length(trial) - self._held.length(trial) + ROOM

    def _prefill(self, trials: list[Trial]) -> dict[Prefix, Place]:
        """Read the trials' prompts, and say where each prefix is."""
        places: dict[Prefix, Place] = {}
        for held, group in self._held.group(trials):
            passes = prefill_after(self._network, held, group) if held else prefill_prompts(self._network, group)
            for prefixes, prefill in passes:
                block = _block_of(prefill, held)
                places |= {prefix: Place(block, number) for number, prefix in enumerate(prefixes)}
        return places

    def _lay_out(self, places: dict[Row, Place]) -> None:
        """Copy the rows from where they are into new blocks."""
        # Rows of one old block stay together and in order, so that they are copied in one go.
        rank = {place.block: number for number, place in enumerate(places.values())}
        by_held: dict[Prefill | None, list[Row]] = {}
        for row, place in places.items():
            by_held.setdefault(place.block.held, []).append(row)

        groups, layouts = [], []
        for held, rows in by_held.items():
            start = held.length if held else 0
            for group in _group_by_length(rows):
                group.sort(key=lambda row: (rank[places[row].block], places[row].row))
                length = max(row.position for row in group) - start + ROOM
                groups.append(group)
                layouts.append(BlockLayout(length, [places[row] for row in group]))
        blocks = self._arena.rebuild(layouts)
        self._groups = [_Group(rows, block) for rows, block in zip(groups, blocks, strict=True)]


def _block_of(prefill: Prefill, held: Prefill | None) -> Block:
    """A block for rows to be copied from. Unless their shared prefix is held, each has its own copy of it."""
    if held or not prefill.shared:
        block = Block(prefill.length, held)
        block.layers = prefill.layers
    else:
        block = Block(prefill.shared.length + prefill.length)
        block.layers = {layer: prefill.whole(layer) for layer in prefill.layers}
    return block


def _group_by_length(rows: Iterable[Row]) -> list[list[Row]]:
    """From the longest row down, start a new group whenever the padding in this one has cost as much."""
    first, *others = sorted(rows, key=lambda row: -row.position)
    groups = [[first]]
    padding = 0
    for row in others:
        longest = groups[-1][0]
        padding += longest.position - row.position
        if padding > _GROUP_COST:
            groups.append([])
            padding = 0
        groups[-1].append(row)
    return groups


class _View(NamedTuple):
    """A block as one step sees it: where the new keys and values go, and what each row may look at."""

    block: Block
    cells: Cells
    mask: Tensor
    positions: Tensor


class _Step:
    """A pass over one token of each row, group after group."""

    def __init__(self, groups: list[_Group]) -> None:
        self._groups = groups
        self._sizes = [len(group.rows) for group in groups]
        self._blinds = [Blinds([row.trial.knockout for row in group.rows], torch.device("cpu")) for group in groups]
        self._views: dict[tuple[Any, ...], list[_View]] = {}

    def attend(self, layer: int, query: Tensor, new: KeyValues, options: Options) -> Tensor:
        rows, heads, _, _ = query.shape
        kind = new.keys.dtype, new.keys.shape, options.window
        if kind not in self._views:  # made once for all layers that are alike
            self._views[kind] = [_view(group, new.keys, options.window) for group in self._groups]
        queries = self._by_group(by_key_head(query, new.keys.shape[1]))
        keys, values = self._by_group(new.keys), self._by_group(new.values)

        outputs = []
        for view, blinds, own_query, key, value in zip(
            self._views[kind], self._blinds, queries, keys, values, strict=True
        ):
            view.block.write(layer, view.cells, key, value)
            mask = blinds.masked(view.mask, layer, own_query, view.positions)
            outputs.append(_attend(view.block, layer, own_query, mask, options))
        output = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return output.reshape(rows, 1, heads, -1)

    def _by_group(self, tensor: Tensor) -> Sequence[Tensor]:
        return [tensor] if len(self._sizes) == 1 else tensor.split_with_sizes(self._sizes)


def _view(group: _Group, key: Tensor, window: int | None) -> _View:
    block = group.block
    _, heads, _, width = key.shape
    # The room that is still empty is left out, but for what fills the last vector.
    vectors = max(row.position for row in group.rows) // _VECTOR + 1
    seen = min(vectors * _VECTOR, block.start + block.length)
    positions = torch.tensor([row.position for row in group.rows])
    mask = causal_mask(positions, seen, window, key.dtype)[:, None, None]
    return _View(block, block.cells(positions, heads, width), mask, positions[:, None])


def _attend(block: Block, layer: int, query: Tensor, mask: Tensor, options: Options) -> Tensor:
    keys, values = block.layers[layer]
    seen = mask.shape[-1] - block.start
    scores = block.weighted_sums(query, keys.mT)[..., :seen]
    if not block.held:
        return block.weighted_sums(attention_weights(scores, mask, options), values)
    from_held, weights = attend_to_held(block.held.layers[layer], query, scores, mask, options)
    return block.weighted_sums(weights, values).add_(from_held)
