"""Everything the commands print. Text from users and models is never read as markup or as terminal codes."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from voiceswitch.errors import VoiceswitchError

if TYPE_CHECKING:
    from voiceswitch.finding import Table

stdout = Console(highlight=False, markup=False, emoji=False)
stderr = Console(highlight=False, markup=False, emoji=False, stderr=True)

# Control characters but for tab and line feed, and the marks that reverse the order of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPED_WIDTH = 200


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    return _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    stdout.print(printable(text), soft_wrap=True)


def note(text: str, style: str = "") -> None:
    """A message about the work, kept out of the results on standard output."""
    stderr.print(printable(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    note(f"Warning: {text}", "yellow")


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def show_table(table: "Table") -> None:
    from rich import box
    from rich.table import Table

    from voiceswitch.finding import cell_text

    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in table.columns:
        drawn.add_column(Text(printable(column)), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell_text(cell))) for cell in row))
    console = stdout if stdout.is_terminal else Console(width=_PIPED_WIDTH)
    console.print(Text(f"\n{printable(table.title)}", style="bold"), drawn)
    if table.note:
        console.print(Text(printable(table.note), style="dim"))


def confirm_spending(yes: bool) -> Callable[[str], bool]:
    def confirm(message: str) -> bool:
        note(message)
        if yes:
            return True
        if not sys.stdin.isatty():
            raise VoiceswitchError("This would spend money, and there is no terminal to ask on. Add --yes to go ahead.")
        return stderr.input(Text("Go ahead? [y/N] ")).strip().lower() in ("y", "yes")

    return confirm


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Give `advance(done, tokens=0)`. Off a terminal there is no bar."""
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[speed]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        *columns, console=stderr, disable=not stderr.is_terminal, refresh_per_second=2, speed_estimate_period=120
    ) as bar:
        task = bar.add_task(printable(description), total=total, speed="")
        sampled = 0

        def advance(done: int, tokens: int = 0) -> None:
            nonlocal sampled
            sampled += tokens
            elapsed = bar.tasks[0].elapsed
            bar.update(task, advance=done, speed=f"{sampled / elapsed:,.0f} tokens/s" if sampled and elapsed else "")

        yield advance
