"""Playing a study's plan through on stand-in results, to see what it will take before anything is sampled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.follow_ups import branches
from voiceswitch.core.formats import Condition
from voiceswitch.core.job import Ability, Arrays, Reading, Response
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import PARTS, Spans
from voiceswitch.method.arms import COPY, NO_TEMPLATE, Arm, Need
from voiceswitch.method.results import Evidence, FixedEstimate, MakeEstimate, Results
from voiceswitch.providers import api_named
from voiceswitch.store.plans import PlannedArm, PlannedPrompt, PlannedTrial
from voiceswitch.study.given import find_direction
from voiceswitch.study.own_experiments import all_experiments
from voiceswitch.study.response_table import TrialColumns, label_columns, label_names, response_table
from voiceswitch.study.settings import PairSettings, Study, url_of

if TYPE_CHECKING:
    from voiceswitch.engine.backends import Backend

_WIDTH = 4
_USUAL_HEADS = 16
USUAL_LAYERS = 32  # for a model that has not been looked up


def rehearsed_needs(study: Study, pair: PairSettings, layers: int = USUAL_LAYERS) -> dict[str, list[Need]]:
    """By experiment, all that it would need if every voice were common."""
    rehearsal = _Rehearsal(study, pair, layers)
    return {name: list(experiment.plan(rehearsal)) for name, experiment in all_experiments(study, pair).items()}


class RehearsedTrial(NamedTuple):
    condition: Condition
    arm: str
    opening: Prompt
    follow_ups: tuple[str, ...]  # those that have been sent
    rep: int


def rehearsed_trials(study: Study, needs: Iterable[Need]) -> set[RehearsedTrial]:
    """The trials of these arms if no conversation ends early. One that branches share is there once."""
    groups = branches(study.prompts)
    trials = set()
    for arm in (need for need in needs if isinstance(need, Arm)):
        for opening in arm.prompts:
            group = arm.branches.get(opening) or groups.get(opening, [opening])
            scripts = [prompt.follow_ups for prompt in group] if arm.has_follow_ups else [()]
            sent = {script[:count] for script in scripts for count in range(len(script) + 1)}
            for follow_ups, rep in product(sent, range(arm.reps)):
                trials.add(RehearsedTrial(arm.condition, arm.full_name, opening, follow_ups, rep))
    return trials


def require_abilities(study: Study, pair: PairSettings, backends: Mapping[str, "Backend"]) -> None:
    """Refuse a study that asks for more than a back end can do. `backends` has that of "instruct" and of "base"."""
    if all(backend.abilities == frozenset(Ability) for backend in backends.values()):
        return
    for (experiment, needs), (weights, backend) in product(rehearsed_needs(study, pair).items(), backends.items()):
        own = [need for need in needs if weights == (need.condition.weights if isinstance(need, Arm) else "instruct")]
        needed = set().union(*map(_abilities_for, own))
        if lacking := [ability.value for ability in Ability if ability in needed - backend.abilities]:
            raise VoiceswitchError(
                f"The experiment '{experiment}' has to {' and '.join(lacking)}, which {backend.name} cannot do. Leave "
                "it out with --experiments, or run the model on this machine."
            )


def _abilities_for(need: Need) -> Iterator[Ability]:
    if isinstance(need, Reading) or need.needs_activations:
        yield Ability.ACTIVATIONS
    if isinstance(need, Arm) and (need.steers or need.knockouts):
        yield Ability.INTERVENTIONS
    if isinstance(need, Arm) and not need.condition.format.is_chat:
        yield Ability.RAW_TEXT


class _Rehearsal(Results):
    """Results in which every arm is done and every voice is common, so that a plan shows all its steps at once."""

    def __init__(self, study: Study, pair: PairSettings, layers: int) -> None:
        super().__init__(study, study.prompts)
        self.name = pair.name
        self.model = ModelInfo(pair.model, "", "float32", "", layers, _WIDTH, None)
        self.has_base = bool(pair.base)
        self.steered = pair.steer
        self._is_served = pair.is_served
        if pair.is_served:
            self.continues_text = api_named(pair.model, url_of(study, pair), role="model").may_continue_text
        self.checks_empty_plain = pair.is_served  # what a server may cost is given as the most
        self.default_system = None
        self.given_direction = find_direction(study.direction, pair.model).direction if study.direction else None
        self._random = np.random.default_rng(0)

    def rows(self, arm: Arm) -> pd.DataFrame:
        """Every other response has every voice, and their lengths vary."""
        labels = label_names(self.settings)
        planned_arm = PlannedArm("", arm.condition.name, arm.name, arm.alpha, arm.layer, arm.purpose)
        columns = []
        for number, prompt in enumerate(arm.prompts):
            for rep in range(arm.reps):
                trial = PlannedTrial(planned_arm, PlannedPrompt(prompt.kind, prompt.id, prompt.text), rep, "", None)
                response = Response("text", [0] * (1 + (rep + number) % 7), "stop")
                columns.append(TrialColumns.of(self.name, trial, response))
        spans = dict.fromkeys(label_columns(labels, ("_start", "_end")), 0)
        cells = [{**dict.fromkeys(labels, row % 2), "degenerate": 0, **spans} for row in range(len(columns))]
        rows = response_table(columns, labels, cells).assign(**{COPY: False})
        return rows.assign(empty=self._is_served and arm.condition == NO_TEMPLATE)

    def done(self, arms: Iterable[Arm]) -> bool:
        return True

    def refusal(self, condition: Condition) -> str | None:
        if condition.weights == "base" and not self.has_base:
            return "No base model was given."
        format = condition.format
        if self._is_served and not format.is_chat and (format.needs_template or not self.continues_text):
            return "The model is served."
        return None

    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        return self._random.standard_normal((len(rows), _WIDTH))

    def reading(
        self, key: str, keep: Any, after: Condition | None = None, other: Condition | None = None, **what: Any
    ) -> Reading:
        return Reading(self.model, (), (), keep, **what)

    def intervention(self, arm: Arm, prompt_id: str) -> None:
        return None

    def arrays(self, readings: Sequence[Reading]) -> list[Arrays] | None:
        return [self._arrays(reading) for reading in readings]

    def spans(self, prompt: Prompt) -> Spans:
        return Spans((None, *PARTS))

    def _arrays(self, reading: Reading) -> Arrays:
        if reading.keep == "attribution":
            return {"attribution": self._random.standard_normal((len(reading.hidden), self.model.layers, _USUAL_HEADS))}
        if reading.keep == "likelihood":
            return {"log_probability": self._random.standard_normal(1)}
        count = len(reading.layers)
        return {"mean": self._random.standard_normal((count, _WIDTH)), "norm": np.ones(count)}

    def fixed(self, name: str, make: MakeEstimate, evidence: Evidence | None = None) -> FixedEstimate | None:
        return make()
