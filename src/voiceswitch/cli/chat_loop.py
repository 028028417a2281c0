"""The chat in a terminal or a pipe: reading lines, obeying commands, and showing tinted answers."""

import importlib
import io
import math
import sys
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from voiceswitch.cli.conversation import Conversation, Show, Turn
from voiceswitch.cli.output import note, say, warn_of_subtracting
from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.terminal import printable, stderr, stdout

_HELP = """\
/alpha A          steer at strength A: 2 for more of the voice, -2 for less, 0 for no steering
/template on|off  use the chat template, or give the model the words alone
/system TEXT|off  set the system prompt from here on, or drop it; alone, show it
/undo             forget the last message and its answer
/retry            answer the last message again, with the present settings
/compare          answer it unsteered and steered, side by side, on the same random numbers
/save FILE        write the turns as .jsonl, .csv or another table that `voiceswitch score` reads
/clear            forget the conversation
/quit             leave, as does Ctrl-D. Ctrl-C stops an answer
Begin a message with // to send one that starts with a slash."""

# Both colours are set, so that a tinted token is legible on a light or a dark terminal.
_TINTS = ("", *(f"color(16) on color({background})" for background in (230, 223, 216, 209)))
_STEPS = (0.5, 1, 1.5, 2)  # the scores at which the next tint begins


def tinted(piece: str, score: float) -> Text:
    return Text(printable(piece), style=_TINTS[bisect(_STEPS, score)])


class ChatLoop:
    """Answers go to standard output and all else to standard error."""

    def __init__(self, conversation: Conversation) -> None:
        self._chat = conversation
        self._interactive = sys.stdin.isatty()
        self._saved: set[Path] = set()
        self._has_warned = False
        self._commands: dict[str, Callable[[str], None]] = {
            "/alpha": self._set_alpha,
            "/template": self._set_template,
            "/system": self._set_system,
            "/undo": lambda _: self._undo(),
            "/retry": lambda _: self._stream(conversation.retry),
            "/compare": lambda _: self._compare(),
            "/save": self._save,
            "/clear": lambda _: self._clear(),
            "/help": lambda _: note(_HELP),
        }

    def run(self) -> None:
        """At a terminal, a mistake or Ctrl-C costs one turn. Piped, it ends the command, so that a script notices."""
        for stream in (sys.stdin, sys.stdout):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="replace")
        if self._interactive:
            with suppress(ImportError):  # line editing and history, where Python has them
                importlib.import_module("readline")
            self._greet()
        if not self._chat.has_template:
            note("This model has no chat template, so it continues your words as plain text.")
        self._warn_once()
        while True:
            try:
                if not self._obey(self._read()):
                    return
            except KeyboardInterrupt:
                if not self._interactive:
                    raise
                note("\nStopped. /quit or Ctrl-D leaves.", "dim")
            except VoiceswitchError as error:
                if not self._interactive:
                    raise
                note(str(error), "red")

    def _greet(self) -> None:
        if (watched := self._chat.watched) and stdout.is_terminal and not stdout.no_color:
            voice = f"the {watched.origin['voice']} direction" if "voice" in watched.origin else "the direction"
            scale = "1 is typical of the voice" if self._chat.calibrated else "in deviations from this chat's mean"
            key = Text(printable(f"The tint is a token's score on {voice} at layer {watched.layer} ({scale}):\n"))
            stderr.print(Text.assemble(key, *(tinted(f" {step:g} ", step) for step in (0, *_STEPS))), soft_wrap=True)
        if self._chat.direction and not self._chat.alpha:
            note("Nothing is steered yet: try /alpha 2 or /alpha -2.")
        note("/help lists the commands. Ctrl-C stops an answer, and Ctrl-D leaves.")

    def _read(self) -> str:
        state = []
        if self._chat.alpha:
            state.append(f"{self._chat.alpha:+g}")
        if self._chat.format == "plain":
            state.append("plain")
        prompt = f"\nyou ({', '.join(state)})> " if state else "\nyou> "
        if self._interactive and not sys.stdout.isatty():  # `input` would write its prompt among the answers
            stderr.print(prompt, end="")
        try:
            return input(prompt if self._interactive and sys.stdout.isatty() else "").strip()
        except EOFError:
            if self._interactive:
                note("")
            return "/quit"

    def _obey(self, line: str) -> bool:
        """Whether the chat goes on."""
        if not line.startswith("/") or line.startswith("//"):
            if line:
                self._stream(lambda show: self._chat.ask(line.removeprefix("/"), show))
            return True
        name, _, argument = line.partition(" ")
        if name in ("/quit", "/exit"):
            return False
        if name not in self._commands:
            raise VoiceswitchError(f"There is no command {name}. {suggest(name, [*self._commands, '/quit'])}")
        self._commands[name](argument.strip())
        return True

    def _stream(self, answer: Callable[[Show], Turn]) -> None:
        console = Console()  # one that Ctrl-C stops in mid-print would repeat that piece in the next answer

        def show(piece: str, score: float) -> None:
            if console.is_terminal:
                console.print(tinted(piece, score), end="", soft_wrap=True)
            else:
                print(printable(piece), end="", flush=True)

        turn = answer(show)
        say()
        if not turn.response.strip():
            note("The model said nothing. /retry asks again.", "dim")
        elif turn.finish == "length":
            note("Cut off at --max-tokens.", "dim")

    def _set_alpha(self, argument: str) -> None:
        self._require_direction()
        try:
            alpha = float(argument)
        except ValueError:
            alpha = math.nan
        if not math.isfinite(alpha):
            raise VoiceswitchError(f"The strength is {self._chat.alpha:g}. To change it give a number: /alpha -2")
        self._chat.alpha = alpha
        note(f"Steering at {alpha:+g}." if alpha else "Not steering.", "dim")
        self._warn_once()

    def _warn_once(self) -> None:
        if self._chat.direction and not self._has_warned:
            self._has_warned = warn_of_subtracting(self._chat.direction, self._chat.alpha)

    def _set_template(self, argument: str) -> None:
        if argument not in ("on", "off"):
            raise VoiceswitchError("Write /template on or /template off.")
        if argument == "on" and not self._chat.has_template:
            raise VoiceswitchError("This model has no chat template. Chat with its instruction-tuned version.")
        self._chat.format = "template" if argument == "on" else "plain"
        note(f"The template is {argument}.", "dim")

    def _set_system(self, argument: str) -> None:
        if argument:
            self._chat.set_system(None if argument == "off" else argument)
        system = self._chat.system
        note("You have set no system prompt." if system is None else f"The system prompt is: {system}", "dim")

    def _undo(self) -> None:
        note(f"Forgot: {self._chat.undo().prompt}", "dim")

    def _compare(self) -> None:
        self._require_direction()
        if not self._chat.alpha:
            raise VoiceswitchError("At strength 0 both sides are the same. Set one first: /alpha 2")
        table = Table(box=box.MINIMAL, expand=True, show_edge=False)
        for title in ("unsteered", f"steered at {self._chat.alpha:+g}"):
            table.add_column(title, ratio=1, overflow="fold")
        with stderr.status("Answering twice"):
            table.add_row(self._rehearsed(0), self._rehearsed(self._chat.alpha))
        stdout.print(table)

    def _rehearsed(self, alpha: float) -> Text:
        pieces: list[Text] = []
        self._chat.rehearse(alpha, lambda piece, score: pieces.append(tinted(piece, score)))
        return Text.assemble(*pieces)

    def _save(self, argument: str) -> None:
        if not argument:
            raise VoiceswitchError("Name a file: /save chat.jsonl")
        path = Path(argument.strip("'\"")).expanduser()
        try:
            if path.exists() and path.resolve() not in self._saved:
                raise VoiceswitchError(f"{path} already exists. Choose another name.")
            self._chat.save(path)
        except OSError as error:  # a mistyped path must not cost the conversation
            raise VoiceswitchError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
        self._saved.add(path.resolve())
        note(f"Wrote {path}.", "dim")

    def _clear(self) -> None:
        self._chat.turns.clear()
        self._saved.clear()  # a new conversation must not replace the last one's file
        note("The conversation is forgotten.", "dim")

    def _require_direction(self) -> None:
        if self._chat.direction is None:
            raise VoiceswitchError("There is no direction to steer along. Start the chat with --direction FILE.")
