"""What a study asks of whatever does its jobs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from voiceswitch.core.job import Ability, Deliver, Job
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.models.hub import Source


class Backend(ABC):
    """Jobs in, results out. A study that needs more than `abilities` is refused before it starts."""

    name: str  # for messages
    abilities: frozenset[Ability]

    @property
    def ignored_settings(self) -> Sequence[str]:
        """The sampling settings that it has been found not to follow."""
        return ()

    @abstractmethod
    def dtype(self, asked: str) -> str:
        """The precision that models get here. `asked` may be "auto"."""

    def load(self, source: Source, info: ModelInfo) -> None:  # noqa: B027
        """Get the model ready and say where it runs, so that loading does not count against the speed of `run`."""

    @abstractmethod
    def run(self, source: Source, jobs: Sequence[Job], deliver: Deliver) -> None:
        """Do jobs that are all for the model at `source`, and deliver each result once, as soon as it is ready."""

    @abstractmethod
    def close(self) -> None:
        """Free the model and any workers."""
