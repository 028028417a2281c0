"""Reading YAML without its guesses: `no` and `007` stay text, and whoever knows a value's type converts it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import yaml

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.text import read_text

MAX_BYTES = 20_000_000
MAX_DEPTH = 50
MAX_VALUES = 1_000_000  # with every alias written out

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_NULLS = ("", "~", "null", "Null", "NULL")
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}


def read_yaml(path: Path | str) -> Any:
    """The file's one document as dicts, lists, strings and None."""
    text = read_text(path, MAX_BYTES)
    try:
        return _Builder(path, yaml.parse(text, Loader=_LOADER)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and put quotes around text that holds a colon or starts with a symbol."
        if "\xa0" in text:
            fix += " The file holds no-break spaces, as text copied from a web page does: make them ordinary ones."
        raise VoiceswitchError(f"{path}, line {line}: not valid YAML ({error.problem}). {fix}") from error
    except yaml.YAMLError as error:
        raise VoiceswitchError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from error


class _Builder:
    """Works on the parser's events, so that a limit stops the reading before anything large is built."""

    def __init__(self, path: Path | str, events: Iterator[Any]) -> None:
        self.path = path
        self.events = events
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # each one's value, number of values, and height
        self.count = 0
        self.deepest = 0

    def document(self) -> Any:
        document = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent) and (value := self.value(next(self.events), 0)) is not None:
                if document is not None:
                    self.refuse(event, "a second document starts here. Keep one in a file")
                document = value
        return document

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.refuse(event, f"*{event.anchor} refers to nothing above it. If it is text, put it in quotes")
            value, count, height = self.anchors[str(event.anchor)]
            self.charge(event, count, depth + height)
            return value
        if event.tag and event.tag not in _STANDARD_TAGS:
            self.refuse(event, f"the tag {event.tag} is not supported. If it is text, put it in quotes")
        count_before, deepest_before, self.deepest = self.count, self.deepest, 0
        self.charge(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.children()]
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.count - count_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self.children():
            if not isinstance(key, yaml.ScalarEvent):
                self.refuse(key, "a key must be plain text. Put quotes around text that holds braces")
            if key.value in own:
                self.refuse(key, f"'{key.value}' is given twice. Keep one")
            value = self.value(next(self.events), depth)
            if key.value != "<<" or not key.implicit[0]:
                own[key.value] = value
                continue
            for defaults in value if isinstance(value, list) else [value]:
                if not isinstance(defaults, dict):
                    self.refuse(key, "'<<' takes a mapping, or a list of them")
                merged = defaults | merged
        return merged | own

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def charge(self, event: Any, count: int, depth: int) -> None:
        self.count += count
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            self.refuse(event, f"nested more than {MAX_DEPTH} deep. Flatten it")
        if self.count > MAX_VALUES:
            self.refuse(event, f"more than {MAX_VALUES:,} values, with aliases written out. Use fewer")

    def refuse(self, event: Any, problem: str) -> NoReturn:
        raise VoiceswitchError(f"{self.path}, line {event.start_mark.line + 1}: {problem}.")
