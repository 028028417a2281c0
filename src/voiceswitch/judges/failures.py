"""Telling a judge that is broken from one that fails on some texts."""

from collections.abc import Iterable, MutableMapping

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Judge, Verdict
from voiceswitch.providers.exchange import NO_ANSWER
from voiceswitch.providers.in_flight import MAX_OUTAGES

MAX_FIRST_FAILURES = 20


class FailureWatch:
    """Counts failures in a row.

    That the judge has ever worked is noted durably, because a resumed run may bring only the texts that it refuses.
    """

    def __init__(self, judge: Judge, notes: MutableMapping[str, str]) -> None:
        self._name = judge.name
        self._notes = notes
        self._note = f"worked:{judge.version}"
        self._has_worked = self._note in notes
        self._failures = 0
        self._last_failure = ""
        self.outages = 0  # failures in a row that were the server's, whatever the text

    def see(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            if verdict.failure is None:
                self._see_success()
            else:
                self._see_failure(verdict.failure)

    def _see_success(self) -> None:
        self._failures = 0
        self.outages = 0
        if not self._has_worked:
            self._has_worked = True
            self._notes[self._note] = "yes"

    def _see_failure(self, failure: str) -> None:
        self._failures += 1
        self._last_failure = failure
        if failure.startswith(NO_ANSWER):
            self.outages += 1
        else:
            self.outages = 0

    def raise_if_broken(self, *, finished: bool = False) -> None:
        """Raise if going on is pointless or, once `finished`, if the server never answered at all."""
        only_outages = self._failures > 0 and self.outages == self._failures
        never_answered = finished and only_outages and not self._has_worked
        if self.outages >= MAX_OUTAGES or never_answered:
            advice = "Check the server and the base URL, then run this again."
        elif self._failures >= MAX_FIRST_FAILURES and not self._has_worked:
            advice = "It has never given a valid verdict: mend it, or choose another judge."
        else:
            return
        raise VoiceswitchError(
            f"The judge {self._name} keeps failing ({self._failures} in a row; last: {self._last_failure}). {advice}"
        )
