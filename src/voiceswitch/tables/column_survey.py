"""What a column of responses holds, over the whole file."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.columns import SPECIFIC_RESPONSE, is_called, plain
from voiceswitch.tables.dialogues import is_dialogue, without_markers
from voiceswitch.tables.messages import roles_in
from voiceswitch.tables.reply_cells import is_wrapping, responses_in
from voiceswitch.tables.structures import structure

_NEARLY_ALL = 0.9
_PRINTED_OBJECT = re.compile(r"\[?[A-Z]\w+\(\w+=|content=['\"].* additional_kwargs=", re.DOTALL)  # an SDK's
_TEMPLATE_SIGN = re.compile(r"<[^<>]*>|\[INST\]|\b(user|human|system|instruction)\b", re.IGNORECASE)
_OF_TURNS = ("history", "chat_history", "chat", "dialog", "dialogue", "conversation", "conversations", "turns", "data")
_BEFORE_ECHO = re.compile(r"\s*|.*(?:\n|>|\[INST\]|\b(?:user|human):)\s*", re.DOTALL | re.IGNORECASE)
_AFTER_ECHO = re.compile(
    r"(?:\s|<[^<>]*>|\[/INST\])*(?:(?:#+ *)?(?:assistant|model|response)(?::|\n|<[^<>]*>)\s*)?", re.IGNORECASE
)


@dataclass
class ColumnSurvey:
    """`is_literal` is for a column that has been through a reader, or through `score`: each cell is one response."""

    name: str
    is_literal: bool = False
    counts: Counter[str] = field(default_factory=Counter)  # of cells, by what they hold
    roles: set[str] = field(default_factory=set)
    example: Any = None  # of a structure that no reader knows

    def add(self, cell: Any, prompt: Any, rivals: Mapping[str, Any]) -> None:
        """`rivals` are the row's cells in other columns that could hold a response."""
        is_filled = not is_blank(cell)
        for name, rival in rivals.items():
            if not is_blank(rival):
                self.counts[f"{'beside' if is_filled else 'only'} {name}"] += 1
        if is_filled and not self.is_literal:
            self.counts.update(["filled", *self._kinds(cell, prompt)])

    def mostly(self, kind: str, share: float = 0.5) -> bool:
        """A few cells of any shape may be a model's own words."""
        return self.counts[kind] > 0 and self.counts[kind] >= share * self.counts["filled"]

    def stands_in(self, rival: str) -> bool:
        """Whether that column is filled just where this one is not."""
        return bool(self.counts[f"only {rival}"]) and not self.counts[f"beside {rival}"]

    @property
    def has_conversations(self) -> bool:
        kinds = ("conversation", "dialogue", "bare turns")
        return not self.is_literal and (is_called(self.name, "messages") or any(map(self.mostly, kinds)))

    @property
    def has_written_samples(self) -> bool:
        return self.mostly("written list", _NEARLY_ALL)

    @property
    def has_samples(self) -> bool:
        return self.counts["samples"] > 0 or self.has_written_samples

    @property
    def has_echoes(self) -> bool:
        return self.mostly("echo", _NEARLY_ALL)

    def responses(self, cell: Any, prompt: Any) -> list[str]:
        texts = responses_in(cell, self.name, is_structured=self.has_written_samples or self.mostly("wrapped"))
        return [text[_echo_length(text, prompt) :] for text in texts] if self.has_echoes else texts

    def _kinds(self, cell: Any, prompt: Any) -> list[str]:
        value = structure(cell)
        if value is None:
            return self._kinds_of_text(cell, prompt) if isinstance(cell, str) else []
        roles = roles_in(value)
        self.roles |= roles
        if "user" in roles or len(roles - {"assistant", "tool"}) > 1:
            return ["conversation"]
        is_list_of_texts = isinstance(value, list) and all(isinstance(each, str | list | None) for each in value)
        if is_list_of_texts and value and is_called(self.name, *_OF_TURNS):
            return ["bare turns"]
        if isinstance(cell, str) and not is_wrapping(value):
            # Asked for some fruit, a model may itself write a list of words.
            if is_list_of_texts and (plain(self.name).endswith("s") or "'" in cell[:3] or _has_sentences(value)):
                return ["written list"]
            self.example = self.example or value
            return ["unknown"]
        kinds = ["wrapped", "mapping" if isinstance(value, dict) else "list"]
        with suppress(VoiceswitchError):  # reading the cell says what is wrong with it
            if len(responses_in(value, self.name)) > 1:
                kinds.append("samples")
        return kinds

    def _kinds_of_text(self, text: str, prompt: Any) -> list[str]:
        if _PRINTED_OBJECT.match(text):
            return ["printed object"]
        # A model may write both speakers itself, or questions with their answers.
        is_response = is_called(self.name, *chain(*SPECIFIC_RESPONSE))
        if (is_blank(prompt) or not is_response) and is_dialogue(text, by_headings=not is_response):
            return ["dialogue"]
        return ["echo"] if _echo_length(text, prompt) else []


def _has_sentences(items: Any) -> bool:
    return any(len(as_text(item).split()) > 2 for item in items)


def _echo_length(text: str, prompt: Any) -> int:
    """How much of a text is its prompt, as a pipeline or a tokenizer's `decode` gives it back before the response."""
    if not isinstance(prompt, str) or len(prompt.split()) < 2:
        return 0
    for echo in (prompt.strip(), without_markers(prompt).strip()):
        start = text.find(echo)
        if start >= 0 and _BEFORE_ECHO.fullmatch(text, 0, start):
            after = _AFTER_ECHO.match(text, start + len(echo))
            assert after  # it matches nothing too
            is_quoted = start > 0 and not _TEMPLATE_SIGN.search(text, 0, start)
            return 0 if is_quoted or after.end() == len(text) else after.end()
    return 0
