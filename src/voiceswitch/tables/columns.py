"""The names that people give their columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.label import LABELS

# Names in one group are equally likely; a later group counts only where no earlier one is present.
Names = Sequence[Sequence[str]]

RESPONSE: Names = (
    ("response",),
    ("responses", "completion", "output", "answer", "reply", "generation", "generated_text", "assistant"),
    ("model_response", "model_output", "response_text", "assistant_response"),
    ("text", "content"),
)
PROMPT: Names = (("prompt",), ("prompts", "prompt_text", "question", "instruction", "query"), ("input", "user"))
MESSAGES: Names = (("messages",), ("conversation", "conversations"))


def plain(name: object) -> str:
    """One spelling for `Self-Reference`, `self reference` and `selfReference`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


_KNOWN = {plain(name) for group in (*RESPONSE, *PROMPT, *MESSAGES, LABELS) for name in group}
_KNOWN |= {"id", "key", "kind", "type", "textinstruct"}


def count_known(cells: Iterable[object]) -> int:
    """How many of a row's cells look like the names of columns."""
    return sum(isinstance(cell, str) and len(cell) < 40 and plain(cell) in _KNOWN for cell in cells)


def find_column(columns: Iterable[str], names: Names, where: object, fix: str = "Rename one.") -> str | None:
    """The column with one of these names, however it is spelt."""
    columns = list(columns)
    for group in names:
        if len(group) == 1 and group[0] in columns:
            return group[0]
        wanted = {plain(name) for name in group}
        found = [column for column in columns if plain(column) in wanted]
        if len(found) > 1:
            raise VoiceswitchError(f"{where}: '{found[0]}' and '{found[1]}' could mean the same thing. {fix}")
        if found:
            return found[0]
    return None


def named_column(columns: Sequence[str], name: str, where: object) -> str:
    """The column that the user asked for."""
    found = find_column(columns, [[name]], where)
    if found is None:
        raise VoiceswitchError(f"{where} has no column '{name}'. {suggest(name, columns)}")
    return found


def make_room(columns: Sequence[str], new: Iterable[str]) -> dict[str, str]:
    """New names for the columns that would be overwritten: `disclaimer` becomes `disclaimer_original`."""
    renamed = {}
    for name in new:
        if name in columns:
            choices = (f"{name}_original{number if number > 1 else ''}" for number in range(1, len(columns) + 2))
            renamed[name] = next(choice for choice in choices if choice not in columns)
    return renamed
