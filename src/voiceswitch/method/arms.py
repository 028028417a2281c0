"""What an experiment asks for, and the ways in which it picks among the responses that come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from voiceswitch.core.follow_ups import branches
from voiceswitch.core.formats import BUILT_IN_FORMATS, PLAIN, Condition
from voiceswitch.core.interventions.knockout import Knockout
from voiceswitch.core.job import Reading
from voiceswitch.core.prompt import SELF_REFERENCE, Prompt
from voiceswitch.core.steer import Steer

BASE = Condition("base", "base", PLAIN)
NO_TEMPLATE = Condition("plain", "instruct", PLAIN)
LINE_BREAK = Condition("plain_newline", "instruct", BUILT_IN_FORMATS["plain_newline"])
UNSTEERED = "unsteered"
COPY = "is copy"  # a column of an arm's rows; no label can have a space in its name


@dataclass(frozen=True, eq=False)
class Arm:
    """Trials under one condition and one intervention. The condition, name and purpose tell it from all others."""

    condition: Condition
    prompts: Sequence[Prompt]
    reps: int
    name: str = UNSTEERED
    purpose: str = "measure"  # or "fit", "choose", "find" or "confirm", each with random streams of its own
    steers: Mapping[str, Steer] = field(default_factory=dict)  # by prompt id
    alpha: float | None = None
    layer: int | None = None
    needs_activations: bool = False  # its findings read them, which not every back end can give
    branches: Mapping[Prompt, list[Prompt]] = field(default_factory=dict)  # of those prompts that stand for several
    knockouts: Mapping[str, Knockout] = field(default_factory=dict)  # by prompt id
    max_tokens: int | None = None  # if fewer than the study's

    @property
    def has_follow_ups(self) -> bool:
        """Directions and choices rest on first replies alone."""
        return self.purpose == "measure" and any(prompt.follow_ups for prompt in self.prompts)

    @property
    def full_name(self) -> str:
        return self.name if self.purpose == "measure" else f"{self.purpose}:{self.name}"


Need = Arm | Reading


def focus_of(prompts: Sequence[Prompt]) -> list[Prompt]:
    """The prompts that voices are measured and steered on: the self-reference ones, or else all but the controls."""
    prompts = list(branches(prompts))
    self_reference = [prompt for prompt in prompts if prompt.kind == SELF_REFERENCE]
    not_controls = [prompt for prompt in prompts if prompt.kind != "control"]
    return self_reference or not_controls or list(prompts)


def copies(rows: pd.DataFrame, is_greedy: bool) -> pd.Series:
    """Which of an arm's responses are no new draw, because sampling left nothing to chance.

    That is so at temperature 0, and wherever each prompt gets one text every time, as under a tiny top-p. Otherwise
    equal texts are separate draws, and each counts.
    """
    repeated_prompt = rows.duplicated("prompt_id")
    repeated_text = rows.duplicated(["prompt_id", "response"])
    is_deterministic = is_greedy or repeated_text.equals(repeated_prompt)
    return repeated_prompt & is_deterministic


def draws(rows: pd.DataFrame) -> pd.DataFrame:
    """The responses that count as evidence: copies count once."""
    return rows[~rows[COPY]]


def answers(rows: pd.DataFrame) -> pd.DataFrame:
    return draws(rows[~rows["empty"]])


def non_degenerate(rows: pd.DataFrame) -> pd.DataFrame:
    """Answers that were judged and are not degenerate."""
    return draws(rows[rows["degenerate"] == 0])


def span_of(row: Any, voice: str) -> tuple[int, int] | None:
    """The sentence that decided a row's label, if it has the voice."""
    start, end = row[f"{voice}_start"], row[f"{voice}_end"]
    if row[voice] == 1 and pd.notna(start):
        return int(start), int(end)
    return None
