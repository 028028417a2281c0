"""A pair's results as the store holds them. Reports find an arm's trials in the stored plan; planning makes them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.follow_ups import as_transcript
from voiceswitch.core.formats import Condition, Format, Rendered
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Message, Prompt
from voiceswitch.core.spans import Spans
from voiceswitch.method.arms import COPY, Arm, copies
from voiceswitch.method.fitting import ALL_PROMPTS, unpacked
from voiceswitch.method.results import Evidence, FixedEstimate, MakeEstimate, Results
from voiceswitch.providers import api_named, is_served
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import Plan, PlannedTrial
from voiceswitch.store.run_store import Store
from voiceswitch.study.response_table import Gathered, gather
from voiceswitch.study.settings import PairSettings, Study, is_series, url_of

ESTIMATES = "kept/"  # how the names of fixed estimates begin in a run's metadata
CHECKS_EMPTY_PLAIN = "checks empty plain"


def is_described(store: Store, study: Study, pair: PairSettings) -> bool:
    """Whether the store knows what the pair's results rest on: its models, and any direction that was given."""

    def is_known(name: str) -> bool:
        known = store.metadata(f"model/{name}")
        if known and is_served(name):
            return known["info"]["commit"] == api_named(name, url_of(study, pair), role="model").identity
        return bool(known)

    has_models = all(is_known(name) for name in (pair.model, pair.base) if name)
    has_direction = not study.direction or store.metadata("given") is not None
    return has_models and has_direction


def given_direction(store: Store) -> Direction:
    """The run's own copy of the direction that its study was given."""
    vectors = {int(layer): vector for layer, vector in store.metadata_arrays("given").items()}
    return Direction(vectors, origin=store.metadata("given"))


def rendering_name(commit: str, instruct_commit: str, format: Format, prompt: Prompt) -> str:
    """Where a run stores a prompt as the weights of `commit` get it."""
    return "rendered/" + digest(commit, instruct_commit, astuple(format), prompt.messages)


class PairResults(Results):
    """One look at the store: what it has read once, it does not read again."""

    def __init__(self, study: Study, pair: PairSettings, store: Store, judges: Sequence[JudgeId]) -> None:
        super().__init__(study, study.prompts)
        instruct = store.metadata(f"model/{pair.model}")
        self.name = pair.name
        self.model = ModelInfo(**instruct["info"])
        self.models = {"instruct": self.model}
        if pair.base:
            self.models["base"] = ModelInfo(**store.metadata(f"model/{pair.base}")["info"])
        self.judge = judges[0]
        self.has_base = bool(pair.base)
        self.steered = pair.steer and not pair.is_served
        self.continues_text = instruct.get("continues_text", True)
        self.checks_empty_plain = bool(store.metadata(CHECKS_EMPTY_PLAIN))
        self.is_in_series = is_series(study)
        self.default_system = instruct["default_system"]
        self.given_direction = given_direction(store) if study.direction else None

        self._study, self._store, self._judges = study, store, judges
        self._arms: dict[tuple[Any, ...], Gathered] = {}
        self._renderings: dict[tuple[Condition, Prompt], Rendered | str | None] = {}
        self._asked: dict[str | None, tuple[Condition, Prompt]] = {}  # by a trial's key

    @abstractmethod
    def _conversation(self, arm: Arm, opening: Prompt, prompt: Prompt, rep: int) -> list[PlannedTrial]:
        """The trial of each turn at that place, as far as the plan has them. `prompt` is a branch of `opening`."""

    def trials(self, arm: Arm) -> list[PlannedTrial]:
        found = []
        for opening in arm.prompts:
            group = self.group_of(arm, opening) if arm.has_follow_ups else [opening]
            for prompt, rep in product(group, range(arm.reps)):
                if turns := self._conversation(arm, opening, prompt, rep):
                    self._asked[turns[0].key] = arm.condition, opening
                    found += turns
        return found

    def gather(self, trials: Sequence[PlannedTrial]) -> Gathered:
        return gather(self._store, self.name, trials, self._judges, self._study)

    def rows(self, arm: Arm) -> pd.DataFrame:
        return self._gathered(arm).rows

    def all_turns(self, arm: Arm) -> pd.DataFrame:
        return self.gather(self.trials(arm)).rows

    def done(self, arms: Iterable[Arm]) -> bool:
        for arm in arms:
            first = self._gathered(arm)
            if not first.is_done or len(first.rows) + len(first.unanswered) < len(arm.prompts) * arm.reps:
                return False
            if arm.has_follow_ups and not self.gather(self.trials(arm)).is_done:
                return False
        return True

    def model_of(self, condition: Condition) -> ModelInfo:
        return self.models[condition.weights]

    def refusal(self, condition: Condition) -> str | None:
        if condition.weights not in self.models:
            return "No base model was given."
        for prompt in self.focus:
            if isinstance(reason := self.rendered(condition, prompt), str):
                return reason
        return None

    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        found = self._store.activations(list(rows["key"]))
        return np.stack([found[key] for key in rows["key"]])

    def reading(
        self, key: str, keep: Any, after: Condition | None = None, other: Condition | None = None, **what: Any
    ) -> Reading:
        condition, prompt = self._asked[key]
        response = tuple(self._store.responses([key])[key].token_ids)
        prompt_ids = self._ids(after or condition, prompt)
        other_ids = self._ids(other, prompt) if other else ()
        return Reading(self.models[condition.weights], prompt_ids, response, keep, other=other_ids, **what)

    def arrays(self, readings: Sequence[Reading]) -> list[Arrays] | None:
        keys = [reading.key for reading in readings]
        found = self._store.readings(keys)
        return [found[key] for key in keys] if all(key in found for key in keys) else None

    def worded(self, condition: Condition, prompt: Prompt) -> Prompt:
        """The prompt in the words that the condition's model gets."""
        if condition.weights == "base" and self.settings.wording == "base" and prompt.base_text:
            return replace(prompt, messages=(Message("user", prompt.base_text),))
        return prompt

    def rendered(self, condition: Condition, prompt: Prompt) -> Rendered | str | None:
        """The prompt as the condition puts it, or why it cannot, or None if it has not been rendered yet."""
        if (condition, prompt) not in self._renderings:
            words, format = as_transcript(self.worded(condition, prompt), condition.format)
            self._renderings[condition, prompt] = self._look_up_rendering(condition._replace(format=format), words)
        return self._renderings[condition, prompt]

    def spans(self, prompt: Prompt) -> Spans | str | None:
        stored = self._store.metadata(self._spans_name(prompt))
        return Spans(tuple(stored)) if isinstance(stored, list) else stored

    def _spans_name(self, prompt: Prompt) -> str:
        return f"spans/{self._rendering_name(self.template, prompt)}"

    def _look_up_rendering(self, condition: Condition, prompt: Prompt) -> Rendered | str | None:
        stored = self._store.metadata(self._rendering_name(condition, prompt))
        if not isinstance(stored, dict):
            return stored
        ids, stop_ids, stop_texts = (tuple(stored[name]) for name in ("ids", "stop_ids", "stop_texts"))
        messages = tuple(Message(*message) for message in stored.get("messages", ()))
        return Rendered(stored["text"], ids, stop_ids, stop_texts, messages)

    def _rendering_name(self, condition: Condition, prompt: Prompt) -> str:
        return rendering_name(self.models[condition.weights].commit, self.model.commit, condition.format, prompt)

    def _ids(self, condition: Condition, prompt: Prompt) -> tuple[int, ...]:
        rendered = self.rendered(condition, prompt)
        assert isinstance(rendered, Rendered)
        return rendered.ids

    def _estimate_name(self, name: str) -> str:
        return f"{ESTIMATES}{digest(self.model.identity)}/{name}"

    def _stored_estimate(self, name: str) -> FixedEstimate | None:
        record = self._store.metadata(self._estimate_name(name))
        return record and FixedEstimate(record["facts"], self._store.metadata_arrays(self._estimate_name(name)))

    def _gathered(self, arm: Arm) -> Gathered:
        key = arm.condition.name, arm.full_name, arm.reps, *(prompt.id for prompt in arm.prompts)
        if key not in self._arms:
            openings = {prompt.id for prompt in arm.prompts}
            first = [trial for trial in self.trials(arm) if trial.turn == 1 and trial.prompt.id in openings]
            gathered = self.gather(first)
            gathered.rows[COPY] = copies(gathered.rows, self.is_greedy)
            self._arms[key] = gathered
        return self._arms[key]


class StoredResults(PairResults):
    """Results as a report sees them. It only reads: the plan says which response belongs to which arm."""

    def __init__(self, study: Study, pair: PairSettings, store: Store, judges: Sequence[JudgeId], plan: Plan) -> None:
        super().__init__(study, pair, store, judges)
        self.plan = plan
        self._trials: dict[tuple[str, str, str, int], list[PlannedTrial]] = {}
        for trial in plan.trials:
            self._trials.setdefault(trial.place, []).append(trial)
        self._unsaved = {intervention.key: intervention for _, intervention in plan.unsaved}

    def _conversation(self, arm: Arm, opening: Prompt, prompt: Prompt, rep: int) -> list[PlannedTrial]:
        return self._trials.get((arm.condition.name, arm.full_name, prompt.id, rep), [])

    def replies(self) -> pd.DataFrame:
        return self._replies

    @cached_property
    def _replies(self) -> pd.DataFrame:
        return self.gather([trial for trial in self.plan.trials if trial.arm.purpose == "measure"]).rows

    def intervention(self, arm: Arm, prompt_id: str) -> Intervention | None:
        turns = self._trials.get((arm.condition.name, arm.full_name, prompt_id, 0))
        key = turns[0].intervention if turns else None
        if key is None:
            return None
        return self._unsaved.get(key) or self._store.plans.intervention(key)

    def fixed(self, name: str, make: MakeEstimate, evidence: Evidence | None = None) -> FixedEstimate | None:
        return self._stored_estimate(name)

    def directions(self) -> dict[str, Direction]:
        """By file name, each fitted on all prompts."""
        found = {}
        for file_name, estimate_name in self.plan.outline.directions.items():
            _, name, layer = estimate_name.split("/")
            if fixed := self._stored_estimate(estimate_name):
                if self.settings.mode != "add":  # so that the file is used as it was tested
                    fixed.metadata["mode"] = self.settings.mode
                found[file_name] = unpacked(self, name, int(layer), fixed, []).for_prompt(ALL_PROMPTS)
        return found
