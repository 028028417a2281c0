"""Reading JSON and JSON Lines as lists of entries."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.columns import MESSAGES, count_known, find_column
from voiceswitch.tables.text import check_size, lines_of, open_text


def json_entries(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """The numbered entries of a JSON file, which is held in memory whole."""
    check_size(path)
    with open_text(path, encoding) as stream:
        text = stream.read()
    if not text.strip():
        return iter(())
    try:
        document = _parse(text, path)
    except VoiceswitchError as error:
        # JSON Lines is often saved as .json.
        if isinstance(error.__cause__, json.JSONDecodeError) and error.__cause__.msg == "Extra data":
            return _lines(path, encoding)
        raise
    return enumerate(_entries(document, path), start=1)


def json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as stream:
        indented = stream.readline(80).strip() in ("[", "{")  # ordinary JSON under the wrong suffix
    return json_entries(path, encoding) if indented else _lines(path, encoding)


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as stream:
        for number, line in enumerate(lines_of(stream, path), start=1):
            # Files that were joined together keep their byte-order marks.
            if text := line.lstrip("\ufeff").strip():
                yield number, _parse(text, path, number)


def _parse(text: str, path: Path, line: int | None = None) -> Any:
    where = f"{path}, line {line}" if line else path
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, strict=False)
    except json.JSONDecodeError as error:
        raise VoiceswitchError(
            f"{path}, line {line or error.lineno}: not valid JSON ({error.msg}, at character {error.colno}). "
            + ("Each line must hold one whole entry." if line else "Check the commas and quotes there.")
        ) from error
    except ValueError as error:
        raise VoiceswitchError(f"{where}: {error}") from error
    except RecursionError as error:
        raise VoiceswitchError(f"{where}: the JSON is nested too deeply. Flatten it.") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"'{key}' is given twice in one object. Keep one.")
        mapping[key] = value
    return mapping


def _entries(document: Any, path: Path) -> list[Any]:
    """A list; a list under a key; one list or numbered mapping for each column, as pandas writes; or one entry."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if find_column(document, MESSAGES[:1], path):
        return [document]
    values = list(document.values())
    if values and all(isinstance(value, dict) and all(map(str.isdigit, value)) for value in values):
        return [{name: column.get(row) for name, column in document.items()} for row in values[0]]
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == len(values) > 1 and len(set(map(len, lists))) == 1 and count_known(document):
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    tables = [value for value in lists if any(isinstance(entry, dict | list) for entry in value)] or lists
    if len(tables) == 1 and not count_known(name for name, value in document.items() if isinstance(value, str)):
        return tables[0]
    return [document]
