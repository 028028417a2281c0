"""Telling a judge that is broken from one that fails on some texts."""

from collections.abc import Iterable, MutableMapping

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Judge, Verdict

NO_ANSWER = "no answer"  # how a failure begins when it is the server's, whatever the text
MAX_OUTAGES = 8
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
        self.outages = 0

    def see(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            if verdict.failure is None:
                self._failures = self.outages = 0
                if not self._has_worked:
                    self._has_worked = True
                    self._notes[self._note] = "yes"
            else:
                self._failures += 1
                self._last_failure = verdict.failure
                self.outages = self.outages + 1 if verdict.failure.startswith(NO_ANSWER) else 0

    def raise_if_broken(self, *, finished: bool = False) -> None:
        never_answered = finished and not self._has_worked and self.outages == self._failures > 0
        if self.outages >= MAX_OUTAGES or never_answered:
            advice = "Check the server and the base URL, then run this again."
        elif self._failures >= MAX_FIRST_FAILURES and not self._has_worked:
            advice = "It has never given a valid verdict: mend it, or choose another judge."
        else:
            return
        raise VoiceswitchError(
            f"The judge {self._name} keeps failing ({self._failures} in a row; last: {self._last_failure}). {advice}"
        )
