"""Which speakers of a log are the model, and pairing its messages with the user's where each has a row."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from voiceswitch.core.errors import VoiceswitchError, caution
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
        caution(
            f"{path}: the messages of {strangers} are not read as the model's. If they are, name them with --speaker."
        )
        return {"assistant"}
    if len(strangers) > 1 and "user" not in roles:
        raise VoiceswitchError(f"{path}: cannot tell which of {strangers} is the model. Name it with --speaker.")
    caution(f"{path}: the messages of {strangers} are read as the model's. To choose among speakers, pass --speaker.")
    return set(strangers)


def conversation_column(names: Sequence[str], path: Path) -> str | None:
    """Beside a message in each row, a column called `conversation` can only name one."""
    return find_column(names, [*CONVERSATION_ID, ["conversation"]], path)


class Speakers(NamedTuple):
    """Who speaks in a file."""

    models: set[str]  # the model's names
    column: str | None = None  # where each row is one message
    apart: Sequence[str] = ()  # columns that tell conversations with one id apart


class SpeakerSurvey:
    """Looks for a column that makes each row one message. `by` are the columns that the user groups by."""

    def __init__(self, names: Sequence[str], by: Sequence[str], path: Path) -> None:
        self._path = path
        self._is_scored = JUDGED_BY in names
        self._seen: dict[str, set[str]] = {name: set() for name in names if is_called(name, *_SPEAKER_COLUMNS)}
        self._judged: dict[str, set[str]] = {name: set() for name in self._seen}
        grouping = [name for name in names if is_called(name, "model", *by) and not is_called(name, *_ORDER)]
        self._values: dict[str, tuple[set[str], set[str]]] = {name: (set(), set()) for name in grouping}

    def add(self, row: Mapping[str, Any]) -> None:
        roles = {name: speaker_of(row, name) for name in self._seen}
        for name, role in roles.items():
            self._seen[name].add(role)
            if not is_blank(row.get(JUDGED_BY)):
                self._judged[name].add(role)
        for name, (of_users, of_others) in self._values.items() if roles else ():
            (of_users if "user" in roles.values() else of_others).add(as_text(row[name]))

    def result(self, asked: Sequence[str], holds_messages: bool, has_prompts: bool) -> Speakers:
        """`holds_messages` says that the texts' column has a name such as `content`, which suits any speaker."""
        # A model that is named beside the user's messages too was given conversations of its own.
        apart = [name for name, (of_users, of_others) in self._values.items() if of_users & of_others - {""}]
        for name, seen in self._seen.items():
            if self._is_scored and not asked:
                if seen > self._judged[name]:
                    return Speakers(self._judged[name], name, apart)
            elif _is_chat(name, seen, holds_messages, has_prompts) or (asked and not is_called(name, "type")):
                return Speakers(models_roles(seen, asked, self._path), name, apart)
        if asked:
            raise VoiceswitchError(f"{self._path} names no speakers, in a column such as 'role'. Leave --speaker out.")
        return Speakers(set())


def _is_chat(column: str, roles: set[str], holds_messages: bool, has_prompts: bool) -> bool:
    if has_prompts:  # then a role is likelier to be one that the model played, and a type to be the text's origin
        return holds_messages and is_called(column, "role") and "user" in roles and roles <= {*KNOWN_ROLES, ""}
    if {"user", "assistant"} <= roles:
        return holds_messages or roles <= {*KNOWN_ROLES, ""}
    is_named_so = is_called(column, "speaker") or (is_called(column, "role") and "assistant" in roles)
    return holds_messages and (is_named_so or ("user" in roles and not is_called(column, "type")))


def is_thinking_row(row: Mapping[str, Any]) -> bool:
    """A table's `type` or `channel` may be any category, so only these two values count."""
    return as_text(row.get("channel")) == "analysis" or as_text(row.get("type")) == "thinking"


def speaker_of(row: Mapping[str, Any], column: str) -> str:
    if is_called(column, *_USER_FLAGS):
        return "user" if as_text(row[column]).strip().casefold() in ("true", "1", "1.0", "yes") else "assistant"
    return role_name(row[column])


class MessageRows:
    """One pass over a table with a message in each row. Several conversations may take turns in it."""

    def __init__(self, names: Sequence[str], apart: Sequence[str], path: Path) -> None:
        self._id_column = conversation_column(names, path)
        self._apart = apart
        parent, own = (find_column(names, wanted, path) for wanted in ([["parent_id"]], [["message_id"], ["id"]]))
        self._tree_columns = (parent, own) if parent and own else None
        self._order_column = find_column(names, [[name] for name in _ORDER], path)
        self._open: dict[object, tuple[str, int, Any]] = {}  # by conversation: its question, replies and place in order

    def add(self, row: Mapping[str, Any], role: str, text: str, is_reply: bool) -> tuple[str, int | None]:
        """Give the user's last message in the row's conversation and, for a reply, its turn."""
        name = as_text(row[self._id_column]) if self._id_column else ""
        conversation = (name, *(as_text(row[column]) for column in self._apart))
        before: object = conversation
        parent, own = (as_text(row[column]) for column in self._tree_columns) if self._tree_columns else (None, None)
        if parent == "" or parent in self._open:  # a message goes on from its parent, whatever its siblings said
            before = parent
        question, replies, last_place = self._open.get(before, ("", 0, None))
        place: Any = _sortable(row[self._order_column]) if self._order_column else None
        has_gone_back = type(place) is type(last_place) and place is not None and place < last_place
        if has_gone_back and self._id_column:
            raise VoiceswitchError(
                f"The messages of conversation '{name}' are not in the order of '{self._order_column}', so a reply "
                "would get the wrong prompt. Sort the rows by it or, if several conversations have that id, give "
                "--by the column that tells them apart."
            )
        if has_gone_back or (role == "system" and not self._id_column):  # another conversation begins
            question, replies = "", 0
        if is_reply:
            replies += 1
        elif role not in ("system", "tool") and text.strip():
            question = text
        self._open[conversation] = question, replies, place
        if own:
            self._open[own] = self._open[conversation]
        return question, replies if is_reply else None


def _sortable(cell: Any) -> float | str | None:
    """A number, or a date that sorts as text."""
    text = as_text(cell).strip()
    try:
        return float(text)
    except ValueError:
        return text if text[:4].isdigit() and text[4:5] == "-" else None
