"""Saying how long work is going: with a bar on a terminal, and with plain lines in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from voiceswitch.core.repeating import repeating
from voiceswitch.core.terminal import has_bars, printable, progress_bar, stderr

BYTES = "bytes"
LINE_SECONDS = 60
_LOOK_SECONDS = 1.0

clock = time.monotonic
_open: list["Stage"] = []  # the innermost comes last, and it alone speaks
_speaking = threading.Lock()


class Stage:
    """One stretch of work. It counts in `unit`s, of which there are `total` if that is known."""

    def __init__(self, description: str, total: int | None = None, unit: str = "") -> None:
        self.description = description
        self.total = total
        self.unit = unit
        self.done = 0
        self.silence = ""  # what to say when nothing has come for a while, with {} for how long
        self.show: Callable[[int, str], None] = lambda done, speed: None
        self._tokens = 0
        self._share: float | None = None
        self._began = self.spoke_at = self._heard_at = clock()

    def advance(self, done: int, tokens: int = 0, share: float | None = None) -> None:
        """`share` is how much of all the work is behind, where the count is a poor guide to that."""
        self.done += done
        self._tokens += tokens
        self._share = share
        self._heard_at = clock()
        self.show(self.done, self._speed() if self._tokens else "")

    def expect(self, silence: str) -> None:
        self.silence = silence
        self._heard_at = clock()

    def speak_if_due(self) -> None:
        now = clock()
        if now - self.spoke_at < LINE_SECONDS:
            return
        silent_for = now - self._heard_at
        remark = ""
        if self.silence and silent_for >= LINE_SECONDS:
            remark = self.silence.replace("{}", _duration(silent_for), 1)
        if not has_bars():
            announce(f"{self._status()} {remark}".rstrip())
            self.spoke_at = now
        elif remark and now - self.spoke_at >= silent_for / 2:  # ever more rarely, since a batch can take a day
            announce(remark)
            self.spoke_at = now

    def opening(self) -> str:
        if self.total is None:
            return f"{self.description}."
        return f"{self.description}: {self._amount(self.total)}."

    def closing(self) -> str:
        parts = [f"finished {self._amount(self.done)} in {_duration(clock() - self._began)}", self._speed()]
        return self._line(parts)

    def _status(self) -> str:
        count = ""
        if self.total is not None:
            count = f"{self._number(self.done)} of {self._amount(self.total)} in "
        elif self.unit:
            count = f"{self._amount(self.done)} in "
        elapsed = _duration(clock() - self._began)
        return self._line([count + elapsed if count else f"{elapsed} so far", self._speed(), self._time_left()])

    def _line(self, parts: list[str]) -> str:
        return f"{self.description}: {', '.join(filter(None, parts))}."

    def _number(self, count: int) -> str:
        return f"{count / 1e6:,.0f}" if self.unit == BYTES else f"{count:,}"

    def _amount(self, count: int) -> str:
        unit = self.unit.removesuffix("s") if count == 1 else self.unit
        return f"{self._number(count)} {'MB' if self.unit == BYTES else unit}"

    def _speed(self) -> str:
        elapsed = clock() - self._began
        if not elapsed or not (self._tokens or self.done):
            return ""
        if self._tokens:
            return _rate(self._tokens / elapsed, "tokens")
        if self.unit == BYTES:
            return _rate(self.done / 1e6 / elapsed, "MB")
        return _rate(self.done / elapsed, self.unit)

    def _time_left(self) -> str:
        if not self.total:
            return ""
        share = min(1, self.done / self.total if self._share is None else self._share)
        if not share:
            return "time left not known yet"
        return f"about {_duration((clock() - self._began) * (1 - share) / share)} left"


OpenStage = Callable[..., AbstractContextManager[Stage]]


@contextmanager
def stage(description: str, total: int | None = None, unit: str = "", *, announced: bool = True) -> Iterator[Stage]:
    """Say that the block begins and, in a log, how it stands each minute, even if it is stuck in one long call."""
    current = Stage(description, total, unit)
    with ExitStack() as stack:
        if has_bars() and total is not None:
            current.show = stack.enter_context(progress_bar(description, total))
        elif announced:
            announce(current.opening())
        elif _open:
            current.spoke_at = _open[-1].spoke_at
        _open.append(current)
        stack.callback(_close, current)
        stack.enter_context(repeating(speak_if_due, _LOOK_SECONDS))
        yield current
    if total is not None and not has_bars():
        announce(current.closing())


def unshown(description: str, total: int | None = None, unit: str = "") -> AbstractContextManager[Stage]:
    """In place of `stage`, for a call that prints nothing."""
    return nullcontext(Stage(description, total, unit))


@contextmanager
def on_silence(remark: str) -> Iterator[None]:
    """Have the open stage say this if it does not advance for a minute. `{}` stands for how long it has been."""
    current = _open[-1] if _open else Stage("")
    before = current.silence
    current.expect(remark)
    try:
        yield
    finally:
        current.expect(before)


def announce(text: str) -> None:
    """One line on standard error. In a log it starts with the time."""
    if has_bars():
        stderr.print(printable(text), style="dim", soft_wrap=True)
        return
    with suppress(OSError):  # a log that cannot be written is no reason to stop the work
        stderr.file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(text)}\n")
        stderr.file.flush()


def speak_if_due() -> None:
    with _speaking:
        for innermost in _open[-1:]:
            innermost.speak_if_due()


def _close(inner: Stage) -> None:
    with _speaking:
        _open.remove(inner)
        for outer in _open:  # its minute counts from the last line
            outer.spoke_at = max(outer.spoke_at, inner.spoke_at)


def _duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _rate(per_second: float, unit: str) -> str:
    if per_second < 1:
        return f"{per_second * 60:.1f} {unit}/min"
    return f"{per_second:,.{0 if per_second >= 10 else 1}f} {unit}/s"
