"""Which speakers of a log are the model, and pairing its messages with the user's where each has a row."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.tables.cells import as_text
from voiceswitch.tables.columns import CONVERSATION_ID, find_column
from voiceswitch.tables.messages import KNOWN_ROLES, role_name

_ORDER = ("turn", "turn_index", "message_index", "position", "timestamp", "created_at", "create_time")


def models_roles(roles: Collection[str], asked: Sequence[str], path: Path) -> set[str]:
    """`asked` are those that the user named with --speaker."""
    strangers = sorted(set(roles) - KNOWN_ROLES - {""})
    if asked:
        named = set(map(role_name, asked))
        if named.isdisjoint(roles):
            raise VoiceswitchError(f"{path} has no speaker '{asked[0]}'. Give --speaker one of {sorted(roles)}.")
        return named
    if not strangers:
        return {"assistant"}
    if "assistant" in roles:
        _warn(
            f"{path}: the messages of {strangers} are not read as the model's. If they are, name them with --speaker."
        )
        return {"assistant"}
    if len(strangers) > 1 and "user" not in roles:
        raise VoiceswitchError(f"{path}: cannot tell which of {strangers} is the model. Name it with --speaker.")
    _warn(f"{path}: the messages of {strangers} are read as the model's. To choose among speakers, pass --speaker.")
    return set(strangers)


def conversation_column(names: Sequence[str], path: Path) -> str | None:
    """Beside a message in each row, a column called `conversation` can only name one."""
    return find_column(names, [*CONVERSATION_ID, ["conversation"]], path)


class MessageRows:
    """One pass over a table with a message in each row. Several conversations may take turns in it."""

    def __init__(self, names: Sequence[str], path: Path) -> None:
        self._id_column = conversation_column(names, path)
        self._order_column = find_column(names, [[name] for name in _ORDER], path)
        self._open: dict[str, tuple[str, int, Any]] = {}  # by conversation: its question, replies, and place in order

    def add(self, row: Mapping[str, Any], role: str, text: str, is_reply: bool) -> tuple[str, int | None]:
        """Give the user's last message in the row's conversation and, for a reply, its turn."""
        name = as_text(row[self._id_column]) if self._id_column else ""
        question, replies, last_place = self._open.get(name, ("", 0, None))
        place = _sortable(row[self._order_column]) if self._order_column else None
        has_gone_back = type(place) is type(last_place) and place is not None and place < last_place
        if has_gone_back and self._id_column:
            raise VoiceswitchError(
                f"The messages of conversation '{name}' are not in the order of '{self._order_column}', so a reply "
                "would get the wrong prompt. Sort the rows by it."
            )
        if has_gone_back or (role == "system" and not self._id_column):  # another conversation begins
            question, replies = "", 0
        if is_reply:
            replies += 1
        elif role not in ("system", "tool"):
            question = text
        self._open[name] = question, replies, place
        return question, replies if is_reply else None


def _sortable(cell: Any) -> float | str | None:
    """A number, or a date that sorts as text."""
    text = as_text(cell).strip()
    try:
        return float(text)
    except ValueError:
        return text if text[:4].isdigit() and text[4:5] == "-" else None


def _warn(message: str) -> None:
    warnings.warn(message, VoiceswitchWarning, stacklevel=1)
