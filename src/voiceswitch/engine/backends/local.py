"""Doing jobs on this machine, with one model in memory at a time."""

from collections.abc import Sequence

from voiceswitch.core.job import Ability, Deliver, Job
from voiceswitch.engine.backends.backend import Backend
from voiceswitch.engine.runner import Runner
from voiceswitch.models.hardware import choose_device, choose_dtype, release_memory
from voiceswitch.models.hub import Source


class LocalBackend(Backend):
    name = "this machine"
    abilities = frozenset(Ability)

    def __init__(self, device: str = "auto", batch_size: int | None = None, trust_remote_code: bool = False) -> None:
        self.device = choose_device(device)
        self._batch_size = batch_size
        self._trust_remote_code = trust_remote_code
        self._runner: Runner | None = None

    def dtype(self, asked: str) -> str:
        return choose_dtype(asked, self.device)

    def run(self, source: Source, jobs: Sequence[Job], deliver: Deliver) -> None:
        wanted = jobs[0].model
        if self._runner is None or self._runner.info != wanted:
            self.close()
            self._runner = Runner.load(
                source, wanted.dtype, self.device, rows=self._batch_size, trust_remote_code=self._trust_remote_code
            )
        self._runner.run(jobs, deliver)

    def close(self) -> None:
        self._runner = None
        release_memory()
