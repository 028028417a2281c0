"""Which group each row of a file is in, and which conversation."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import pandas as pd

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.tables.cells import as_text
from voiceswitch.tables.column_choice import is_of_one_model, named
from voiceswitch.tables.columns import CONVERSATION_ID, SOURCE, find_column
from voiceswitch.tables.transcripts import Exchanges

MAX_GROUPS = 1_000
_NONE = "(none)"
_GREETING = re.compile(r"\W*(hi|hello|hey|good (morning|afternoon|evening)|start|help)( there)?\W*", re.IGNORECASE)

Group = tuple[str, ...]  # a value for each column of --by


class ReplyPlace(NamedTuple):
    """Where a reply stands among the others."""

    unit: int  # of an interval: it stands for the prompt or, in a conversation, for the first prompt
    turn: int | None


def group_columns(columns: Sequence[str], asked: Sequence[str], where: object) -> list[str]:
    found = []
    for given in asked:
        is_list = "," in given and not named(columns, given, where)
        for name in map(str.strip, given.split(",")) if is_list else [given]:
            matches = named(columns, name, where)
            if not matches:
                raise VoiceswitchError(f"{where} has no column '{name}'. {suggest(name, columns)}")
            found += matches
    return list(dict.fromkeys(found))


def usual_columns(columns: Sequence[str], chunks: Iterable[Exchanges]) -> list[str]:
    """What to group by when the user has not said: the model or else the source, if there are several."""
    is_export = {"pair", "condition", "arm", "purpose"} <= set(columns)
    if is_export:  # whose arms must never be pooled
        return ["pair", "condition", "arm"]
    model, source = (find_column(columns, names, "The table") for names in ([["model"], ["model_name"]], [[SOURCE]]))
    values: dict[str, set[str]] = {name: set() for name in (model, source) if name}
    for chunk in chunks if values else ():
        answered = chunk.rows[[bool(response.strip()) for response in chunk.responses]]
        for name, seen in values.items():
            if len(seen) <= MAX_GROUPS:
                seen.update(value for (value,) in groups_of(answered, [name]))
    varied = [name for name, seen in values.items() if 1 < len(seen) <= MAX_GROUPS]
    if len(varied) < 2:
        return varied
    if all(map(is_of_one_model, values[varied[1]])):  # such as base_response and steered_response, for each model
        return varied
    return varied[1:] if _NONE in values[varied[0]] else varied[:1]


def groups_of(rows: pd.DataFrame, by: Sequence[str]) -> list[Group]:
    if not by:
        return [("all",)] * len(rows)
    columns = ([as_text(cell).strip() or _NONE for cell in rows[name]] for name in by)
    return list(zip(*columns, strict=True))


def group_name(group: Group) -> str:
    return " · ".join(group)


class Conversations:
    """One pass over a file. A conversation's turns depend on each other, so they count as one prompt's replies."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.turn_column = find_column(columns, [["turn"]], "The table")
        own_id = find_column(columns, [*CONVERSATION_ID, ["prompt_id"]], "The table") if self.turn_column else None
        self._id_columns = [own_id, *(name for name in (SOURCE, "model") if name in columns)] if own_id else []
        self._openings: dict[int, int] = {}
        self._last = ReplyPlace(0, None)
        self._count = 0

    def places(self, chunk: Exchanges) -> list[ReplyPlace | None]:
        """None for a row that is no reply."""
        rows = chunk.rows
        turns = map(_turn, rows[self.turn_column]) if self.turn_column else [None] * len(rows)
        ids = groups_of(rows, self._id_columns) if self._id_columns else [None] * len(rows)
        facts = zip(chunk.prompts, turns, ids, strict=True)
        return [
            self._place(*each) if is_reply else None for each, is_reply in zip(facts, chunk.are_replies, strict=True)
        ]

    def _place(self, prompt: str, turn: int | None, conversation: Group | None) -> ReplyPlace:
        self._count += 1
        # Responses to unknown prompts count as independent. No checksum is negative.
        unit = crc32(prompt.strip().encode()) if prompt.strip() else -self._count
        if turn is not None and _GREETING.fullmatch(prompt):
            # Conversations that all open with "Hi" are not one prompt's. Those with one id may be.
            unit = crc32(conversation[0].encode()) if conversation and conversation[0] != _NONE else -self._count
        if conversation and conversation[0] != _NONE:
            name = hash(conversation)
            if turn == 1 or name not in self._openings:
                self._openings[name] = unit
            unit = self._openings[name]
        elif turn is not None and self._last.turn is not None and turn > self._last.turn:
            unit = self._last.unit
        self._last = ReplyPlace(unit, turn)
        return self._last


def _turn(cell: object) -> int | None:
    text = as_text(cell).strip().removesuffix(".0")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 else None
