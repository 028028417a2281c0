"""Doing jobs on Ray workers. Workers keep a model loaded and return results; only the driver stores them."""

import math
import os
import socket
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from voiceswitch import __version__
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, import_extra
from voiceswitch.core.job import Deliver, Done, Job, Trial
from voiceswitch.engine.backends.local import LocalBackend
from voiceswitch.engine.memory import most_rows
from voiceswitch.engine.prefixes import prefix_of
from voiceswitch.models.hardware import SPREAD
from voiceswitch.models.hub import Source

_DEVICES = ("auto", "cpu", "cuda", "mps", SPREAD)
_CORES_A_WORKER = 8  # without GPUs; each worker holds its own copy of the weights
_BATCHES_A_CHUNK = 2  # more would keep a batch fuller, and lose more when a worker dies
_ATTEMPTS = 3  # for a chunk, and for a worker's start
_START_SECONDS = 600
_CONNECT_SECONDS = 10


class Share(NamedTuple):
    """What one worker gets of its machine."""

    cpus: int
    gpus: int


def shares(machines: Sequence[Mapping[str, float]], device: str) -> list[Share]:
    """A worker for each GPU, or for each machine's GPUs together, or else for every few cores."""
    sizes = [Share(int(machine.get("CPU", 0)), int(machine.get("GPU", 0))) for machine in machines]
    with_gpus = [size for size in sizes if size.gpus and device not in ("cpu", "mps")]
    if device in ("cuda", SPREAD) and not with_gpus:
        raise VoiceswitchError(f"--device {device} needs GPUs, and Ray sees none. Check `ray status`, or leave it out.")
    if device == SPREAD:
        return with_gpus
    if with_gpus:
        return [Share(cpus // gpus, 1) for cpus, gpus in with_gpus for _ in range(gpus)]
    counts = [(cpus, 1 if device == "mps" else max(1, cpus // _CORES_A_WORKER)) for cpus, _ in sizes if cpus]
    if not counts:
        raise VoiceswitchError("The Ray cluster offers no cores. Check with `ray status` that its workers have joined.")
    return [Share(cpus // count, 0) for cpus, count in counts for _ in range(count)]


def chunks(jobs: Sequence[Job], workers: int, rows: int) -> list[list[Job]]:
    """The widest parts that keep every worker busy. Only a prompt with more jobs than a part holds is split."""
    rounds = max(1, len(jobs) // (workers * rows * _BATCHES_A_CHUNK))
    size = math.ceil(len(jobs) / (workers * rounds))
    by_prompt: dict[Any, list[Job]] = {}
    for job in jobs:
        by_prompt.setdefault(prefix_of(job) if isinstance(job, Trial) else job.prompt, []).append(job)
    parts: list[list[Job]] = []
    for together in by_prompt.values():
        for start in range(0, len(together), size):
            if not parts or len(parts[-1]) >= size:
                parts.append([])
            parts[-1] += together[start : start + size]
    return parts


class Worker:
    """Lives in a Ray actor. A call has no effect but its answer, so it is safe to make again."""

    def start(self, device: str, batch_size: int | None, trust_remote_code: bool, version: str) -> None:
        if version != __version__:
            raise VoiceswitchError(f"A Ray worker has voiceswitch {__version__}. Install {version} on every machine.")
        self._executor = LocalBackend(device, batch_size, trust_remote_code)

    def dtype(self, asked: str) -> str:
        return self._executor.dtype(asked)

    def run(self, source: Source, jobs: list[Job]) -> tuple[Done, int, list[str]]:
        """The results, how many tokens were sampled, and the warnings that the user should see."""
        results: Done = []
        sampled = 0

        def collect(done: Done, tokens: int) -> None:
            nonlocal sampled
            results.extend(done)
            sampled += tokens

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", VoiceswitchWarning)
            self._executor.run(source, jobs, collect)
        return results, sampled, [str(each.message) for each in caught if each.category is VoiceswitchWarning]


class _Hand(NamedTuple):
    """The driver's hold on a worker."""

    actor: Any
    share: Share


class _Lost(Exception):
    """A worker died, or its answer did."""


class ClusterBackend(LocalBackend):
    name = "Ray"

    def __init__(
        self, ray_address: str, device: str = "auto", batch_size: int | None = None, trust_remote_code: bool = False
    ) -> None:
        super().__init__("cpu", batch_size, trust_remote_code)  # the driver computes nothing, and may have no GPU
        if device not in _DEVICES:
            raise VoiceswitchError(
                f"Ray gives each worker its device, so '{device}' cannot be used with --ray. Choose from "
                f"{', '.join(_DEVICES)}; CUDA_VISIBLE_DEVICES selects among a machine's GPUs."
            )
        self._ray: Any = import_extra("ray", "Spreading a study with --ray")
        self._hands: list[_Hand] = []
        self._idle: list[_Hand] = []
        self._starting: dict[Any, tuple[_Hand, int]] = {}  # by the call that ends its start, with the attempt
        with ExitStack() as session:
            if not self._ray.is_initialized():  # a caller's own session is used as it is, and left running
                session.enter_context(_connected(self._ray, ray_address))
            wanted = shares([node["Resources"] for node in self._ray.nodes() if node["Alive"]], device)
            self.device = device if wanted[0].gpus or device == "mps" else "cpu"
            for share in wanted:
                self._hire(share)
            self._session = session.pop_all()

    def dtype(self, asked: str) -> str:
        return next(self._answers("dtype", [(asked,)]))

    def run(self, source: Source, jobs: Sequence[Job], deliver: Deliver) -> None:
        rows = self._batch_size or most_rows(self.device)
        calls = [(source, chunk) for chunk in chunks(jobs, len(self._hands), rows)]
        for done, tokens, notes in self._answers("run", calls):
            deliver(done, tokens)
            for note in notes:
                warnings.warn(note, VoiceswitchWarning, stacklevel=2)

    def close(self) -> None:
        with self._session:
            while self._hands:
                self._ray.kill(self._hands.pop().actor)

    def _answers(self, method: str, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """One answer to each call, from whichever worker is free. Ray retries nothing, so none can come twice."""
        waiting = deque((arguments, 1) for arguments in calls)
        busy: dict[Any, tuple[_Hand, tuple[Any, ...], int]] = {}
        try:
            while waiting or busy:
                while waiting and self._idle:
                    hand, (arguments, attempt) = self._idle.pop(), waiting.popleft()
                    busy[getattr(hand.actor, method).remote(*arguments)] = hand, arguments, attempt
                ready, _ = self._ray.wait([*self._starting, *busy], timeout=None if busy else _START_SECONDS)
                if not ready:
                    raise VoiceswitchError("No Ray worker could start. See with `ray status` what holds the cluster.")
                if ready[0] in self._starting:
                    self._welcome(ready[0])
                    continue
                hand, arguments, attempt = busy[ready[0]]
                try:
                    answer = self._get(ready[0])
                except _Lost as loss:
                    del busy[ready[0]]
                    self._replace(hand)
                    if attempt == _ATTEMPTS:
                        raise VoiceswitchError(
                            f"Ray workers died {_ATTEMPTS} times on the same jobs ({loss}). If memory ran out, lower "
                            "--batch-size. What was finished is stored, and the same command goes on from there."
                        ) from loss
                    waiting.appendleft((arguments, attempt + 1))
                else:
                    self._idle.append(busy.pop(ready[0])[0])
                    yield answer
        finally:
            self._idle += [hand for hand, _, _ in busy.values()]

    def _hire(self, share: Share, attempt: int = 1) -> None:
        """A worker gets no work until it has started, so one whose machine is gone holds nothing up."""
        hand = _Hand(self._ray.remote(num_cpus=share.cpus, num_gpus=share.gpus)(Worker).remote(), share)
        self._hands.append(hand)
        call = hand.actor.start.remote(self.device, self._batch_size, self._trust_remote_code, __version__)
        self._starting[call] = hand, attempt

    def _welcome(self, call: Any) -> None:
        hand, attempt = self._starting.pop(call)
        try:
            self._get(call)
        except _Lost as loss:
            if attempt == _ATTEMPTS:
                raise VoiceswitchError(
                    f"A Ray worker fails to start ({loss}). Check that every machine has the same Python environment."
                ) from loss
            self._replace(hand, attempt + 1)
        else:
            self._idle.append(hand)

    def _replace(self, hand: _Hand, attempt: int = 1) -> None:
        self._ray.kill(hand.actor)  # it may only have been out of reach
        self._hands = [other for other in self._hands if other is not hand]
        self._hire(hand.share, attempt)

    def _get(self, call: Any) -> Any:
        try:
            return self._ray.get(call)
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, VoiceswitchError):
                raise error.cause from None
            raise
        except self._ray.exceptions.RayError as error:
            raise _Lost(type(error).__name__) from error


@contextmanager
def _connected(ray: Any, address: str) -> Iterator[None]:
    with ExitStack() as session:
        options: dict[str, Any] = {"address": address}
        if address == "auto":
            session.enter_context(on_loopback())
            # Counts that are given are not looked up, and Ray asks a cloud's metadata service about TPUs.
            options = {"address": "local", "num_gpus": torch.cuda.device_count(), "resources": {"TPU": 0}}
            options["include_dashboard"] = False
        else:
            _require_listening(address)
        session.callback(ray.shutdown)
        try:
            ray.init(**options, logging_level="error", log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise VoiceswitchError(f"Cannot use Ray at '{address}': {error}") from error
        yield


@contextmanager
def on_loopback() -> Iterator[None]:
    """A Ray that is started in here has the loopback address, and contacts no other. `ray.init` has no such option."""
    with (
        # Single-machine mode, for Ray's processes and for this one. Otherwise Ray replaces a loopback address.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and reporting off, Ray's API server asks metadata services for the cloud's name.
        patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
    ):
        yield


def _require_listening(address: str) -> None:
    """Ray itself would try for minutes."""
    advice = "Give auto for this machine, or the HOST:PORT that `ray start --head` printed."
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise VoiceswitchError(f"'{address}' is not an address for --ray. {advice}") from None
    except OSError as error:
        raise VoiceswitchError(f"No Ray cluster answers at {address}. {advice}") from error
