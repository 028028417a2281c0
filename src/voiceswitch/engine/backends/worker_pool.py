"""Ray actors that answer calls, where a call whose worker dies goes to any other.

Ray's own retries (`max_restarts`, `max_task_retries`) tie a call to its actor. If that actor's machine is gone and
there is no room to restart it, the call waits for ever while the other workers stand idle.
"""

from collections import deque
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from voiceswitch.core.errors import VoiceswitchError

_ATTEMPTS = 3  # for a call, and for a worker's start
_START_SECONDS = 600


class Share(NamedTuple):
    """What one worker gets of its machine."""

    cpus: int
    gpus: int


class _Worker(NamedTuple):
    actor: Any
    share: Share
    attempt: int  # at starting a worker on this share


class _Call(NamedTuple):
    arguments: tuple[Any, ...]
    attempt: int = 1


class _Lost(Exception):
    """A worker died, or its answer did."""


class WorkerPool:
    """An actor of class `kind` on each share. It gets no call until its `start` method has run with `settings`."""

    def __init__(self, ray: Any, kind: type, shares: Sequence[Share], settings: tuple[Any, ...]) -> None:
        self._ray = ray
        self._kind = kind
        self._settings = settings
        self._idle: list[_Worker] = []
        # Each of these two is keyed by the answer that is awaited.
        self._starting: dict[Any, _Worker] = {}
        self._busy: dict[Any, tuple[_Worker, _Call]] = {}
        for share in shares:
            self._start(share)

    def answers(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> Generator[Any, None, None]:
        """One answer to each call, as they become ready. Ray retries nothing, so none can come twice."""
        waiting = deque(map(_Call, arguments))
        try:
            while waiting or self._busy:
                while waiting and self._idle:
                    self._hand_out(method, waiting.popleft())
                ready = self._wait()
                if ready in self._starting:
                    self._welcome(ready)
                    continue
                try:
                    answer = self._get(ready)
                except _Lost as loss:
                    worker, call = self._busy.pop(ready)
                    self._replace(worker)
                    waiting.appendleft(_again(call, loss))
                else:
                    worker, _ = self._busy.pop(ready)
                    self._idle.append(worker)
                    yield answer
        finally:  # after an error, the answers that are under way are left unread
            self._idle += [worker for worker, _ in self._busy.values()]
            self._busy.clear()

    def close(self) -> None:
        busy = [worker for worker, _ in self._busy.values()]
        for worker in [*self._starting.values(), *self._idle, *busy]:
            self._ray.kill(worker.actor)
        self._starting, self._idle, self._busy = {}, [], {}

    def _hand_out(self, method: str, call: _Call) -> None:
        worker = self._idle[-1]
        awaited = getattr(worker.actor, method).remote(*call.arguments)
        self._busy[awaited] = self._idle.pop(), call

    def _wait(self) -> Any:
        """The next answer that is ready. Work may take any time, but a wait for workers alone has a limit."""
        timeout = None if self._busy else _START_SECONDS
        ready, _ = self._ray.wait([*self._starting, *self._busy], timeout=timeout)
        if not ready:
            raise VoiceswitchError("No Ray worker could start. See with `ray status` what holds the cluster.")
        return ready[0]

    def _start(self, share: Share, attempt: int = 1) -> None:
        actor = self._ray.remote(num_cpus=share.cpus, num_gpus=share.gpus)(self._kind).remote()
        self._starting[actor.start.remote(*self._settings)] = _Worker(actor, share, attempt)

    def _welcome(self, started: Any) -> None:
        """Put a worker to use whose start has ended, or try again if it died."""
        worker = self._starting[started]
        try:
            self._get(started)
        except _Lost as loss:
            if worker.attempt == _ATTEMPTS:
                raise VoiceswitchError(
                    f"A Ray worker fails to start ({loss}). Check that every machine has the same Python environment."
                ) from loss
            del self._starting[started]
            self._replace(worker, worker.attempt + 1)
        else:
            self._idle.append(self._starting.pop(started))

    def _replace(self, worker: _Worker, attempt: int = 1) -> None:
        self._ray.kill(worker.actor)  # it may only have been out of reach
        self._start(worker.share, attempt)

    def _get(self, ready: Any) -> Any:
        try:
            return self._ray.get(ready)
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, VoiceswitchError):
                raise error.cause from None
            raise
        except self._ray.exceptions.RayError as error:
            raise _Lost(type(error).__name__) from error


def _again(call: _Call, loss: _Lost) -> _Call:
    """The next attempt at a call that was lost, if it has one left."""
    if call.attempt == _ATTEMPTS:
        raise VoiceswitchError(
            f"Ray workers died {_ATTEMPTS} times on the same jobs ({loss}). If memory ran out, lower "
            "--batch-size. What was finished is stored, and the same command goes on from there."
        ) from loss
    return _Call(call.arguments, call.attempt + 1)
