"""How an experiment sees what has come back for one pair of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from voiceswitch.core.direction import Direction
from voiceswitch.core.follow_ups import branches
from voiceswitch.core.formats import Condition, Format
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import Spans
from voiceswitch.method.arms import BASE, NO_TEMPLATE, Arm, focus_of
from voiceswitch.method.parameters import Method


class FixedEstimate(NamedTuple):
    """A direction or a choice. It is fixed once it is stored, or one more label would change every steered trial."""

    metadata: dict[str, Any]
    arrays: Arrays


class Evidence(NamedTuple):
    """The labels that an estimate would be made from now. If they change, the run says that it is outdated."""

    label: str
    responses: int


MakeEstimate = Callable[[], FixedEstimate | None]


class Results(ABC):
    """One pair of models, and its results so far."""

    name: str
    model: ModelInfo  # the instruct model
    has_base: bool
    steered: bool
    default_system: str | None
    given_direction: Direction | None
    judge: tuple[str, ...] = ()  # the name and version of the one whose labels these are
    continues_text = True  # a served model may only answer chats
    checks_empty_plain = False  # with a closing line break. A run that began without that check keeps its plan
    is_in_series = False  # the study's models are related, so they are no independent sample of models

    def __init__(self, settings: Method, prompts: Sequence[Prompt]) -> None:
        self.settings = settings
        self.branches = branches(prompts)
        self.prompts = list(self.branches)
        self.focus = focus_of(prompts)
        self.template = Condition("template", "instruct", Format(system=settings.system))
        self.memory: dict[tuple[Any, ...], Any] = {}

    @abstractmethod
    def rows(self, arm: Arm) -> pd.DataFrame:
        """The arm's stored first replies: the export's columns, `empty` and `COPY`, with a missing label as NaN."""

    def all_turns(self, arm: Arm) -> pd.DataFrame:
        """The arm's stored replies at every turn, in every branch."""
        return self.rows(arm)

    def replies(self) -> pd.DataFrame:
        """The same for all the arms that are measured. Without a stored plan, only the template's is known."""
        return self.all_turns(self.arm(self.template))

    @abstractmethod
    def done(self, arms: Iterable[Arm]) -> bool:
        """Whether all their trials have been sampled and put to the judge."""

    @abstractmethod
    def refusal(self, condition: Condition) -> str | None:
        """Why this pair cannot be run under the condition, if it cannot."""

    @abstractmethod
    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        """The mean activation of each unsteered, non-empty response, at the middle layer."""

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
    def fixed(self, name: str, make: MakeEstimate, evidence: Evidence | None = None) -> FixedEstimate | None:
        """The estimate stored under the name. If there is none, planning stores what `make` gives."""

    def model_of(self, condition: Condition) -> ModelInfo | None:
        """The model that samples under the condition. Stand-in results have none."""
        return None

    def spans(self, prompt: Prompt) -> Spans | str | None:
        """The parts of the prompt under the template, or why it has none, or None if it has not been split yet."""
        return None

    @property
    def conditions(self) -> list[Condition]:
        base = [BASE] if self.has_base else []
        plain = [NO_TEMPLATE] if self.continues_text else []
        return [*base, *plain, self.template]

    @property
    def is_greedy(self) -> bool:
        """A server may not heed the temperature."""
        return self.settings.temperature == 0 and not self.model.is_served

    def group_of(self, arm: Arm, opening: Prompt) -> list[Prompt]:
        """The branches that one of the arm's prompts stands for."""
        return arm.branches.get(opening) or self.branches.get(opening, [opening])

    def arm(self, condition: Condition, prompts: Sequence[Prompt] | None = None, **more: Any) -> Arm:
        """An arm on the prompts in focus with the study's repetitions, unless others are given."""
        more.setdefault("reps", self.settings.reps)
        groups = branches(self.focus if prompts is None else prompts)
        several = {opening: group for opening, group in groups.items() if len(group) > 1}
        return Arm(condition, list(groups), branches=several, **more)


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
