"""The parts of a prompt under its chat template."""

from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

from voiceswitch.core.interventions.knockout import Hidden, hiding

SYSTEM, USER_HEADER, QUESTION = "system prompt", "user header", "question"
TURN_END, ASSISTANT_HEADER = "turn end", "assistant header"
PARTS = (SYSTEM, USER_HEADER, QUESTION, TURN_END, ASSISTANT_HEADER)
WHOLE_TEMPLATE = "whole template"  # every part but the question
SPANS = (*PARTS, WHOLE_TEMPLATE)


class Spans(NamedTuple):
    """The part that each token of a prompt lies in. The first lies in none, nor do a conversation's earlier turns."""

    parts: tuple[str | None, ...]

    def positions(self, span: str) -> list[int]:
        names = set(PARTS) - {QUESTION} if span == WHOLE_TEMPLATE else {span}
        return [position for position, part in enumerate(self.parts) if part in names]

    def hidden(self, span: str) -> Hidden:
        return hiding(self.positions(span), len(self.parts))


def common_length(*sequences: Sequence[Hashable]) -> int:
    """How many first tokens, or characters, they all have in common."""
    columns = zip(*sequences, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
