"""Reading JSON and JSON Lines as lists of entries. The `json` module parses; this finds the entries in the result."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.columns import count_known, find_column
from voiceswitch.tables.text import MAX_BYTES, check_size, lines_of, open_text

_BLOCK = 1 << 20  # characters
_BETWEEN_ITEMS = re.compile(r"\s*([,\]])\s*")

FindEntries = Callable[[Any], list[Any]]  # in a whole document


def json_entries(path: Path, encoding: str, find_entries: FindEntries) -> Iterator[tuple[int, Any]]:
    """Give the numbered entries of a JSON file. A long list is read an item at a time, and any other file whole."""
    given = 0
    with suppress(ValueError, RecursionError):  # reading it whole then says what is wrong, and where
        for given, item in enumerate(_items_of_long_list(path, encoding), start=1):
            yield given, item
        if given:
            return
    yield from islice(_entries_of_whole_file(path, encoding, find_entries), given, None)


def _items_of_long_list(path: Path, encoding: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    with open_text(path, encoding) as stream:
        text = stream.read(_BLOCK)
        opening = re.match(r"\s*\[\s*(?=\{)", text)
        if not opening or len(text) < _BLOCK:
            return
        place = opening.end()
        while True:
            try:
                item, end = decoder.raw_decode(text, place)
                following = _BETWEEN_ITEMS.match(text, end)
            except json.JSONDecodeError:
                following = None
            is_cut = not following or (following[1] == "," and following.end() == len(text))
            if is_cut:
                more = stream.read(max(_BLOCK, len(text) - place))
                if not more or len(text) - place > MAX_BYTES:
                    raise ValueError("an item is faulty")
                text, place = text[place:] + more, 0
                continue
            assert following
            place = following.end()
            if following[1] == "]" and (text[place:] + stream.read(_BLOCK)).strip():
                raise ValueError("something follows the list")
            yield item
            if following[1] == "]":
                return


def _entries_of_whole_file(path: Path, encoding: str, find_entries: FindEntries) -> Iterator[tuple[int, Any]]:
    check_size(path)
    with open_text(path, encoding) as stream:
        text = stream.read()
    if not text.strip():
        return iter(())
    try:
        document = _parse(text, path)
    except VoiceswitchError as error:
        cause = error.__cause__
        if isinstance(cause, json.JSONDecodeError) and cause.msg == "Extra data":  # JSON Lines, saved as .json
            is_indented = text.lstrip().partition("\n")[0].strip() == "{"  # as jq writes a stream of objects
            return _objects_in_a_row(text, path) if is_indented else _entry_on_each_line(path, encoding)
        raise
    return enumerate(find_entries(document), start=1)


def _objects_in_a_row(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    for number, piece in enumerate(re.split(r"(?<=\n\})\s*\n(?=\{)", text), start=1):
        yield number, _parse(piece, path)


def json_lines(path: Path, encoding: str, find_entries: FindEntries) -> Iterator[tuple[int, Any]]:
    """Give the entries of a JSON Lines file, each with the number of its line."""
    with open_text(path, encoding) as stream:
        first_line = stream.readline(80).strip()
    if first_line in ("[", "{"):  # ordinary JSON, saved as .jsonl
        return json_entries(path, encoding, find_entries)
    return _entry_on_each_line(path, encoding)


def _entry_on_each_line(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as stream:
        for number, line in enumerate(lines_of(stream, path), start=1):
            text = line.lstrip("\ufeff").strip()  # files that were joined together keep their byte-order marks
            if text:
                yield number, _parse(text, path, number)


def _parse(text: str, path: Path, line: int | None = None) -> Any:
    """Parse a whole file or, given its number, one line."""
    where = f"{path}, line {line}" if line else path
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, strict=False)
    except json.JSONDecodeError as error:
        fix = "Each line must hold one whole entry." if line else "Check the commas and quotes there."
        raise VoiceswitchError(
            f"{path}, line {line or error.lineno}: not valid JSON ({error.msg}, at character {error.colno}). {fix}"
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


def entries_of(document: Any, path: Path) -> list[Any]:
    """Find the entries of a document, in whichever of the usual layouts it has."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or find_column(document, [["messages"]], path):
        return [document]
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:  # pandas, with orient="split"
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if (
        document
        and all(isinstance(row, dict) and count_known(row) for row in document.values())
        and not count_known(document)
    ):
        return [{"id": name, **row} for name, row in document.items()]  # rows under their ids
    if _has_numbered_columns(document):
        first_column = next(iter(document.values()))
        return [_numbered_row(document, number) for number in first_column]
    if _has_listed_columns(document):
        rows = zip(*document.values(), strict=True)
        return [dict(zip(document, row, strict=True)) for row in rows]
    wrapped = _wrapped_list(document)
    return [document] if wrapped is None else wrapped


def _has_numbered_columns(document: dict[str, Any]) -> bool:
    """Recognise what pandas writes: `{"response": {"0": "Hi", "1": "Ho"}}`."""
    for column in document.values():
        if not isinstance(column, dict) or not all(key.isdigit() for key in column):
            return False
    return len(document) > 0


def _numbered_row(document: dict[str, Any], number: str) -> dict[str, Any]:
    return {name: column.get(number) for name, column in document.items()}


def _has_listed_columns(document: dict[str, Any]) -> bool:
    """Recognise `{"id": [1, 2], "response": ["Hi", "Ho"]}`."""
    if len(document) < 2 or not all(isinstance(column, list) for column in document.values()):
        return False
    lengths = {len(column) for column in document.values()}
    return len(lengths) == 1 and count_known(document) > 0


def _wrapped_list(document: dict[str, Any]) -> list[Any] | None:
    """Find the one list of entries in `{"version": 1, "data": [...]}`."""
    keys_of_texts = [key for key, value in document.items() if isinstance(value, str)]
    if count_known(keys_of_texts):  # the document is itself an entry
        return None
    lists = [value for value in document.values() if isinstance(value, list)]
    candidates = [entries for entries in lists if _is_nested(entries)] or lists
    return candidates[0] if len(candidates) == 1 else None


def _is_nested(entries: list[Any]) -> bool:
    return any(isinstance(entry, dict | list) for entry in entries)
