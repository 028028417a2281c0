"""Attention knockout: chosen heads cannot see some tokens of the prompt."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voiceswitch.core.digest import digest

NEVER = 1 << 30  # a position that no text reaches

# For each of a prompt's first tokens, the first position that cannot see it. The tokens after them stay visible.
Hidden = tuple[int, ...]


class Head(NamedTuple):
    layer: int
    number: int  # among the layer's query heads

    def __str__(self) -> str:
        return f"{self.layer}.{self.number}"


@dataclass(frozen=True)
class Knockout:
    """It edits a mask and no output, so a row may have it beside an `Intervention`."""

    heads: tuple[Head, ...]
    hidden: Hidden

    @cached_property
    def key(self) -> str:
        return digest("knockout", sorted(self.heads), self.hidden)

    @cached_property
    def table(self) -> np.ndarray:
        """Layers by heads, as far as it has any: whether each is knocked out."""
        places = np.array(self.heads, int).reshape(-1, 2)
        table = np.zeros(places.max(0, initial=-1) + 1, bool)
        table[tuple(places.T)] = True
        return table


def hiding(positions: Iterable[int], prompt_length: int) -> Hidden:
    """Hide each run of these positions from all that follow it, since later prompt tokens would pass its content on.

    The first token is an attention sink, and stays visible. The prompt's last token produces the response's first, so
    it is as blind as the response, though every token sees itself.
    """
    chosen = set(positions) - {0}
    hidden = [NEVER] * (max(chosen, default=-1) + 1)
    for position in chosen:
        run_end = position + 1
        while run_end in chosen:
            run_end += 1
        hidden[position] = max(position + 1, min(run_end, prompt_length - 1))
    return tuple(hidden)
