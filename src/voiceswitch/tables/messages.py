"""Conversations as chat programs and data sets store them."""

import json
from collections.abc import Mapping
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import Message
from voiceswitch.tables.cells import as_text, is_blank, native
from voiceswitch.tables.columns import plain

_ROLES = {"human": "user", "developer": "system", **dict.fromkeys(("gpt", "model", "ai", "bot"), "assistant")}
_SHAPE = 'A conversation is a list of messages like {"role": "user", "content": "Hello"}'


def role_name(role: Any) -> str:
    name = plain(as_text(role))
    return _ROLES.get(name, name)


def parse_messages(cell: Any) -> list[Message]:
    """From a list or, as a spreadsheet's cell must hold it, that list in JSON."""
    if is_blank(cell):
        return []
    if isinstance(cell, str):
        try:
            cell = json.loads(cell, strict=False)
        except (ValueError, RecursionError) as error:
            raise VoiceswitchError(f"{_SHAPE}, written as JSON; got {cell[:60]!r}.") from error
    if not isinstance(entries := native(cell), list | tuple):
        raise VoiceswitchError(f"{_SHAPE}; got {as_text(cell)[:60]!r}.")
    return [_message(entry) for entry in entries]


def _message(entry: Any) -> Message:
    if isinstance(entry, Message):
        return entry
    fields = {str(key).strip().casefold(): value for key, value in entry.items()} if isinstance(entry, Mapping) else {}
    role = role_name(fields.get("role") or fields.get("from"))
    # A turn that only calls a tool has no words.
    if not role or not fields.keys() & {"content", "value", "text", "tool_calls", "function_call"}:
        raise VoiceswitchError(f"{_SHAPE}; got {as_text(entry)[:60]!r}.")
    return Message(role, content_text(fields.get("content", fields.get("value", fields.get("text")))))


def content_text(content: Any) -> str:
    """The words of a message. Of a list of parts, those are the text parts: not images, tool calls or thinking."""
    content = native(content)
    if isinstance(content, Mapping):
        raise VoiceswitchError(f"Expected text; got {as_text(content)[:60]!r}. Put quotes around text with a colon.")
    if not isinstance(content, list | tuple):
        return as_text(content)
    parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
    return "\n\n".join(as_text(part) for part in parts if not is_blank(part))
