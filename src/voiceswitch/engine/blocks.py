"""Where keys and values are kept."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Places = tuple[Tensor, Tensor]  # of one new position for each row, in a block's keys and in its values
_X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")


def sums_rows(device: torch.device) -> bool:
    """Whether attention uses `Block.weighted_sums` there, in place of PyTorch's fused kernel."""
    return _X86 and device.type == "cpu"


class Block:
    """The cache of a group of rows: for each layer, keys and values as (rows, heads, positions, width).

    Where attention sums rows, the keys lie transposed in memory. `stem` is a block of one row, with the positions
    that come before these in every row.
    """

    def __init__(self, length: int, stem: "Block | None" = None) -> None:
        self.length, self.stem, self.start = length, stem, stem.length if stem else 0
        self.layers: dict[int, tuple[Tensor, ...]] = {}
        self._bags: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}

    def places(self, positions: Tensor, key: Tensor) -> Places:
        _, heads, _, width = key.shape

        def among(per_row: int) -> Tensor:
            starts = torch.arange(len(positions) * per_row, device=key.device).view(-1, per_row) * self.length
            return (starts - self.start + positions[:, None]).flatten()

        return among(heads * width if sums_rows(key.device) else heads), among(heads)

    def write(self, layer: int, places: Places, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.layers[layer]
        if sums_rows(keys.device):
            keys.mT.view(-1).index_copy_(0, places[0], key.reshape(-1))
        else:
            keys.view(-1, keys.shape[-1]).index_copy_(0, places[0], key.reshape(-1, key.shape[-1]))
        values.view(-1, values.shape[-1]).index_copy_(0, places[1], value.reshape(-1, value.shape[-1]))
        return keys, values

    def weighted_sums(self, weights: Tensor, cache: Tensor) -> Tensor:
        """`weights @ cache`, for a few rows of weights. Rows of the cache that have no weight are not read.

        A CPU's matrix product first copies each matrix, and the fused attention kernel is slower still.
        `embedding_bag` reads the cache in place, twice as fast as the one and five times as fast as the other.
        """
        rows, heads, queries, terms = weights.shape
        shape = heads, queries, terms, cache.shape[2]
        if shape not in self._bags:  # a block only shrinks, so the first call's indices serve all later ones
            every = torch.arange(rows * heads * cache.shape[2], dtype=torch.int32).view(rows * heads, 1, -1)
            indices = every[..., :terms].expand(-1, queries, -1)
            self._bags[shape] = indices.flatten(), torch.arange(0, weights.numel(), terms, dtype=torch.int32)
        indices, starts = self._bags[shape]
        table, flat = cache.view(-1, cache.shape[-1]), weights.reshape(-1)
        sums = embedding_bag(
            indices[: len(flat)], table, starts[: len(flat) // terms], mode="sum", per_sample_weights=flat
        )
        return sums.view(rows, heads, queries, -1)

    def keep(self, places: list[int]) -> None:
        """Keep these rows, in this order, copying only those that change place."""
        moves = [(new, old) for new, old in enumerate(places) if new != old]
        indices: dict[torch.device, Tensor] = {}
        for layer, pair in self.layers.items():
            for cache in pair if moves else ():
                if sums_rows(cache.device):  # copying row by row is quicker on a CPU, and a launch each on a GPU
                    for new, old in moves:
                        cache[new] = cache[old]
                    continue
                if cache.device not in indices:
                    indices[cache.device] = torch.tensor(moves).to(cache.device, non_blocking=True).T
                cache[indices[cache.device][0]] = cache[indices[cache.device][1]]
            self.layers[layer] = tuple(cache[: len(places)] for cache in pair)


class Arena:
    """One buffer for each layer's keys, one for its values, and a spare to lay them out anew.

    Blocks grow every few steps. Allocating each anew fragmented the heap to three times their size.
    """

    def __init__(self, positions: int) -> None:
        self._positions = positions  # expected at most; on a CPU, memory that is never touched costs nothing
        self._used: dict[tuple[int, int], Tensor] = {}
        self._spare: dict[torch.device, Tensor] = {}

    def rebuild(self, plans: Sequence[tuple[int, Sequence[tuple[Block, int]]]]) -> list[Block]:
        """New blocks, each from its length and its rows' (block, place), which have one stem.

        The old ones are void afterwards.
        """
        blocks = [Block(length, sources[0][0].stem) for length, sources in plans]
        areas = [length * len(sources) for length, sources in plans]
        runs = [_runs(sources) for _, sources in plans]
        any_old, _ = runs[0][0]
        for layer, examples in any_old.layers.items():
            for side, example in enumerate(examples):
                _, heads, _, width = example.shape
                buffer = self._swap((layer, side), example, sum(areas))
                for block, parts, flat in zip(
                    blocks, runs, buffer.split([n * heads * width for n in areas]), strict=True
                ):
                    cache = flat.view(-1, heads, block.length, width)
                    if side == 0 and sums_rows(flat.device):
                        cache = flat.view(-1, heads, width, block.length).mT
                    _gather([(old.layers[layer][side], places) for old, places in parts], cache)
                    block.layers[layer] = (*block.layers.get(layer, ()), cache)
        return blocks

    def _swap(self, name: tuple[int, int], example: Tensor, positions: int) -> Tensor:
        """Give the spare buffer. The one that had this name is the spare from the next call on."""
        size, buffer = example.shape[1] * example.shape[3], self._spare.pop(example.device, None)
        if buffer is None or len(buffer) < positions * size or buffer.dtype != example.dtype:
            buffer = example.new_empty(max(positions, self._positions) * size)
        if name in self._used:
            self._spare[example.device] = self._used[name]
        self._used[name] = buffer
        return buffer[: positions * size]


def _runs(sources: Sequence[tuple[Block, int]]) -> list[tuple[Block, Tensor]]:
    """The rows that can be copied in one go."""
    runs = groupby(sources, key=lambda source: source[0])
    return [(block, torch.tensor([place for _, place in run])) for block, run in runs]


def _gather(parts: list[tuple[Tensor, Tensor]], whole: Tensor) -> None:
    for (cache, places), target in zip(parts, whole.split([len(places) for _, places in parts]), strict=True):
        used = min(whole.shape[2], cache.shape[2])
        torch.index_select(cache[:, :, :used], 0, places.to(cache.device, non_blocking=True), out=target[:, :, :used])
        target[:, :, used:] = 0  # masked, but a stray NaN would still spread
