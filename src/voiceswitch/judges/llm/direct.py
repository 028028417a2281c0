"""Asking about several items at once, without losing an answer that was paid for."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Item, Verdict
from voiceswitch.judges.failures import FailureWatch

CONCURRENCY = 8
INTERRUPT_GRACE_SECONDS = 5.0


def ask_directly(ask: Callable[[Item], Verdict], items: Sequence[Item], watch: FailureWatch) -> Iterator[list[Verdict]]:
    """Give verdicts as they arrive. After an error nothing more is sent, but what is in flight is still given."""
    waiting = deque(items)
    flight = _InFlight(ask)
    try:
        while (waiting and not flight.error) or flight.count:
            # Each outage in a row takes one request away, which eases off a server in trouble.
            while waiting and not flight.error and flight.count < max(1, CONCURRENCY - watch.outages):
                flight.send(waiting.popleft())
            if verdicts := flight.receive():
                yield verdicts
                watch.see(verdicts)
                try:
                    watch.raise_if_broken()
                except VoiceswitchError as error:
                    flight.error = flight.error or error
    except KeyboardInterrupt:
        deadline = time.monotonic() + INTERRUPT_GRACE_SECONDS
        while flight.count and time.monotonic() < deadline:
            if verdicts := flight.receive():
                yield verdicts
        raise
    if flight.error:
        raise flight.error


class _InFlight:
    """Requests on daemon threads: an executor's threads would hold the process open until each had timed out."""

    def __init__(self, ask: Callable[[Item], Verdict]) -> None:
        self._ask = ask
        self._outcomes: queue.SimpleQueue[Verdict | Exception] = queue.SimpleQueue()
        self.count = 0
        self.error: Exception | None = None

    def send(self, item: Item) -> None:
        self.count += 1
        threading.Thread(target=self._work, args=(item,), daemon=True).start()

    def receive(self) -> list[Verdict]:
        """All that has arrived. The wait is short because Ctrl-C cannot break into it on Windows."""
        verdicts = []
        with suppress(queue.Empty):
            outcome = self._outcomes.get(timeout=0.5)
            while True:
                self.count -= 1
                if isinstance(outcome, Verdict):
                    verdicts.append(outcome)
                else:
                    self.error = self.error or outcome
                outcome = self._outcomes.get_nowait()
        return verdicts

    def _work(self, item: Item) -> None:
        try:
            self._outcomes.put(self._ask(item))
        except Exception as error:
            self._outcomes.put(error)
