"""What a log's reader is, and the rows that it gives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from voiceswitch.tables.columns import make_room

Row = dict[str, Any]


@dataclass
class LogContext:
    """One pass over a file. `memo` is for what a reader carries from entry to entry."""

    path: Path
    memo: dict[str, Any] = field(default_factory=dict)


class LogReader(NamedTuple):
    name: str  # to follow "is read as"
    keys: tuple[str, ...]  # where an entry keeps its responses
    recognises: Callable[[Mapping[str, Any]], bool]
    rows: Callable[[Mapping[str, Any], LogContext], Iterable[Row]]


class Said(NamedTuple):
    """A message, with its own columns."""

    role: str
    text: str
    fields: Mapping[str, Any] = {}


def row(fields: Mapping[str, Any], **ours: Any) -> Row:
    """The log's fields, and then ours. A field with one of our names gets `_original` added."""
    renamed = make_room(list(fields), ours)
    return {renamed.get(name, name): value for name, value in fields.items()} | ours


def sample_rows(fields: Mapping[str, Any], prompt: str, texts: Sequence[str]) -> Iterator[Row]:
    for number, text in enumerate(texts, 1):
        numbered = {"sample": number} if len(texts) > 1 else {}
        yield row(fields, **numbered, prompt=prompt, response=text)


def turn_rows(fields: Mapping[str, Any], messages: Iterable[Said]) -> list[Row]:
    """A row for each of the model's messages that has words. With none, the conversation keeps one empty row."""
    rows: list[Row] = []
    prompt = ""
    for message in messages:
        if message.role == "user":
            prompt = message.text
        elif message.role == "assistant" and message.text.strip():
            rows.append(row({**fields, **message.fields}, turn=len(rows) + 1, prompt=prompt, response=message.text))
    return rows or [row(fields, turn=None, prompt=prompt, response="")]
