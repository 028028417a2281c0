"""Asking about several items at once, without losing an answer that was paid for."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Item, Verdict
from voiceswitch.judges.failures import FailureWatch
from voiceswitch.providers.in_flight import InFlight

CONCURRENCY = 8
INTERRUPT_GRACE_SECONDS = 5.0


def ask_directly(ask: Callable[[Item], Verdict], items: Sequence[Item], watch: FailureWatch) -> Iterator[list[Verdict]]:
    """Give verdicts as they arrive. After an error nothing more is sent, but what is in flight is still given."""
    waiting = deque(items)
    flight = InFlight[Verdict](CONCURRENCY)
    try:
        while waiting or flight.count:
            # Each outage in a row takes one request away, which eases off a server in trouble.
            allowed = max(1, CONCURRENCY - watch.outages)
            while waiting and flight.count < allowed:
                flight.start(partial(ask, waiting.popleft()))
            if verdicts := flight.receive():
                yield verdicts
                watch.see(verdicts)
                try:
                    watch.raise_if_broken()
                except VoiceswitchError as error:
                    flight.error = flight.error or error
            if flight.error:
                waiting.clear()
    except (KeyboardInterrupt, SystemExit):
        yield from _last_verdicts(flight)
        raise
    finally:
        flight.close()
    if flight.error:
        raise flight.error


def _last_verdicts(flight: InFlight[Verdict]) -> Iterator[list[Verdict]]:
    """Give the verdicts that arrive in the few seconds after Ctrl-C or SIGTERM."""
    deadline = time.monotonic() + INTERRUPT_GRACE_SECONDS
    while flight.count and time.monotonic() < deadline:
        if verdicts := flight.receive():
            yield verdicts
