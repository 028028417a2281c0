"""Which rows run, and how they are grouped. Counts and queues only: no tensors."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from voiceswitch.core.job import Trial
from voiceswitch.engine.prefixes import NO_STEM, Prefix, prefix_of

ROOM = 32  # positions that a group's cache has to spare when it is laid out


@dataclass(eq=False)
class Row:
    """A trial on its way."""

    trial: Trial
    stem: Prefix = NO_STEM
    tokens: list[int] = field(default_factory=list)
    finish: Literal["stop", "length"] | None = None
    activation: np.ndarray | None = None  # set when it has finished

    @property
    def position(self) -> int:
        """Of the token that is fed next: the last prompt token first, then each sampled one."""
        return len(self.trial.prompt.ids) - 1 + len(self.tokens)

    @property
    def last_token(self) -> int:
        return (self.tokens or self.trial.prompt.ids)[-1]

    def take(self, token: int, decode: Callable[[Sequence[int]], str]) -> None:
        """Add a sampled token, or finish. A row ends a step after its last token, which has then been read too."""
        prompt = self.trial.prompt
        if prompt.stop_texts:
            recent = decode(self.tokens[-max(len(text.encode()) for text in prompt.stop_texts) - 1 :])
            if any(text in recent for text in prompt.stop_texts):
                self.finish = "stop"
                return
        if len(self.tokens) == self.trial.sampling.max_tokens:
            self.finish = "length"
        elif token in prompt.stop_ids:
            self.finish = "stop"
        else:
            self.tokens.append(token)


class Capacity(NamedTuple):
    rows: int
    positions: int  # of cache, over all rows
    spare_rows: int = 0  # allowed on top where that empties the queue, so that no few are left to run alone

    def halved(self) -> "Capacity":
        return Capacity(max(1, self.rows // 2), self.positions // 2)


def reserved(row: Row) -> int:
    """The most cache that a row can come to need, beside its stem."""
    return len(row.trial.prompt.ids) - len(row.stem.ids) + row.trial.sampling.max_tokens + ROOM


class Queue:
    """Trials that wait, with those that share a prefill next to each other."""

    def __init__(self, trials: Iterable[Trial], capacity: Capacity, stems: Mapping[Prefix, Prefix]) -> None:
        rows = [Row(trial, stems.get(prefix_of(trial), NO_STEM)) for trial in trials]
        self._waiting = deque(sorted(rows, key=lambda row: (row.stem, prefix_of(row.trial))))
        self._capacity = capacity

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def most_positions(self) -> int:
        """That the rows of one batch can need, beside their stems."""
        rows, positions, spare = self._capacity
        return min(positions, sum(sorted(map(reserved, self._waiting))[-rows - spare :]))

    def admit(self, live: Sequence[Row]) -> list[Row]:
        """As many as fit beside the live rows; one at least, if none is live."""
        admitted: list[Row] = []
        rows, positions, spare = self._capacity
        rows += spare if len(live) + len(self._waiting) <= rows + spare else 0
        stems = {row.stem for row in live}
        positions -= sum(map(reserved, live)) + sum(len(stem.ids) for stem in stems)
        while self._waiting and len(live) + len(admitted) < rows:
            row = self._waiting[0]
            positions -= reserved(row) + (0 if row.stem in stems else len(row.stem.ids))
            if positions < 0 and (live or admitted):
                break
            admitted.append(self._waiting.popleft())
            stems.add(row.stem)
        return admitted


def group_by_length(rows: Iterable[Row], group_cost: int) -> list[list[Row]]:
    """Groups of rows of similar length, so that attention reads little padding, and each with one stem.

    `group_cost` is what one more group costs, in positions of padding.
    """
    ordered = sorted(rows, key=lambda row: (row.stem, -row.position))
    groups: list[list[Row]] = []
    padding = 0
    for row in ordered:
        padding += groups[-1][0].position - row.position if groups else 0
        if not groups or padding > group_cost or row.stem != groups[-1][0].stem:
            groups.append([])
            padding = 0
        groups[-1].append(row)
    return groups


def fill_holes(rows: Sequence[Row]) -> list[int]:
    """The unfinished rows' old places, in a new order that is dense and moves as few as possible."""
    staying = [place for place, row in enumerate(rows) if not row.finish]
    movers = iter(place for place in staying if place >= len(staying))
    return [next(movers) if rows[place].finish else place for place in range(len(staying))]
