"""The names that people give their columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.label import LABELS
from voiceswitch.core.prompt import SELF_REFERENCE

# Names in one group are equally likely; a later group counts only where no earlier one is present.
Names = Sequence[Sequence[str]]

SPECIFIC_RESPONSE: Names = (
    ("response",),
    ("responses", "completion", "output", "answer", "reply", "generation", "generated_text", "assistant"),
    ("model_response", "model_output", "response_text", "assistant_response"),
)
GENERIC_TEXT = ("text", "content")
RESPONSE: Names = (*SPECIFIC_RESPONSE, GENERIC_TEXT)
PROMPT: Names = (("prompt",), ("prompts", "prompt_text", "question", "instruction", "query"), ("input", "user"))
MESSAGES: Names = (("messages",), ("conversation", "conversations"))
_CONVERSATIONS = ("conversation", "conv", "chat", "thread", "dialogue", "dialog", "session", "message_tree")
CONVERSATION_ID: Names = (*([f"{word}_id"] for word in _CONVERSATIONS), ["chat"], ["thread"], ["session"])

SOURCE = "source"  # which file or column a row came from
# In a scored file: the judge of each reply and, unless they are the usual ones, the columns that it read.
JUDGED_BY, JUDGED_COLUMN, JUDGED_PROMPT_COLUMN = "judged_by", "judged_column", "judged_prompt_column"
LAST_MESSAGE = "last_message"  # in the export of a run with conversations, whose `prompt` joins their turns
JUDGED = "_judged"  # ends the name of a judge's label where the plain name is a column of the user's own

_OTHER_NAMES = ("id", "key", "kind", "type", "text_instruct")
_LONGEST_NAME = 39  # characters


def plain(name: object) -> str:
    """Give one spelling for `Self-Reference`, `self reference` and `selfReference`."""
    return _plain(str(name))


@lru_cache(maxsize=4096)  # a log's roles and keys come up in every row
def _plain(name: str) -> str:
    normalized = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\W_]+", "", normalized).casefold()


_KNOWN = {plain(name) for name in chain(*RESPONSE, *PROMPT, *MESSAGES, LABELS, _OTHER_NAMES)}


def is_called(column: object, *names: str) -> bool:
    """Tell whether a column has one of these names, however it is spelt."""
    return plain(column) in map(plain, names)


def count_known(cells: Iterable[object]) -> int:
    """Count the cells of a row that look like the names of columns."""
    short_texts = [cell for cell in cells if isinstance(cell, str) and len(cell) <= _LONGEST_NAME]
    return sum(plain(text) in _KNOWN for text in short_texts)


def find_column(columns: Iterable[str], names: Names, where: object, fix: str = "Rename one.") -> str | None:
    """Find the column with one of these names, however it is spelt. Two that are equally likely are an error."""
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
    """Find the column that the user asked for, or say which there are."""
    found = find_column(columns, [[name]], where)
    if found is None:
        raise VoiceswitchError(f"{where} has no column '{name}'. {suggest(name, columns)}")
    return found


def label_levels(column: str) -> int:
    """Tell how many values a column of labels may hold."""
    return 3 if is_called(column, SELF_REFERENCE) else 2


def make_room(columns: Sequence[str], new: Iterable[str]) -> dict[str, str]:
    """Give new names to the columns that `new` would overwrite: `disclaimer` becomes `disclaimer_original`."""
    return {name: _free_name(f"{name}_original", columns) for name in new if name in columns}


def _free_name(wanted: str, taken: Sequence[str]) -> str:
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}{number}"
    return name
