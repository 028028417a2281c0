"""Several requests at once, on threads that never hold the process open."""

import queue
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import Generic, TypeVar

Result = TypeVar("Result")

_WAIT_SECONDS = 0.5  # short, because Ctrl-C cannot break into a wait on Windows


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
