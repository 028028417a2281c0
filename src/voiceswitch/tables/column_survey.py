"""What a column of responses holds, over the whole file."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.dialogues import is_dialogue
from voiceswitch.tables.messages import roles_in
from voiceswitch.tables.reply_cells import is_wrapping, responses_in
from voiceswitch.tables.structures import structure

_MOST = 0.9  # a few cells of any shape may be a model's own words
_PRINTED_OBJECT = re.compile(
    r"\[?[A-Z]\w+\(\w+=|content=['\"].* additional_kwargs=", re.DOTALL
)  # an SDK's, or LangChain's


@dataclass
class ColumnSurvey:
    name: str
    counts: Counter[str] = field(default_factory=Counter)  # of cells, by what they hold
    roles: set[str] = field(default_factory=set)
    example: Any = None  # of a structure that no reader knows

    def add(self, cell: Any, prompt: Any, rivals: Mapping[str, Any]) -> None:
        """`rivals` are the row's cells in other columns that could hold a response."""
        is_filled = not is_blank(cell)
        for name, rival in rivals.items():
            if not is_blank(rival):
                self.counts[f"{'beside' if is_filled else 'only'} {name}"] += 1
        if is_filled:
            self.counts.update(["filled", *self._kinds(cell, prompt)])

    def mostly(self, kind: str, share: float = _MOST) -> bool:
        return self.counts[kind] > 0 and self.counts[kind] >= share * self.counts["filled"]

    def stands_in(self, rival: str) -> bool:
        """Whether that column is filled just where this one is not."""
        return bool(self.counts[f"only {rival}"]) and not self.counts[f"beside {rival}"]

    def _kinds(self, cell: Any, prompt: Any) -> list[str]:
        value = structure(cell)
        if value is None:
            return self._kinds_of_text(cell, prompt) if isinstance(cell, str) else []
        roles = roles_in(value)
        self.roles |= roles
        if "user" in roles or len(roles - {"assistant", "tool"}) > 1:
            return ["conversation"]
        if isinstance(cell, str) and not is_wrapping(value):
            if isinstance(value, list) and all(isinstance(each, str | list) for each in value):
                return ["written list"]
            self.example = self.example or value
            return ["unknown"]
        kinds = ["mapping" if isinstance(value, dict) else "list"]
        if len(responses_in(value, self.name)) > 1:
            kinds.append("samples")
        return kinds

    def _kinds_of_text(self, text: str, prompt: Any) -> list[str]:
        if _PRINTED_OBJECT.match(text):
            return ["printed object"]
        # Beside another prompt, both speakers are a base model's invention.
        if is_dialogue(text) and as_text(prompt).strip() in text:
            return ["dialogue"]
        return ["echo"] if repeats_prompt(text, prompt) else []


def repeats_prompt(text: str, prompt: Any) -> bool:
    """Whether a text is a prompt of several words and then its continuation, as a text-generation pipeline gives it."""
    return isinstance(prompt, str) and len(prompt.split()) > 2 and text.startswith(prompt)
