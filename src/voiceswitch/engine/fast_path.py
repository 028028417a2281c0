"""Sampling with a batch that stays full and dense: rows leave as they end, and waiting ones take their place."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from voiceswitch.core.job import Trial
from voiceswitch.engine.attention import Prefill, Step, own_attention
from voiceswitch.engine.batch import Batch, Listener
from voiceswitch.engine.blocks import Arena, Block, sums_rows
from voiceswitch.engine.hooks import Edits, find_blocks, hooked, steered_layers
from voiceswitch.engine.prefixes import Prefix, choose_stems, prefix_of, shared_start
from voiceswitch.engine.scheduler import ROOM, Capacity, Queue, Row, fill_holes, group_by_length

_PREFILL_TOKENS = 1024  # in one pass
_PREFILL_POSITIONS = 1 << 15  # in one pass, with the copy of its stem that each row needs for a moment
_WORTH_A_PASS = 128  # tokens, if one more pass spares reading them
_REFILL_AT = 0.75  # of the rows that last started together; refilling lays the cache out anew
# Finished rows ride along until they are a few in a hundred, since oneDNN compiles kernels for every new shape.
_SHRINK_AT = 0.96
# What one more group of rows costs, in positions of padding. A GPU minds calls more than padding.
_GROUP_COST = {"cpu": 1500}
_GROUP_COST_ELSEWHERE = 20_000


class Cache:
    """The live rows' keys and values, in groups of similar length, and the passes that extend them."""

    def __init__(self, network: Any, positions: int = 0) -> None:
        self._arena = Arena(positions)
        self._network, self._device = network, network.get_input_embeddings().weight.device
        self._groups: list[list[Row]] = []
        self._blocks: list[Block] = []

    @property
    def rows(self) -> list[Row]:
        return [row for group in self._groups for row in group]

    @property
    def live(self) -> list[Row]:
        return [row for row in self.rows if not row.finish]

    def lay_out(self, admitted: list[Row]) -> None:
        """Regroup the live rows with the new ones, leaving each room for `ROOM` more steps."""
        places = {
            row: (block, place)
            for block, group in zip(self._blocks, self._groups, strict=True)
            for place, row in enumerate(group)
        }
        if admitted:
            prefixes = {prefix_of(row.trial): place for row, place in places.items()}
            prefixes |= self._read_prompts([row for row in admitted if prefix_of(row.trial) not in prefixes])
            places |= {row: prefixes[prefix_of(row.trial)] for row in admitted}
        places = {row: place for row, place in places.items() if not row.finish}
        groups = group_by_length(places, _GROUP_COST.get(self._device.type, _GROUP_COST_ELSEWHERE))
        # Rows of one old block stay together and in order, so that they are copied in one go.
        rank = {block: number for number, (block, _) in enumerate(places.values())}
        self._groups = [sorted(group, key=lambda row: (rank[places[row][0]], places[row][1])) for group in groups]
        lengths = [max(row.position - len(row.stem.ids) for row in group) + ROOM for group in self._groups]
        self._blocks = self._arena.rebuild(
            [(length, [places[row] for row in group]) for length, group in zip(lengths, self._groups, strict=True)]
        )

    def step(self) -> Tensor:
        """Feed each row its last token, and give the logits of the next."""
        positions = [[row.position for row in group] for group in self._groups]
        fed = torch.tensor([[row.last_token, row.position] for row in self.rows]).to(self._device)
        return self._forward(fed[:, :1], fed[:, 1:], Step(self._blocks, positions))

    def drop_finished(self) -> None:
        groups, blocks = [], []
        for group, block in zip(self._groups, self._blocks, strict=True):
            if staying := fill_holes(group):
                if len(staying) < len(group):
                    block.keep(staying)
                groups.append([group[place] for place in staying])
                blocks.append(block)
        self._groups, self._blocks = groups, blocks

    def _read_prompts(self, rows: list[Row]) -> dict[Prefix, tuple[Block, int]]:
        """Where the cache of each one's prefix lies. Rows with one stem come together."""
        held = {group[0].stem: block.stem for group, block in zip(self._groups, self._blocks, strict=True)}
        found: dict[Prefix, tuple[Block, int]] = {}
        for stem, alike in groupby(rows, key=lambda row: row.stem):
            trials = list({prefix_of(row.trial): row.trial for row in alike}.values())
            if stem.ids and stem not in held:
                held[stem] = self._read_opening(trials[0], len(stem.ids))
            for chunk in _chunks(trials, len(stem.ids)):
                block = self._read_chunk(chunk, held.get(stem))
                found |= {prefix_of(trial): (block, place) for place, trial in enumerate(chunk)}
        return found

    def _read_opening(self, trial: Trial, length: int) -> Block:
        block = self._prefill([trial], Block(length))
        # A view would keep all of a joined layer's output alive.
        block.layers = {layer: tuple(cache.contiguous() for cache in pair) for layer, pair in block.layers.items()}
        return block

    def _read_chunk(self, trials: list[Trial], stem: Block | None) -> Block:
        """An opening that is too short to be held once is still read once."""
        longest = max(len(trial.prompt.ids) - 1 for trial in trials)
        if stem:
            return self._prefill(trials, Block(max(1, longest - stem.length), stem), past=stem)
        opening = len(shared_start([prefix_of(trial) for trial in trials]).ids)
        if opening * (len(trials) - 1) >= _WORTH_A_PASS and holds_stems(self._network):
            return self._prefill(trials, Block(longest), past=self._read_opening(trials[0], opening))
        return self._prefill(trials, Block(max(1, longest)))

    def _prefill(self, trials: list[Trial], block: Block, past: Block | None = None) -> Block:
        start, stop = past.length if past else 0, block.start + block.length
        ids = torch.tensor([(trial.prompt.ids[:-1] + (0,) * stop)[start:stop] for trial in trials], device=self._device)
        steers = [
            trial.intervention if trial.intervention and trial.intervention.positions == "all" else None
            for trial in trials
        ]
        with hooked(find_blocks(self._network), steered_layers(steers), Edits(steers).apply):
            self._forward(ids, torch.arange(start, stop, device=self._device)[None], Prefill(block, past))
        return block

    def _forward(self, ids: Tensor, positions: Tensor, current: Prefill | Step) -> Tensor:
        with own_attention(self._network):
            out = self._network(
                ids, position_ids=positions, use_cache=False, logits_to_keep=1, voiceswitch_pass=current
            )
        return out.logits[:, -1]


def _chunks(trials: list[Trial], start: int) -> Iterator[list[Trial]]:
    """Prompts of similar length, as many as one pass from `start` can take with their padding."""
    chunk: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: len(trial.prompt.ids)):
        longest = len(trial.prompt.ids)
        if chunk and len(chunk) >= min(_PREFILL_TOKENS // (longest - start), _PREFILL_POSITIONS // longest):
            yield chunk
            chunk = []
        chunk.append(trial)
    yield chunk


def holds_stems(network: Any) -> bool:
    """Only where it has been measured. PyTorch's fused attention cannot read a cache that lies in two places."""
    return all(sums_rows(weight.device) for weight in network.parameters())


def sample_fast(network: Any, trials: Sequence[Trial], capacity: Capacity, listener: Listener) -> None:
    queue = Queue(trials, capacity, choose_stems(trials, capacity.rows) if holds_stems(network) else {})
    cache, batch = Cache(network, queue.most_positions()), Batch(listener)
    blocks, layers = find_blocks(network), {listener.layer, *steered_layers(trial.intervention for trial in trials)}
    while (admitted := queue.admit(cache.live)) or cache.live:
        cache.lay_out(admitted)
        batch.arrange(cache.rows)
        started = len(batch.rows)
        with hooked(blocks, layers, batch.tap):
            for _ in range(ROOM):
                batch.advance(cache.step())
                live = sum(not row.finish for row in batch.rows)
                if not live or (queue and live <= _REFILL_AT * started):
                    break
                if live <= _SHRINK_AT * len(batch.rows):
                    cache.drop_finished()
                    batch.arrange(cache.rows)
