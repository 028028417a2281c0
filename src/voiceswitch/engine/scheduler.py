"""Which rows run, and how they are grouped. Counts and queues only: no tensors."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from voiceswitch.direction import steer_key
from voiceswitch.job import Trial

ROOM = 32  # positions that a group's cache has to spare when it is laid out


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


def prefix_key(trial: Trial) -> tuple[tuple[int, ...], str]:
    """Trials with the same key have the same cache for all but the last prompt token."""
    touches_prompt = trial.steer is not None and trial.steer.positions == "all"
    return trial.prompt.ids[:-1], (steer_key(trial.steer) or "") if touches_prompt else ""


class Capacity(NamedTuple):
    rows: int
    positions: int  # of cache, over all rows

    def halved(self) -> "Capacity":
        return Capacity(max(1, self.rows // 2), self.positions // 2)


def reserved(trial: Trial) -> int:
    """The most cache that a trial can come to need."""
    return len(trial.prompt.ids) + trial.sampling.max_tokens + ROOM


class Queue:
    """Trials that wait, with those that share a prefill next to each other."""

    def __init__(self, trials: Iterable[Trial], capacity: Capacity) -> None:
        self._waiting = deque(sorted(trials, key=prefix_key))
        self._capacity = capacity

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def admit(self, live: Sequence[Row]) -> list[Row]:
        """As many as fit beside the live rows; one at least, if none is live."""
        admitted: list[Row] = []
        positions = self._capacity.positions - sum(reserved(row.trial) for row in live)
        while self._waiting and len(live) + len(admitted) < self._capacity.rows:
            positions -= reserved(self._waiting[0])
            if positions < 0 and (live or admitted):
                break
            admitted.append(Row(self._waiting.popleft()))
        return admitted


def group_by_length(rows: Iterable[Row], group_cost: int) -> list[list[Row]]:
    """Groups of rows of similar length, so that attention reads little padding.

    `group_cost` is what one more group costs, in positions of padding.
    """
    ordered = sorted(rows, key=lambda row: -row.position)
    groups: list[list[Row]] = []
    padding = 0
    for row in ordered:
        padding += groups[-1][0].position - row.position if groups else 0
        if not groups or padding > group_cost:
            groups.append([])
            padding = 0
        groups[-1].append(row)
    return groups


def fill_holes(rows: Sequence[Row]) -> list[int]:
    """The unfinished rows' old places, in a new order that is dense and moves as few as possible."""
    staying = [place for place, row in enumerate(rows) if not row.finish]
    movers = iter(place for place in staying if place >= len(staying))
    return [next(movers) if rows[place].finish else place for place in range(len(staying))]
