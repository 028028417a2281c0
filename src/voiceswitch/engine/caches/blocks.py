"""The memory of the in-place cache: blocks of rows, laid out so that an x86 processor reads them without a copy."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from voiceswitch.engine.attention import KeyValues
from voiceswitch.engine.prefill import Prefill


class Cells(NamedTuple):
    """Where one new position of each row goes, as indices into a block's flattened keys and its values' vectors."""

    in_keys: Tensor
    in_values: Tensor


class Block:
    """The keys and values of a group of rows, with `length` positions for each. The keys lie transposed in memory.

    `held` is a prefix that comes before these positions in every row, and that the block does not copy.
    """

    def __init__(self, length: int, held: Prefill | None = None) -> None:
        self.length = length
        self.held = held
        self.start = held.length if held else 0
        self.layers: dict[int, KeyValues] = {}
        self._bags: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}

    def cells(self, positions: Tensor, heads: int, width: int) -> Cells:
        offsets = positions[:, None] - self.start

        def in_lines(lines_per_row: int) -> Tensor:
            lines = torch.arange(len(positions) * lines_per_row).view(-1, lines_per_row)
            return (lines * self.length + offsets).flatten()

        return Cells(in_keys=in_lines(heads * width), in_values=in_lines(heads))

    def write(self, layer: int, cells: Cells, key: Tensor, value: Tensor) -> None:
        keys, values = self.layers[layer]
        width = values.shape[-1]
        keys.mT.view(-1).index_copy_(0, cells.in_keys, key.reshape(-1))
        values.view(-1, width).index_copy_(0, cells.in_values, value.reshape(-1, width))

    def weighted_sums(self, weights: Tensor, cache: Tensor) -> Tensor:
        """`weights @ cache`, for a few rows of weights. Rows of the cache that have no weight are not read.

        A CPU's matrix product first copies each matrix, and the fused attention kernel is slower still.
        `embedding_bag` reads the cache in place, twice as fast as the one and five times as fast as the other.
        """
        rows, heads, queries, terms = weights.shape
        _, _, lines, width = cache.shape
        shape = heads, queries, terms, lines
        if shape not in self._bags:  # a block only shrinks, so the first call's indices serve all later ones
            every_line = torch.arange(rows * heads * lines, dtype=torch.int32).view(rows * heads, 1, lines)
            indices = every_line[..., :terms].expand(-1, queries, -1).flatten()
            starts = torch.arange(0, len(indices), terms, dtype=torch.int32)
            self._bags[shape] = indices, starts
        indices, starts = self._bags[shape]
        bags = rows * heads * queries
        sums = embedding_bag(
            indices[: bags * terms],
            cache.view(-1, width),
            starts[:bags],
            mode="sum",
            per_sample_weights=weights.reshape(-1),
        )
        return sums.view(rows, heads, queries, width)

    def keep(self, places: list[int]) -> None:
        """Keep these rows, in this order, copying only those that change place."""
        moves = [(new, old) for new, old in enumerate(places) if new != old]
        for layer, (keys, values) in self.layers.items():
            for new, old in moves:
                keys[new] = keys[old]
                values[new] = values[old]
            self.layers[layer] = KeyValues(keys[: len(places)], values[: len(places)])


class Place(NamedTuple):
    """Where a row's keys and values are."""

    block: Block
    row: int


class BlockLayout(NamedTuple):
    """A block to be: its length, and where its rows are now. They all have the same held prefix."""

    length: int
    sources: list[Place]


class Arena:
    """One buffer for each layer's keys, one for its values, and a spare to lay them out anew.

    Blocks grow every few steps. Allocating each anew fragmented the heap to three times their size.
    """

    def __init__(self, positions: int) -> None:
        self._positions = positions  # expected at most; memory that is never touched costs nothing
        self._used: dict[tuple[int, str], Tensor] = {}
        self._spare: Tensor | None = None

    def rebuild(self, layouts: Sequence[BlockLayout]) -> list[Block]:
        """Copy rows into new blocks. The old blocks are void afterwards."""
        blocks = [Block(layout.length, layout.sources[0].block.held) for layout in layouts]
        runs = [_runs(layout.sources) for layout in layouts]
        any_old = layouts[0].sources[0].block
        for layer, example in any_old.layers.items():
            new_keys = self._allot((layer, "keys"), example.keys, layouts, transposed=True)
            for keys, parts in zip(new_keys, runs, strict=True):
                _gather([(old.layers[layer].keys, rows) for old, rows in parts], into=keys)
            # Only now, since the values may go where the keys have just been.
            new_values = self._allot((layer, "values"), example.values, layouts, transposed=False)
            for values, parts in zip(new_values, runs, strict=True):
                _gather([(old.layers[layer].values, rows) for old, rows in parts], into=values)
            for block, keys, values in zip(blocks, new_keys, new_values, strict=True):
                block.layers[layer] = KeyValues(keys, values)
        return blocks

    def _allot(
        self, name: tuple[int, str], example: Tensor, layouts: Sequence[BlockLayout], transposed: bool
    ) -> list[Tensor]:
        """Cut the spare buffer into a tensor for each layout. The buffer that had this name becomes the spare."""
        _, heads, _, width = example.shape
        sizes = [len(layout.sources) * heads * layout.length * width for layout in layouts]
        buffer = self._spare
        if buffer is None or len(buffer) < sum(sizes) or buffer.dtype != example.dtype:
            buffer = example.new_empty(max(sum(sizes), self._positions * heads * width))
        self._spare = self._used.get(name)
        self._used[name] = buffer

        tensors = []
        for layout, flat in zip(layouts, buffer[: sum(sizes)].split(sizes), strict=True):
            if transposed:
                tensors.append(flat.view(-1, heads, width, layout.length).mT)
            else:
                tensors.append(flat.view(-1, heads, layout.length, width))
        return tensors


def _runs(sources: Sequence[Place]) -> list[tuple[Block, Tensor]]:
    """The rows that can be copied in one go: neighbours that come from one block."""
    runs = []
    for block, places in groupby(sources, key=lambda place: place.block):
        runs.append((block, torch.tensor([place.row for place in places])))
    return runs


def _gather(parts: list[tuple[Tensor, Tensor]], into: Tensor) -> None:
    """Fill a tensor with the chosen rows of others, cut or padded to its length."""
    targets = into.split([len(rows) for _, rows in parts])
    for (cache, rows), target in zip(parts, targets, strict=True):
        used = min(into.shape[2], cache.shape[2])
        torch.index_select(cache[:, :, :used], 0, rows, out=target[:, :, :used])
        target[:, :, used:] = 0  # masked, but a stray NaN would still spread
