"""The `voiceswitch` command. Each command imports what it needs itself, so that `--help` is instant."""

import os
import sys
import warnings
from typing import Annotated, Any

import typer

from voiceswitch import __version__
from voiceswitch.cli import chat, directions, inspecting, labels, running, tuning_command
from voiceswitch.cli.output import note, say, warn
from voiceswitch.cli.repeated_flags import NoFlagDropped
from voiceswitch.cli.stopping import stopping_cleanly
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.stage import stage

app = typer.Typer(
    help="Measure, find and steer the voice a language model uses about itself.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    running.run,
    running.report,
    running.export,
    inspecting.inspect,
    labels.score,
    labels.label,
    labels.agreement,
    labels.correct,
    directions.fit,
    chat.chat,
    tuning_command.tune,
):
    app.command(cls=NoFlagDropped)(command)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"voiceswitch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    if context.invoked_subcommand != "chat":  # which waits for the user
        # Whatever a command spends a minute on outside its own stages, its log does not fall silent.
        context.with_resource(stage(f"voiceswitch {context.invoked_subcommand}", announced=False))


def _show_our_warnings_plainly() -> None:
    """Without the file and line that Python puts before a warning."""
    standard = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if category is VoiceswitchWarning:
            warn(str(message))
        else:
            standard(message, category, *rest, **more)

    warnings.showwarning = show


def main() -> None:
    """Exit codes: 0 done, 1 an error, 2 wrong usage, 130 Ctrl-C, 143 terminated."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    _show_our_warnings_plainly()
    try:
        with stopping_cleanly():
            app(prog_name="voiceswitch")
    except VoiceswitchError as error:
        note(f"Error: {error}", "red")
        sys.exit(1)
    except OSError as error:  # about a file that the user named, wherever it was met
        note(f"Error: {error}. Check the path, its permissions and the free space.", "red")
        sys.exit(1)
