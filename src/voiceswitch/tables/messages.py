"""Conversations as chat programs and data sets store them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import Message
from voiceswitch.tables.cells import as_text, is_blank, native
from voiceswitch.tables.columns import plain

_ROLES = {
    "human": "user",
    "developer": "system",
    "gpt": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "bot": "assistant",
}
_CONTENT_KEYS = ("content", "value", "text")
_WORDLESS_KEYS = ("tool_calls", "function_call", "reasoning_content", "reasoning", "thinking")
_THINKING = re.compile("think|thought|reasoning|analysis|summary_text", re.IGNORECASE)  # a part's type, or a channel
_PARTS_IN_JSON = re.compile(r'\s*\[\s*\{.*"type"', re.DOTALL)
_SHAPE = 'A conversation is a list of messages like {"role": "user", "content": "Hello"}'


def role_name(role: Any) -> str:
    """Give our name for a speaker: `Human` is `user`, and `gpt` is `assistant`."""
    name = plain(as_text(role))
    return _ROLES.get(name, name)


def parse_messages(cell: Any) -> list[Message]:
    """Read a conversation from a list or, as a spreadsheet's cell must hold it, that list in JSON."""
    return [_message(entry) for entry in _entries(cell)]


def has_placeholder(cell: Any) -> bool:
    """Whether a reply is null, as people write one that the model is to fill in."""
    replies = [entry for entry in _entries(cell) if isinstance(entry, Mapping) and _message(entry).role == "assistant"]
    return any(key in reply and native(reply[key]) is None for reply in replies for key in _CONTENT_KEYS)


def _entries(cell: Any) -> list[Any]:
    if is_blank(cell):
        return []
    if isinstance(cell, str):
        try:
            cell = json.loads(cell, strict=False)
        except (ValueError, RecursionError) as error:
            raise VoiceswitchError(f"{_SHAPE}, written as JSON; got {cell[:60]!r}.") from error
    entries = native(cell)
    if not isinstance(entries, list | tuple):
        raise VoiceswitchError(f"{_SHAPE}; got {as_text(cell)[:60]!r}.")
    return [entry for entry in entries if not _is_thinking(entry)]


def last_said(messages: Sequence[Message], role: str) -> str:
    for message in reversed(messages):
        if message.role == role:
            return message.content
    return ""


def _message(entry: Any) -> Message:
    if isinstance(entry, Message):
        return entry
    fields = {}
    if isinstance(entry, Mapping):
        fields = {str(key).strip().casefold(): value for key, value in entry.items()}
    role = role_name(fields.get("role") or fields.get("from"))
    contents = [fields[key] for key in _CONTENT_KEYS if key in fields]
    if role and contents:
        return Message(role, content_text(contents[0]))
    if role and any(key in fields for key in _WORDLESS_KEYS):
        return Message(role, "")
    raise VoiceswitchError(f"{_SHAPE}; got {as_text(entry)[:60]!r}.")


def content_text(content: Any) -> str:
    """Give the words of a message. Of a list of parts, those are the text parts: no images, tool calls or thinking."""
    content = _parts_with_thinking(content) or native(content)
    if isinstance(content, Mapping):
        raise VoiceswitchError(f"Expected text; got {as_text(content)[:60]!r}. Put quotes around text with a colon.")
    if not isinstance(content, list | tuple):
        return as_text(content)
    parts = (part.get("text") if isinstance(part, Mapping) else part for part in content if not _is_thinking(part))
    return "\n\n".join(as_text(part) for part in parts if not is_blank(part))


def _is_thinking(entry: Any) -> bool:
    """Whether a message, or a part of one, says that it is thinking."""
    if not isinstance(entry, Mapping):
        return False
    kinds = as_text(entry.get("type")), as_text(entry.get("channel"))
    return entry.get("thought") is True or any(map(_THINKING.search, kinds))


def _parts_with_thinking(cell: Any) -> list[Any]:
    """The parts that a spreadsheet's cell holds as JSON, if one is thinking. Other JSON may be the model's answer."""
    if not isinstance(cell, str) or not _PARTS_IN_JSON.match(cell):
        return []
    try:
        parts = json.loads(cell, strict=False)
    except (ValueError, RecursionError):
        return []
    kinds = {as_text(part.get("type")) for part in parts if isinstance(part, Mapping)}
    return parts if kinds & {"thinking", "reasoning"} else []
