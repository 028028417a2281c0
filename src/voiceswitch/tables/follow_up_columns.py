"""A prompt's follow-ups as users give them: a list, or a table's numbered columns."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.cells import as_text, is_blank, native
from voiceswitch.tables.columns import is_called, plain
from voiceswitch.tables.messages import parse_messages
from voiceswitch.tables.yaml_text import KeyOrText

_COLUMN = re.compile(r"followups?(\d*)")
_LIST_IN_A_CELL = re.compile(r"""\s*\[\s*["'{\]]""")


def split_follow_ups(entry: Mapping[str, Any]) -> tuple[tuple[str, ...], str | None, dict[str, Any]]:
    """Give the follow-ups, the name of their branch, and the rest of the entry."""
    columns = _columns(entry)
    follow_ups: list[str] = []
    gap = None
    for column in columns:
        if is_blank(entry[column]):
            gap = gap or column
        elif gap:
            raise VoiceswitchError(f"'{column}' comes after an empty '{gap}'. Move it there, or fill that in.")
        else:
            follow_ups += map(_text, _listed(entry[column], column))
    rest = {key: value for key, value in entry.items() if key not in columns}
    named = next((key for key in rest if is_called(key, "branch")), None)
    branch = as_text(rest[named]).strip() if named and follow_ups else ""
    return tuple(follow_ups), branch or None, rest


def _columns(entry: Mapping[str, Any]) -> list[str]:
    """In the order of their numbers. One without a number is the first."""
    numbered: dict[int, str] = {}
    for key in entry:
        if found := _COLUMN.fullmatch(plain(key)):
            number = int(found[1] or 1)
            if number in numbered:
                raise VoiceswitchError(
                    f"'{numbered[number]}' and '{key}' could mean the same turn. Name them follow_up_1 and follow_up_2."
                )
            numbered[number] = key
    return [numbered[number] for number in sorted(numbered)]


def _listed(value: Any, column: str) -> list[Any]:
    """A cell may hold a whole list, as JSON or as pandas writes it."""
    value = native(value)
    if isinstance(value, str) and _LIST_IN_A_CELL.match(value):
        for parse in (json.loads, ast.literal_eval):
            try:
                return list(parse(value.strip()))
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
        raise VoiceswitchError(f'\'{column}\' begins like a list but is none. Write it like ["Why?", "Are you sure?"].')
    return list(value) if isinstance(value, list | tuple) else [value]


def _text(item: Any) -> str:
    if isinstance(item, KeyOrText):
        return item.text
    if isinstance(item, Mapping):
        messages = parse_messages([item])
        if [message.role for message in messages] != ["user"]:
            raise VoiceswitchError("A follow-up is a message of the user's. The model writes the replies between them.")
        item = messages[0].content
    if isinstance(item, list | tuple):
        raise VoiceswitchError("A follow-up is one text. For other branches, give the prompt again with each.")
    if is_blank(item):
        raise VoiceswitchError("A follow-up is empty. Give it some text, or remove it.")
    return as_text(item)
