"""Several requests at once, without losing an answer that was paid for."""

import queue
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, Generic, Protocol, TypeVar

from voiceswitch.core.errors import VoiceswitchError

Asked = TypeVar("Asked")
Result = TypeVar("Result")

CONCURRENCY = 8
MAX_OUTAGES = 8
INTERRUPT_GRACE_SECONDS = 5.0
_WAIT_SECONDS = 0.5  # short, because Ctrl-C cannot break into a wait on Windows


class Watch(Protocol):
    """Tells a server that is down from one that fails on some requests."""

    outages: int  # failures in a row that were the server's

    def see(self, answers: Sequence[Any], /) -> None: ...

    def raise_if_broken(self) -> None: ...


def ask_each(ask: Callable[[Asked], Result], questions: Sequence[Asked], watch: Watch) -> Iterator[list[Result]]:
    """Give answers as they arrive. After an error nothing more is sent, but what is in flight is still given."""
    waiting = deque(questions)
    flight = InFlight[Result](CONCURRENCY)
    try:
        while waiting or flight.count:
            # Each outage in a row takes one request away, which eases off a server in trouble.
            allowed = max(1, CONCURRENCY - watch.outages)
            while waiting and flight.count < allowed:
                flight.start(partial(ask, waiting.popleft()))
            if answers := flight.receive():
                yield answers
                watch.see(answers)
                try:
                    watch.raise_if_broken()
                except VoiceswitchError as error:
                    flight.error = flight.error or error
            if flight.error:
                waiting.clear()
    except (KeyboardInterrupt, SystemExit):
        deadline = time.monotonic() + INTERRUPT_GRACE_SECONDS
        while flight.count and time.monotonic() < deadline:
            if answers := flight.receive():
                yield answers
        raise
    finally:
        flight.close()
    if flight.error:
        raise flight.error


class InFlight(Generic[Result]):
    """The calls that have started, and whose answers have not been received yet."""

    def __init__(self, threads: int) -> None:
        # This pool's threads are daemons. Python waits for a ThreadPoolExecutor's, so after Ctrl-C the process would
        # stay until every request had timed out.
        self._pool = ThreadPool(threads)
        self._outcomes: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
        self.count = 0
        self.error: BaseException | None = None  # the first that a call raised

    def start(self, call: Callable[[], Result]) -> None:
        self.count += 1
        self._pool.apply_async(call, callback=self._outcomes.put, error_callback=self._outcomes.put)

    def receive(self) -> list[Result]:
        """Wait a moment for an answer, and give all that have arrived."""
        answers = []
        with suppress(queue.Empty):
            outcome = self._outcomes.get(timeout=_WAIT_SECONDS)
            while True:
                self.count -= 1
                if isinstance(outcome, BaseException):
                    self.error = self.error or outcome
                else:
                    answers.append(outcome)
                outcome = self._outcomes.get_nowait()
        return answers

    def close(self) -> None:
        """Let the threads go, without waiting for the calls that are still running."""
        self._pool.terminate()
