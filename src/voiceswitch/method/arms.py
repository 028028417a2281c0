"""What an experiment asks for, and how it sees what has come back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from voiceswitch.core.direction import Direction
from voiceswitch.core.formats import PLAIN, Condition, Format
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import SELF_REFERENCE, Prompt
from voiceswitch.core.steer import Steer
from voiceswitch.method.parameters import Method

BASE = Condition("base", "base", PLAIN)
NO_TEMPLATE = Condition("plain", "instruct", PLAIN)
UNSTEERED = "unsteered"


@dataclass(frozen=True, eq=False)
class Arm:
    """Trials under one condition and one intervention. The condition, name and purpose tell it from all others."""

    condition: Condition
    prompts: Sequence[Prompt]
    reps: int
    name: str = UNSTEERED
    purpose: str = "measure"  # or "fit" or "choose", each with random streams of its own
    steers: Mapping[str, Steer] = field(default_factory=dict)  # by prompt id
    alpha: float | None = None
    layer: int | None = None

    @property
    def full_name(self) -> str:
        return self.name if self.purpose == "measure" else f"{self.purpose}:{self.name}"


Need = Arm | Reading


class FixedEstimate(NamedTuple):
    """An estimate or a choice that is fixed once it is first stored."""

    metadata: dict[str, Any]
    arrays: Arrays


class Results(ABC):
    """One pair of models, and its results so far."""

    name: str
    model: ModelInfo  # the instruct model
    has_base: bool
    steered: bool
    default_system: str | None
    given_direction: Direction | None

    def __init__(self, settings: Method, prompts: Sequence[Prompt]) -> None:
        self.settings, self.prompts = settings, list(prompts)
        self.template = Condition("template", "instruct", Format(system=settings.system))
        self.memory: dict[tuple[Any, ...], Any] = {}

    @abstractmethod
    def rows(self, arm: Arm) -> pd.DataFrame:
        """The arm's stored responses: the export's columns, with a missing label as NaN."""

    @abstractmethod
    def done(self, arms: Iterable[Arm]) -> bool:
        """Whether all their trials have been sampled and put to the judge."""

    @abstractmethod
    def refusal(self, condition: Condition) -> str | None:
        """Why this pair cannot be run under the condition, if it cannot."""

    @abstractmethod
    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        """Of unsteered, non-empty responses, at the middle layer."""

    @abstractmethod
    def reading(
        self, key: str, keep: str, after: Condition | None = None, other: Condition | None = None, **what: Any
    ) -> Reading:
        """A reading of the response with that key, after its own prompt or as another condition puts it."""

    @abstractmethod
    def intervention(self, arm: Arm, prompt_id: str) -> Intervention | None:
        """What the arm's trials of that prompt were planned with."""

    @abstractmethod
    def arrays(self, readings: Sequence[Reading]) -> list[Arrays] | None:
        """Their results, once all are stored."""

    @abstractmethod
    def keep(self, name: str, make: Callable[[], FixedEstimate | None]) -> FixedEstimate | None:
        """What is stored under the name; failing that, what `make` gives, which is then stored."""

    @property
    def conditions(self) -> list[Condition]:
        return [BASE] * self.has_base + [NO_TEMPLATE, self.template]

    @property
    def focus(self) -> list[Prompt]:
        return focus_of(self.prompts)

    def arm(self, condition: Condition, prompts: Sequence[Prompt] | None = None, **more: Any) -> Arm:
        """On the prompts in focus, unless others are given."""
        return Arm(condition, self.focus if prompts is None else prompts, **{"reps": self.settings.reps, **more})


def focus_of(prompts: Sequence[Prompt]) -> list[Prompt]:
    """The prompts that voices are measured and steered on: the self-reference ones, or else all but the controls."""
    chosen = [prompt for prompt in prompts if prompt.kind == SELF_REFERENCE]
    return chosen or [prompt for prompt in prompts if prompt.kind != "control"] or list(prompts)


def answers(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows["empty"]]


def non_degenerate(rows: pd.DataFrame) -> pd.DataFrame:
    """Answers that were judged and are not degenerate."""
    return rows[rows["degenerate"] == 0]


def span_of(row: Any, voice: str) -> tuple[int, int] | None:
    """The sentence that decided a row's label, if it has the voice."""
    start, end = row[f"{voice}_start"], row[f"{voice}_end"]
    return (int(start), int(end)) if row[voice] == 1 and pd.notna(start) else None


Step = TypeVar("Step", bound=Callable[..., Any])


def remembered(step: Step) -> Step:
    """Several experiments take the same step on the same results: do it once."""

    @wraps(step)
    def once(results: Results, *arguments: Any) -> Any:
        key = (step, *arguments)
        if key not in results.memory:
            results.memory[key] = step(results, *arguments)
        return results.memory[key]

    return cast(Step, once)
