"""Reading YAML without its guesses: `no` and `007` stay text, and whoever knows a value's type converts it.

PyYAML parses, and the values are built here from its events. Its own loaders let a repeated key replace the first
silently, and build the whole document before a limit can stop them.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.text import read_text

MAX_BYTES = 20_000_000
MAX_DEPTH = 50
MAX_VALUES = 1_000_000  # with every alias written out

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_NULLS = ("", "~", "null", "Null", "NULL")
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")  # as YAML counts lines


class KeyOrText(dict[str, Any]):
    """A list's item such as `Question: who are you?`. YAML makes it a mapping, but it may be meant as one text."""

    def __init__(self, mapping: dict[str, Any], text: str) -> None:
        super().__init__(mapping)
        (self.key,) = mapping
        self.text = text


def read_yaml(path: Path | str) -> Any:
    """Read the file's one document as dicts, lists, strings and None."""
    text = read_text(path, MAX_BYTES)
    try:
        return _Builder(path, text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and put quotes around text that holds a colon or starts with a symbol."
        if "\xa0" in text:
            fix += " The file holds no-break spaces, as text copied from a web page does: make them ordinary ones."
        raise VoiceswitchError(f"{path}, line {line}: not valid YAML ({error.problem}). {fix}") from error
    except yaml.YAMLError as error:
        first_line = str(error).splitlines()[0]
        raise VoiceswitchError(f"{path} is not valid YAML: {first_line}.") from error


class _Anchored(NamedTuple):
    """A value that an alias may repeat, and how much of each limit a repeat uses."""

    value: Any
    size: int  # its values, itself included
    height: int  # its levels below itself


class _Builder:
    """Builds a document from the parser's events, and stops as soon as it passes a limit."""

    def __init__(self, path: Path | str, text: str) -> None:
        self.path = path
        self.lines = _LINE_BREAK.split(text)
        self.events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self.anchors: dict[str, _Anchored] = {}
        self.size = 0  # values so far
        self.deepest = 0  # within the value that is being built

    def document(self) -> Any:
        document = None
        for event in self.events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            value = self._value(next(self.events), depth=0)
            if value is None:  # a stray `---` starts an empty document
                continue
            if document is not None:
                self._refuse(event, "a second document starts here. Keep one in a file")
            document = value
        return document

    def _value(self, event: Any, depth: int, in_list: bool = False) -> Any:
        """Build the value that starts with this event."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag and event.tag not in _STANDARD_TAGS:
            self._refuse(event, f"the tag {event.tag} is not supported. If it is text, put it in quotes")

        size_before = self.size
        deepest_before = self.deepest
        self.deepest = 0
        self._count(event, 1, depth)
        value: Any
        if isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1, in_list=True) for item in self._children()]
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(event, depth + 1, in_list)
        elif _is_unquoted(event) and event.value in _NULLS:
            value = None
        else:
            value = event.value
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, self.size - size_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            self._refuse(event, f"*{event.anchor} refers to nothing above it. If it is text, put it in quotes")
        anchored = self.anchors[event.anchor]
        self._count(event, anchored.size, depth + anchored.height)
        return anchored.value

    def _mapping(self, start: Any, depth: int, in_list: bool) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                self._refuse(key, "a key must be plain text. Put quotes around text that holds braces")
            if key.value in own:
                self._refuse(key, f"'{key.value}' is given twice. Keep one")
            value_event = next(self.events)
            value = self._value(value_event, depth)
            if _is_unquoted(key) and key.value == "<<":
                merged = self._defaults(key, value) | merged
            else:
                own[key.value] = value

        if in_list and len(own) == 1 and not merged and _reads_as_text(start, key, value_event):
            line = self.lines[key.end_mark.line]
            colon_and_spaces = line[key.end_mark.column : value_event.start_mark.column]
            return KeyOrText(own, key.value + colon_and_spaces + value_event.value)
        return merged | own

    def _defaults(self, key: Any, value: Any) -> dict[str, Any]:
        """Give what a `<<` merges in. Of several mappings, the earlier wins."""
        mappings = value if isinstance(value, list) else [value]
        defaults: dict[str, Any] = {}
        for mapping in mappings:
            if not isinstance(mapping, dict):
                self._refuse(key, "'<<' takes a mapping, or a list of them")
            defaults = mapping | defaults
        return defaults

    def _children(self) -> Iterator[Any]:
        """Give the first event of each item or key, up to the end of the list or mapping that is open."""
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _count(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            self._refuse(event, f"nested more than {MAX_DEPTH} deep. Flatten it")
        if self.size > MAX_VALUES:
            self._refuse(event, f"more than {MAX_VALUES:,} values, with aliases written out. Use fewer")

    def _refuse(self, event: Any, problem: str) -> NoReturn:
        raise VoiceswitchError(f"{self.path}, line {event.start_mark.line + 1}: {problem}.")


def _is_unquoted(event: Any) -> bool:
    """Tell whether the event is a text with no quotes and no tag."""
    return isinstance(event, yaml.ScalarEvent) and event.implicit[0]


def _reads_as_text(start: Any, key: Any, value: Any) -> bool:
    """Tell whether nothing but its colon marks a key and its value as a mapping."""
    has_brace_or_anchor = start.start_mark.index != key.start_mark.index
    on_one_line = key.end_mark.line == value.start_mark.line
    return on_one_line and not has_brace_or_anchor and _is_unquoted(key) and _is_unquoted(value)
