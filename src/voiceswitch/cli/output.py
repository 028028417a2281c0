"""What the commands print, and the flags they share. Users' and models' text is never read as markup or codes."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from rich.text import Text
from typer import Option

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.terminal import printable, stderr, stdout

if TYPE_CHECKING:
    from voiceswitch.core.direction import Direction
    from voiceswitch.core.finding import Table

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N, mps, or spread for a model larger than one GPU.")]
Force = Annotated[bool, Option("--force", help="Accept a direction that was estimated on another model.")]
Mode = Annotated[str | None, Option(help="add (the paper's), or relative to scale the push by each token's norm.")]
TrustRemoteCode = Annotated[bool, Option("--trust-remote-code", help="Let the model run its own Python code.")]
_PIPED_WIDTH = 200


def say(text: str = "") -> None:
    stdout.print(printable(text), soft_wrap=True)


def note(text: str, style: str = "") -> None:
    """A message about the work, kept out of the results on standard output."""
    stderr.print(Text(printable(text), style=style), soft_wrap=True)


def warn(text: str) -> None:
    note(f"Warning: {text}", "yellow")


def warn_of_subtracting(direction: "Direction", alpha: float) -> bool:
    """Say what it costs to steer away from disclaimers, if that is what this may do. Tell whether it was said."""
    voice = direction.origin.get("voice", "disclaimer")  # another tool's vector does not say
    if voice != "disclaimer" or alpha * direction.origin.get("strength", 1) >= 0:
        return False
    warn(
        "Subtracting a disclaimer direction removes true disclaimers too: the model may claim to be human, or to do "
        "what it cannot. For a model that drops only the needless ones, use `voiceswitch tune`."
    )
    return True


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def show_table(table: "Table") -> None:
    from rich import box
    from rich.table import Table

    from voiceswitch.core.finding import cell_text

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
