"""Doing jobs on this machine, with one model in memory at a time."""

from collections.abc import Sequence

from voiceswitch.core.job import Ability, Deliver, Job
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.stage import announce, stage
from voiceswitch.engine.backends.backend import Backend
from voiceswitch.engine.runner import Runner
from voiceswitch.models.downloading import download_weights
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

    def load(self, source: Source, info: ModelInfo) -> None:
        self.runner(source, info)

    def run(self, source: Source, jobs: Sequence[Job], deliver: Deliver) -> None:
        self.runner(source, jobs[0].model).run(jobs, deliver)

    def runner(self, source: Source, info: ModelInfo) -> Runner:
        if self._runner is None or self._runner.info != info:
            self.close()
            self._runner = load_aloud(source, info.dtype, self.device, self._batch_size, self._trust_remote_code)
        return self._runner

    def close(self) -> None:
        if self._runner:
            self._runner = None
            release_memory()


def load_aloud(source: Source, dtype: str, device: str, rows: int | None, trust_remote_code: bool) -> Runner:
    """Load a model, and say what it got."""
    download_weights(source)
    with stage(f"Loading {source.name}"):
        runner = Runner.load(source, dtype, device, rows=rows, trust_remote_code=trust_remote_code)
    announce(f"Loaded {source.name}: {placement(runner, device)}.")
    return runner


def placement(runner: Runner, device: str) -> str:
    path = "stock path" if runner.objection else "fast path"
    return f"{device}, {runner.info.dtype}, {path}{' with CUDA graphs' if runner.graphs else ''}"
