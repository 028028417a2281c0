"""Showing text and progress bars safely."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

_NO_COLOR = bool(os.environ.get("NO_COLOR"))  # before rich 14, an empty value counted too
stdout = Console(highlight=False, markup=False, emoji=False, no_color=_NO_COLOR)
stderr = Console(highlight=False, markup=False, emoji=False, no_color=_NO_COLOR, stderr=True)

# Control characters but for tab and line feed, and the marks that reverse the order of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelt out, and those that the output's encoding lacks."""
    text = _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)
    return text.encode(stdout.encoding, "backslashreplace").decode(stdout.encoding)


def has_bars() -> bool:
    """Whether someone watches standard error. FORCE_COLOR, which a batch job may inherit, does not make it so."""
    return stderr.is_jupyter or (stderr.is_interactive and stderr.file.isatty())


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Give `show(done, speed)`."""
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[speed]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=stderr, refresh_per_second=2, speed_estimate_period=120) as bar:
        task = bar.add_task(printable(description), total=total, speed="")
        yield lambda done, speed: bar.update(task, completed=done, speed=speed)
