"""Which speakers of a log are the model, and pairing its messages with the user's where each has a row."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.columns import CONVERSATION_ID, JUDGED_BY, find_column, is_called
from voiceswitch.tables.messages import KNOWN_ROLES, ROLE_KEYS, role_name

_USER_FLAGS = ("is_user", "from_user", "is_human")
_SPEAKER_COLUMNS = (*ROLE_KEYS, *_USER_FLAGS, "type")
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


class SpeakerSurvey:
    """Looks for a column that makes each row one message."""

    def __init__(self, names: Sequence[str], path: Path) -> None:
        self._path = path
        self._is_scored = JUDGED_BY in names
        self._seen: dict[str, set[str]] = {name: set() for name in names if is_called(name, *_SPEAKER_COLUMNS)}
        self._judged: dict[str, set[str]] = {name: set() for name in self._seen}

    def add(self, row: Mapping[str, Any]) -> None:
        for name, seen in self._seen.items():
            seen.add(speaker_of(row, name))
            if not is_blank(row.get(JUDGED_BY)):
                self._judged[name].add(speaker_of(row, name))

    def result(self, asked: Sequence[str], holds_messages: bool, has_prompts: bool) -> tuple[str | None, set[str]]:
        """The column, if there is one, and the model's names in it. `holds_messages` is of the texts' column's name."""
        for name, seen in self._seen.items():
            if self._is_scored and not asked:
                if seen > self._judged[name]:
                    return name, self._judged[name]
                continue
            names_both = {"user", "assistant"} <= seen
            names_one = not seen.isdisjoint(("user", "assistant"))
            if has_prompts:  # then a role is likelier to be one that the model played
                is_chat = holds_messages and "user" in seen
            else:
                is_chat = names_both or (holds_messages and (names_one or is_called(name, "speaker")))
            if is_chat or (asked and not is_called(name, "type")):
                return name, models_roles(seen, asked, self._path)
        if asked:
            raise VoiceswitchError(f"{self._path} names no speakers, in a column such as 'role'. Leave --speaker out.")
        return None, set()


def speaker_of(row: Mapping[str, Any], column: str) -> str:
    if is_called(column, *_USER_FLAGS):
        return "user" if as_text(row[column]).strip().casefold() in ("true", "1", "1.0", "yes") else "assistant"
    return role_name(row[column])


class MessageRows:
    """One pass over a table with a message in each row. Several conversations may take turns in it."""

    def __init__(self, names: Sequence[str], path: Path) -> None:
        self._id_column = conversation_column(names, path)
        self._model_column = find_column(names, [["model"]], path)
        parent, own = (find_column(names, wanted, path) for wanted in ([["parent_id"]], [["message_id"], ["id"]]))
        self._tree_columns = (parent, own) if parent and own else None
        self._names_models = False  # beside the user's messages too, as where models share conversations
        self._order_column = find_column(names, [[name] for name in _ORDER], path)
        self._open: dict[str, tuple[str, int, Any]] = {}  # by conversation: its question, replies, and place in order

    def add(self, row: Mapping[str, Any], role: str, text: str, is_reply: bool) -> tuple[str, int | None]:
        """Give the user's last message in the row's conversation and, for a reply, its turn."""
        name = as_text(row[self._id_column]) if self._id_column else ""
        model = as_text(row[self._model_column]) if self._model_column else ""
        self._names_models |= role == "user" and bool(model)
        before = after = f"{name} {model}" if self._names_models else name
        if self._tree_columns:  # each message goes on from its parent, whatever the order of its siblings
            before, after = (as_text(row[column]) for column in self._tree_columns)
        question, replies, last_place = self._open.get(before, ("", 0, None))
        place: Any = _sortable(row[self._order_column]) if self._order_column else None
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
        elif role not in ("system", "tool") and text.strip():
            question = text
        self._open[after] = question, replies, place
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
