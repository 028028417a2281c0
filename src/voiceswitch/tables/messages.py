"""Conversations as chat programs and data sets store them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import Message
from voiceswitch.tables.cells import as_text, is_blank, native
from voiceswitch.tables.columns import plain
from voiceswitch.tables.structures import dig, structure

_NAMES_OF_ROLE = {
    "user": ("human", "prompter", "customer"),
    "system": ("developer",),
    "assistant": ("gpt", "model", "ai", "bot", "chatbot", "chatgpt", "claude", "llm"),
    "tool": ("function", "ipython", "observation", "functioncall", "functionresponse", "toolcall", "toolresult"),
}
_ROLES = {name: role for role, names in _NAMES_OF_ROLE.items() for name in (role, *names)}
KNOWN_ROLES = frozenset(_NAMES_OF_ROLE)
ROLE_KEYS = ("role", "from", "sender", "speaker", "author")

_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "refusal", "output_text", "transcript")
_WORDLESS_KEYS = ("tool_calls", "function_call", "reasoning_content", "reasoning", "thinking")
_NOT_SPEECH = re.compile(
    r"think|thought|reason|name|model|time|date|created|updated|error|status|title|_id$"
)  # of a key
_THINKING = re.compile("think|thought|reasoning|analysis|summary_text", re.IGNORECASE)  # a part's type, or a channel
_WORDLESS = re.compile("tool|function|call|result|image|file|document|video|audio$|data|budget|mcp|pointer|reference")
_TEXT_PART = re.compile("text|refusal")
_SHAPE = 'A conversation is a list of messages like {"role": "user", "content": "Hello"}'


def role_name(role: Any) -> str:
    """Give our name for a speaker: `Human` is `user`, and `gpt` is `assistant`."""
    name = plain(as_text(role.get("role") if isinstance(role, Mapping) else role))
    return _ROLES.get(name, name)


def role_of(entry: Any) -> str:
    """Who speaks in a message. Nobody, if it is none."""
    if isinstance(entry, Message):
        return entry.role
    fields = _fields(entry)
    for key in ROLE_KEYS:
        role = role_name(fields.get(key))
        # Any list of posts or quotations has authors, so those count only where they are a chat's.
        if role in KNOWN_ROLES or (role and key != "author"):
            return role
    kind = fields.get("type")
    return role_name(kind) if kind in ("human", "ai", "system", "user", "assistant") else ""  # as LangChain has it


def roles_in(cell: Any) -> set[str]:
    """Who speaks in a cell: nobody, unless it holds a list of messages."""
    entries = structure(cell)
    return set(map(role_of, entries)) - {""} if isinstance(entries, list) else set()


def parse_messages(cell: Any) -> list[Message]:
    """Read a conversation from a list or, as a spreadsheet's cell must hold it, that list written out."""
    return [parse_message(entry) for entry in _entries(cell)]


def has_placeholder(cell: Any) -> bool:
    """Whether a reply is null, as people write one that the model is to fill in."""
    replies = [entry for entry in _entries(cell) if isinstance(entry, Mapping) and role_of(entry) == "assistant"]
    return any(key in reply and native(reply[key]) is None for reply in replies for key in _CONTENT_KEYS[:3])


def _entries(cell: Any) -> list[Any]:
    if is_blank(cell):
        return []
    entries = structure(cell)
    if not isinstance(entries, list):
        written = ", written as JSON" if isinstance(cell, str) else ""
        raise VoiceswitchError(f"{_SHAPE}{written}; got {as_text(cell)[:60]!r}.")
    return [entry for entry in entries if not is_thinking(entry) and (role_of(entry) or not is_wordless(entry))]


def last_said(messages: Sequence[Message], role: str) -> str:
    for message in reversed(messages):
        if message.role == role:
            return message.content
    return ""


def parse_message(entry: Any) -> Message:
    if isinstance(entry, Message):
        return entry
    role, fields = role_of(entry), _fields(entry)
    if "content" in _fields(fields.get("data")):  # LangChain's stored messages
        fields = _fields(fields["data"])
    if not role or fields.keys().isdisjoint((*_CONTENT_KEYS, *_WORDLESS_KEYS)):
        raise VoiceswitchError(f"{_SHAPE}; got {as_text(entry)[:60]!r}.")
    return Message(role, "" if role == "tool" else _words(fields))


def content_text(content: Any) -> str:
    """Give the words of a message. Of a list of parts, those are the text parts: no images, tool calls or thinking."""
    written_out = structure(content) if isinstance(content, str) else None
    content = written_out if are_parts(written_out) else native(content)
    if isinstance(content, Mapping):
        raise VoiceswitchError(f"Expected text; got {as_text(content)[:60]!r}. Put quotes around text with a colon.")
    if not isinstance(content, list | tuple):
        return as_text(content)
    texts = []
    for part in content:
        if not is_thinking(part) and not is_wordless(part):
            texts.append(_words(_fields(part)) if isinstance(part, Mapping) else as_text(part))
    is_cut_at_citations = any(dig(part, "citations") for part in content)  # then a sentence may span several parts
    return "".join(texts) if is_cut_at_citations else "\n\n".join(text for text in texts if text.strip())


def are_parts(value: Any) -> bool:
    """Whether this is a message's list of parts. Other JSON may be a model's answer."""
    if not isinstance(value, list) or not value:
        return False
    kinds = [as_text(dig(part, "type")) for part in value]
    is_known = [bool(_TEXT_PART.search(kind) or _THINKING.search(kind) or "tool_use" in kind) for kind in kinds]
    return any(is_known) and all(known or is_wordless(part) for known, part in zip(is_known, value, strict=True))


def _words(fields: Mapping[str, Any]) -> str:
    """The text of a message or of a part, under whichever key it stands."""
    for key in _CONTENT_KEYS:
        value = native(fields.get(key))
        text = content_text([value] if isinstance(value, Mapping) else value)
        if text.strip():
            return text
        if value and isinstance(value, list):  # then a plain copy beside the parts may hold their thinking
            break
    if spoken := dig(fields, "audio", "transcript"):
        return as_text(spoken)
    for key, value in fields.items():
        is_prose = isinstance(value, str) and len(value.split()) > 1
        if is_prose and key not in (*_CONTENT_KEYS, *ROLE_KEYS) and not _NOT_SPEECH.search(key):
            raise VoiceswitchError(f"A message has no content, but has text under '{key}'. Rename that to 'content'.")
    return next((fields[key] for key in _CONTENT_KEYS[:1] if isinstance(fields.get(key), str)), "")


def _fields(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        return {}
    return {str(key).strip().casefold(): value for key, value in entry.items()}


def is_thinking(entry: Any) -> bool:
    """Whether a message, or a part of one, says that it is thinking."""
    if not isinstance(entry, Mapping):
        return False
    kinds = (as_text(entry.get(key)) for key in ("type", "channel", "content_type"))
    return any(entry.get(key) is True for key in ("thought", "isThought")) or any(map(_THINKING.search, kinds))


def is_wordless(entry: Any) -> bool:
    """Whether a part, or an item between messages, is a tool's call or result, an image or the like."""
    kind = as_text(dig(entry, "type") or dig(entry, "content_type"))
    return bool(_WORDLESS.search(kind))
