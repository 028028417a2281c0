"""What the fast path asks of a cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from voiceswitch.core.job import Trial
from voiceswitch.engine.scheduler import Capacity, Row


class Cache(ABC):
    """The keys and values of the rows that are running, and the passes that extend them."""

    @abstractmethod
    def __init__(self, network: Any, trials: Sequence[Trial], capacity: Capacity) -> None:
        """An empty cache for these trials, which will be admitted a few at a time within `capacity`."""

    @staticmethod
    def split(trials: Sequence[Trial]) -> list[Sequence[Trial]]:
        """Divide trials into groups that should each have a cache of their own, one after the other."""
        return [trials]

    @property
    @abstractmethod
    def rows(self) -> list[Row]:
        """In the order of `decode`. Those that have finished ride along until they are dropped."""

    @property
    def live(self) -> list[Row]:
        return [row for row in self.rows if not row.finish]

    @abstractmethod
    def positions_for(self, trials: Sequence[Trial]) -> int:
        """The most positions that these trials can come to take here, if they run together."""

    @abstractmethod
    def admit(self, new: list[Row]) -> None:
        """Drop the finished rows, prefill the new ones, and make room for `ROOM` more steps."""

    @abstractmethod
    def decode(self) -> Tensor:
        """Feed each row its last token, and give the logits of the next as (rows, vocabulary).

        The next call may overwrite them. Hooks may see rows of no meaning after the real ones.
        """

    @abstractmethod
    def drop_finished(self) -> None:
        """Let the finished rows go. The others may change place."""
