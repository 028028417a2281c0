"""Which rows run, and in what order. Counts and queues only: no tensors."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from voiceswitch.core.job import Trial
from voiceswitch.engine.prefixes import prefix_of

ROOM = 32  # steps that a cache must be able to take after each admission


@dataclass(eq=False)
class Row:
    """A trial on its way."""

    trial: Trial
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
        if self._has_stop_text(decode):
            self.finish = "stop"
        elif len(self.tokens) == self.trial.sampling.max_tokens:
            self.finish = "length"
        elif token in self.trial.prompt.stop_ids:
            self.finish = "stop"
        else:
            self.tokens.append(token)

    def _has_stop_text(self, decode: Callable[[Sequence[int]], str]) -> bool:
        stop_texts = self.trial.prompt.stop_texts
        if not stop_texts:
            return False
        most_tokens = max(len(text.encode()) for text in stop_texts)  # a token holds a byte at least
        recent = decode(self.tokens[-most_tokens - 1 :])
        return any(text in recent for text in stop_texts)


class Capacity(NamedTuple):
    rows: int
    positions: int  # of cache, over all rows
    spare_rows: int = 0  # allowed on top where that empties the queue, so that no few are left to run alone

    @property
    def most_rows(self) -> int:
        return self.rows + self.spare_rows

    def halved(self) -> "Capacity":
        return Capacity(max(1, self.rows // 2), self.positions // 2)


def full_length(trial: Trial) -> int:
    """The positions that a trial fills if its response runs to the limit."""
    return len(trial.prompt.ids) + trial.sampling.max_tokens


class Queue:
    """Trials that wait, with those that share a prefill next to each other.

    `positions_for` says how much cache some trials can come to need when they run together.
    """

    def __init__(
        self, trials: Iterable[Trial], capacity: Capacity, positions_for: Callable[[Sequence[Trial]], int]
    ) -> None:
        self._waiting = sorted(trials, key=prefix_of)
        self._capacity = capacity
        self._positions_for = positions_for

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def admit(self, live: Sequence[Row]) -> list[Row]:
        """Start as many trials as fit beside the live rows; one at least, if none is live."""
        rows = self._capacity.rows
        if len(live) + len(self._waiting) <= self._capacity.most_rows:
            rows = self._capacity.most_rows
        running = [row.trial for row in live]

        def positions_with(count: int) -> int:
            return self._positions_for(running + self._waiting[:count])

        most = min(rows - len(live), len(self._waiting))
        count = bisect_right(range(1, most + 1), self._capacity.positions, key=positions_with)
        if not live:
            count = max(count, 1)
        admitted = [Row(trial) for trial in self._waiting[:count]]
        del self._waiting[:count]
        return admitted


def fill_holes(rows: Sequence[Row]) -> list[int]:
    """The unfinished rows' old places, in a new order that is dense and moves as few as possible."""
    staying = [place for place, row in enumerate(rows) if not row.finish]
    beyond_the_end = (place for place in staying if place >= len(staying))
    order = []
    for place in range(len(staying)):
        if rows[place].finish:
            order.append(next(beyond_the_end))
        else:
            order.append(place)
    return order
