"""A pair's results as the store holds them, and the jobs that its arms stand for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, astuple, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.formats import Condition, Format, Inexpressible, Rendered
from voiceswitch.core.interventions import MODES, Intervention
from voiceswitch.core.job import Arrays, Reading, Sampling, Trial, stream_of
from voiceswitch.core.label import LABELS
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Message, Prompt
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.results import FixedEstimate, Results
from voiceswitch.store.database import JudgeId, Store
from voiceswitch.study.response_table import LABEL_PARTS, TrialColumns, response_table
from voiceswitch.study.settings import Pair, Study, planned

Render = Callable[[Pair, str, Prompt, Format], Rendered]  # for the pair's "base" or "instruct" weights


class Slot(NamedTuple):
    """A trial's place in an arm. It has no trial while its prompt is still to be rendered."""

    arm: Arm
    prompt: Prompt
    rep: int
    trial: Trial | None

    @property
    def identity(self) -> tuple[str, str, str, int]:
        return self.arm.condition.name, self.arm.full_name, self.prompt.id, self.rep


def needs_of(study: Study, results: Results) -> dict[str, list[Need]]:
    return {name: list(EXPERIMENTS[name].plan(results)) for name in planned(study)}


def has_started(store: Store, study: Study, pair: Pair) -> bool:
    """Whether the store knows what the pair's results rest on: its models, and any direction that was given."""
    described = all(store.metadata(f"model/{name}") for name in (pair.model, pair.base) if name)
    return described and (not study.direction or store.metadata("given") is not None)


class StoredResults(Results):
    """One look at the store. With `writes` it may add estimates to it, and with `render` renderings."""

    def __init__(
        self,
        study: Study,
        pair: Pair,
        store: Store,
        judges: Sequence[JudgeId],
        *,
        writes: bool = False,
        render: Render | None = None,
    ) -> None:
        super().__init__(study, study.prompts)
        self._study, self._pair, self._store, self._judges, self._render = study, pair, store, judges, render
        self._slots: dict[tuple[str, str, str, int], Slot] = {}
        self._rendered: dict[tuple[Condition, Prompt], Rendered | str | None] = {}
        self._by_key: dict[str, Slot] = {}
        self._rows: dict[tuple[Any, ...], tuple[pd.DataFrame, bool]] = {}
        self.kept: dict[str, FixedEstimate] = {}
        self._writes, self._sampling = writes, Sampling.checked(study.max_tokens, study.temperature, study.top_p)
        self.kept_under_other_settings = self.estimates_due = False

        described = {
            "instruct": store.metadata(f"model/{pair.model}"),
            "base": pair.base and store.metadata(f"model/{pair.base}"),
        }
        self.models = {weights: ModelInfo(**facts["info"]) for weights, facts in described.items() if facts}
        self.name, self.model, self.has_base, self.steered = (
            pair.name,
            self.models["instruct"],
            bool(pair.base),
            pair.steer,
        )
        self.default_system = described["instruct"]["default_system"]
        self.given_direction = None
        if study.direction:
            vectors = {int(layer): vector for layer, vector in store.metadata_arrays("given").items()}
            self.given_direction = Direction(vectors, origin=store.metadata("given"))

    @cached_property
    def plan(self) -> tuple[list[Slot], list[Reading]]:
        """What all the experiments need now. What they share is there once."""
        needs = [need for needs in needs_of(self._study, self).values() for need in needs]
        slots = {slot.identity: slot for need in needs if isinstance(need, Arm) for slot in self.slots(need)}
        return list(slots.values()), list({need.key: need for need in needs if isinstance(need, Reading)}.values())

    def slots(self, arm: Arm) -> list[Slot]:
        found = []
        for prompt in arm.prompts:
            rendered = self.rendered(arm.condition, prompt)
            if isinstance(rendered, str):
                raise Inexpressible(f"Prompt {prompt.id}: {rendered}")
            for rep in range(arm.reps):
                slot = Slot(arm, prompt, rep, None)
                if rendered and slot.identity not in self._slots:
                    stream = stream_of(self.settings.seed, prompt.id, rep, arm.purpose)
                    trial = Trial(
                        self.models[arm.condition.weights],
                        rendered,
                        self._sampling,
                        stream,
                        self.intervention(arm, prompt.id),
                    )
                    self._slots[slot.identity] = self._by_key[trial.key] = slot._replace(trial=trial)
                found.append(self._slots.get(slot.identity, slot))
        return found

    def intervention(self, arm: Arm, prompt_id: str) -> Intervention | None:
        steer = arm.steers.get(prompt_id)
        return MODES[steer.mode](steer.direction, steer.positions) if steer else None

    def rendered(self, condition: Condition, prompt: Prompt) -> Rendered | str | None:
        """The prompt as the condition puts it, or why it cannot. Stored, so that a report needs no tokenizer."""
        if (condition, prompt) not in self._rendered:
            self._rendered[condition, prompt] = self._look_up(condition, prompt)
        return self._rendered[condition, prompt]

    def _look_up(self, condition: Condition, prompt: Prompt) -> Rendered | str | None:
        if condition.weights == "base" and self.settings.wording == "base" and prompt.base_text:
            prompt = replace(prompt, messages=(Message("user", prompt.base_text),))
        model = self.models[condition.weights]
        name = "rendered/" + digest(model.commit, self.model.commit, astuple(condition.format), prompt.messages)
        stored = self._store.metadata(name)
        if stored is None and self._render:
            try:
                stored = asdict(self._render(self._pair, condition.weights, prompt, condition.format))
            except Inexpressible as reason:
                stored = str(reason)
            self._store.set_metadata({name: stored})
        if not isinstance(stored, dict):
            return stored
        model.require_room(prompt.id, len(stored["ids"]), self.settings.max_tokens)
        return Rendered(stored["text"], *(tuple(stored[part]) for part in ("ids", "stop_ids", "stop_texts")))

    def table(self, slots: Sequence[Slot]) -> tuple[pd.DataFrame, bool]:
        """Their stored responses, and whether every one is there and has been put to each judge."""
        keys = [slot.trial.key for slot in slots if slot.trial]
        responses, values = self._store.responses(keys), {key: dict[str, Any]() for key in keys}
        complete = len(keys) == len(slots) and all(key in responses for key in keys)
        answered = [key for key, response in responses.items() if response.text.strip()]
        for judge in self._judges:
            given = self._store.labels(judge, answered)
            complete &= len(given.keys() | self._store.failures(judge, answered).keys()) == len(answered)
            for key, labels in given.items():
                for label in labels:
                    parts = label.value, label.probability, *(label.span or (None, None))
                    values[key] |= {label.name + suffix: part for suffix, part in zip(LABEL_PARTS, parts, strict=True)}
        columns = [
            TrialColumns(
                trial.key, self.name, trial.model.name, arm.condition.name, arm.full_name, arm.alpha, arm.layer,
                arm.purpose, prompt.kind, prompt.id, prompt.text, rep,
                response.text, response.finish, len(response.token_ids),
            )
            for arm, prompt, rep, trial in slots
            if trial and (response := responses.get(trial.key))
        ]  # fmt: skip
        return response_table(columns, [*LABELS, *self.settings.labels], [values[row.key] for row in columns]), complete

    def _arm(self, arm: Arm) -> tuple[pd.DataFrame, bool]:
        key = arm.condition.name, arm.full_name, arm.reps, *(prompt.id for prompt in arm.prompts)
        if key not in self._rows:
            self._rows[key] = self.table(self.slots(arm))
        return self._rows[key]

    def rows(self, arm: Arm) -> pd.DataFrame:
        return self._arm(arm)[0]

    def done(self, arms: Iterable[Arm]) -> bool:
        return all(self._arm(arm)[1] for arm in arms)

    def refusal(self, condition: Condition) -> str | None:
        if condition.weights not in self.models:
            return "No base model was given."
        return next((why for prompt in self.focus if isinstance(why := self.rendered(condition, prompt), str)), None)

    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        found = self._store.activations(list(rows["key"]))
        return np.stack([found[key] for key in rows["key"]])

    def reading(
        self, key: str, keep: Any, after: Condition | None = None, other: Condition | None = None, **what: Any
    ) -> Reading:
        arm, prompt, _, trial = self._by_key[key]
        own, second = (self.rendered(condition or arm.condition, prompt) for condition in (after, other))
        assert trial and isinstance(own, Rendered) and isinstance(second, Rendered)
        response = tuple(self._store.responses([key])[key].token_ids)
        return Reading(trial.model, own.ids, response, keep, other=second.ids if other else (), **what)

    def arrays(self, readings: Sequence[Reading]) -> list[Arrays] | None:
        keys = [reading.key for reading in readings]
        found = self._store.readings(keys)
        return [found[key] for key in keys] if all(key in found for key in keys) else None

    def fixed(self, name: str, make: Any, evidence: Any = None) -> FixedEstimate | None:
        place = f"kept/{digest(self.model.identity)}/{name}"
        if self._store.metadata(place) is None and (made := make()):
            self.estimates_due = not self._writes
            if self._writes:
                self._store.set_metadata({place: {"facts": made.metadata, "basis": self._basis}}, made.arrays)
        if (stored := self._store.metadata(place)) is None:
            return None
        self.kept_under_other_settings |= stored["basis"] != self._basis
        self.kept[name] = FixedEstimate(stored["facts"], self._store.metadata_arrays(place))
        return self.kept[name]

    @cached_property
    def _basis(self) -> str:
        """The settings that an estimate would follow, were it not fixed."""
        settings = self.settings
        return digest([p.messages for p in self.focus], settings.system, self._sampling, settings.seed, self._judges[0])
