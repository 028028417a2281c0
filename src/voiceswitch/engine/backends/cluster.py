"""Doing jobs on Ray workers. Workers keep a model loaded and return results; only the driver stores them."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from voiceswitch import __version__
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, import_extra
from voiceswitch.core.job import Deliver, Done, Job, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.stage import announce, stage
from voiceswitch.engine.backends.backend import Backend
from voiceswitch.engine.backends.local import LocalBackend, placement
from voiceswitch.engine.backends.ray_session import connected
from voiceswitch.engine.backends.worker_pool import Share, WorkerPool
from voiceswitch.engine.prefixes import prefix_of
from voiceswitch.models.hardware import SPREAD, work_sizes
from voiceswitch.models.hub import Source

_DEVICES = ("auto", "cpu", "cuda", "mps", SPREAD)
_CORES_A_WORKER = 8  # without GPUs; each worker holds its own copy of the weights
_BATCHES_A_CHUNK = 2  # more would keep a batch fuller, and lose more when a worker dies


class ClusterBackend(Backend):
    """The driver computes nothing, and may have no GPU."""

    name = "Ray"
    abilities = LocalBackend.abilities  # each worker is one

    def __init__(
        self, ray_address: str, device: str = "auto", batch_size: int | None = None, trust_remote_code: bool = False
    ) -> None:
        if device not in _DEVICES:
            raise VoiceswitchError(
                f"Ray gives each worker its device, so '{device}' cannot be used with --ray. Choose from "
                f"{', '.join(_DEVICES)}; CUDA_VISIBLE_DEVICES selects among a machine's GPUs."
            )
        ray: Any = import_extra("ray", "Spreading a study with --ray")
        with ExitStack() as session:
            if not ray.is_initialized():  # a caller's own session is used as it is, and left running
                session.enter_context(connected(ray, ray_address))
            machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            wanted = shares(machines, device)
            self.device = device if wanted[0].gpus or device == "mps" else "cpu"
            self._workers = len(wanted)
            self._loaded: ModelInfo | None = None
            self._batch_rows = batch_size or work_sizes(self.device).rows
            self._pool = WorkerPool(ray, Worker, wanted, (self.device, batch_size, trust_remote_code, __version__))
            session.callback(self._pool.close)
            self._session = session.pop_all()

    def dtype(self, asked: str) -> str:
        (answer,) = self._pool.answers("dtype", [(asked,)])
        return answer

    def load(self, source: Source, info: ModelInfo) -> None:
        """A worker that misses this, by starting late or anew, loads the model with its first chunk."""
        if info == self._loaded:
            return
        workers = "1 Ray worker" if self._workers == 1 else f"{self._workers} Ray workers"
        with stage(f"Loading {source.name} on {workers}"):
            answers = list(self._pool.answers("load", [(source, info)] * self._workers))
        for _, messages in answers:
            _warn_again(messages)
        placements = sorted({where for where, _ in answers})
        announce(f"Loaded {source.name}: {'; '.join(placements)}.")
        self._loaded = info

    def run(self, source: Source, jobs: Sequence[Job], deliver: Deliver) -> None:
        calls = [(source, chunk) for chunk in chunks(jobs, self._workers, self._batch_rows)]
        with closing(self._pool.answers("run", calls)) as answers:
            for answer in answers:
                deliver(answer.done, answer.tokens)
                _warn_again(answer.warnings)

    def close(self) -> None:
        self._session.close()


class Answer(NamedTuple):
    """What a worker sends back for a chunk."""

    done: Done
    tokens: int  # that were sampled
    warnings: list[str]  # that the user should see


class Worker:
    """Lives in a Ray actor. A call has no effect but its answer, so it is safe to make again."""

    def start(self, device: str, batch_size: int | None, trust_remote_code: bool, version: str) -> None:
        if version != __version__:
            raise VoiceswitchError(f"A Ray worker has voiceswitch {__version__}. Install {version} on every machine.")
        self._backend = LocalBackend(device, batch_size, trust_remote_code)

    def dtype(self, asked: str) -> str:
        return self._backend.dtype(asked)

    def load(self, source: Source, info: ModelInfo) -> tuple[str, list[str]]:
        """Give where the model runs, and the warnings that the user should see."""
        with _our_warnings() as messages:
            runner = self._backend.runner(source, info)
        return placement(runner, self._backend.device), messages

    def run(self, source: Source, jobs: list[Job]) -> Answer:
        results: Done = []
        sampled = 0

        def collect(done: Done, tokens: int) -> None:
            nonlocal sampled
            results.extend(done)
            sampled += tokens

        with _our_warnings() as messages:
            self._backend.run(source, jobs, collect)
        return Answer(results, sampled, messages)


@contextmanager
def _our_warnings() -> Iterator[list[str]]:
    """Give a list that holds their messages once the block has ended."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", VoiceswitchWarning)
        yield messages
    messages += [str(each.message) for each in caught if each.category is VoiceswitchWarning]


def _warn_again(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, VoiceswitchWarning, stacklevel=3)


def shares(machines: Sequence[Mapping[str, float]], device: str) -> list[Share]:
    """A worker for each GPU, or for each machine's GPUs together, or else for every few cores."""
    sizes = [Share(int(machine.get("CPU", 0)), int(machine.get("GPU", 0))) for machine in machines]
    with_gpus = [size for size in sizes if size.gpus]
    if device in ("cuda", SPREAD) and not with_gpus:
        raise VoiceswitchError(f"--device {device} needs GPUs, and Ray sees none. Check `ray status`, or leave it out.")
    if device == SPREAD:
        return with_gpus

    workers = []
    if with_gpus and device in ("auto", "cuda"):
        for cpus, gpus in with_gpus:
            workers += [Share(cpus // gpus, 1)] * gpus
        return workers
    for cpus, _ in sizes:
        if cpus:
            count = 1 if device == "mps" else max(1, cpus // _CORES_A_WORKER)
            workers += [Share(cpus // count, 0)] * count
    if not workers:
        raise VoiceswitchError("The Ray cluster offers no cores. Check with `ray status` that its workers have joined.")
    return workers


def chunks(jobs: Sequence[Job], workers: int, rows: int) -> list[list[Job]]:
    """The widest parts that keep every worker busy. Only a prompt with more jobs than a part holds is split."""
    rounds = max(1, len(jobs) // (workers * rows * _BATCHES_A_CHUNK))
    size = math.ceil(len(jobs) / (workers * rounds))
    by_prompt: dict[Any, list[Job]] = {}
    for job in jobs:
        prompt = prefix_of(job) if isinstance(job, Trial) else job.prompt
        by_prompt.setdefault(prompt, []).append(job)
    parts: list[list[Job]] = []
    for together in by_prompt.values():
        for start in range(0, len(together), size):
            if not parts or len(parts[-1]) >= size:
                parts.append([])
            parts[-1] += together[start : start + size]
    return parts
