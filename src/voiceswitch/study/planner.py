"""Planning one pair: from the arms that its experiments ask for to jobs, and to a plan that can be stored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.follow_ups import continued, require_room_to_end, shortest_ending, stream_name
from voiceswitch.core.formats import Condition, Inexpressible, Rendered
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Job, Reading, Sampling, Trial, stream_of
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import Spans
from voiceswitch.core.steer import intervention_of, needs_typical_norms
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.results import Evidence, FixedEstimate, MakeEstimate
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import Outline, Plan, PlannedArm, PlannedPrompt, PlannedTrial, Use
from voiceswitch.store.run_store import Store
from voiceswitch.study.pair_results import PairResults
from voiceswitch.study.settings import PairSettings, Study

if TYPE_CHECKING:
    from voiceswitch.study.preparation import Models

_ROUNDING = 1e-5  # as a share of a vector's norm. Processors differ by about a hundredth of this


class Planned(NamedTuple):
    plan: Plan
    jobs: list[Job]  # those of its jobs that can be done now and have no result yet
    prompts: dict[str, Prompt]  # by a trial's key, in the wording that its model gets


class Planner(PairResults):
    """Results that make an arm's trials when they are asked for, and fix each estimate once it can be made.

    Without `models` it loads no tokenizer, and a prompt that was never rendered has to wait.
    """

    def __init__(
        self, study: Study, pair: PairSettings, store: Store, judges: Sequence[JudgeId], models: "Models | None" = None
    ) -> None:
        super().__init__(study, pair, store, judges)
        self._pair, self._models = pair, models
        self._sampling = Sampling.checked(study.max_tokens, study.temperature, study.top_p)
        self._trials: dict[tuple[str, str, str, int], list[PlannedTrial]] = {}
        self._jobs: dict[str, Job] = {}
        self._interventions: dict[tuple[str, str, str], Intervention] = {}
        self._unsaved: list[tuple[Use, Intervention]] = []
        self._norm_readings: list[Reading] = []
        self._typical_norms: dict[str, np.ndarray | None] = {}
        self._estimates: dict[str, FixedEstimate] = {}
        self._outdated = False

    def plan(self, experiments: Iterable[Experiment]) -> Planned:
        """What the experiments need now. What they share is there once."""
        needs: list[Need] = []
        for experiment in experiments:
            needs += experiment.plan(self)
        arms = [need for need in needs if isinstance(need, Arm)]
        by_place = {}
        for arm in arms:
            by_place.update({(trial.place, trial.turn): trial for trial in self.trials(arm)})
        trials = list(by_place.values())
        readings = {need.key: need for need in (*needs, *self._norm_readings) if isinstance(need, Reading)}

        jobs = {trial.key: self._jobs[trial.key] for trial in trials if trial.key} | readings
        stored = self._store.stored(list(jobs))
        stored.update(self._store.unanswered([key for key in jobs if key not in stored]))
        missing = [job for key, job in jobs.items() if key not in stored]
        settled = not missing and self.gather(trials).is_done
        outline = Outline(settled, self._outdated, self._direction_files(), self._examples_of_renderings(arms))
        prompts = {trial.key: self.worded(*self._asked[trial.key]) for trial in trials if trial.key}
        return Planned(Plan(outline, trials, list(readings), self._unsaved), missing, prompts)

    def intervention(self, arm: Arm, prompt_id: str) -> Intervention | None:
        """None if the arm is not steered, or while the model's typical norms are still to be measured."""
        steer = arm.steers.get(prompt_id)
        if steer is None:
            return None
        place = arm.condition.name, arm.full_name, prompt_id
        if place not in self._interventions:
            norms = self._norms(arm.condition.weights) if needs_typical_norms(steer) else np.empty(0)
            if norms is None:
                return None
            use = Use(self.model_of(arm.condition).commit, arm.name, prompt_id)
            self._interventions[place] = self._as_stored(intervention_of(steer, lambda: norms), use, arm)
        return self._interventions[place]

    def fixed(self, name: str, make: MakeEstimate, evidence: Evidence | None = None) -> FixedEstimate | None:
        place = self._estimate_name(name)
        if self._store.metadata(place) is None and (made := make()):
            record = {"facts": made.metadata, "basis": self._basis, "evidence": self._described(evidence)}
            self._store.set_metadata({place: record}, made.arrays)
        return self._noted_estimate(name, self._store.metadata(place), evidence)

    def _conversation(self, arm: Arm, opening: Prompt, prompt: Prompt, rep: int) -> list[PlannedTrial]:
        place = arm.condition.name, arm.full_name, prompt.id, rep
        if place not in self._trials:
            self._trials[place] = list(self._turns(arm, opening, prompt, rep))
        return self._trials[place]

    def _turns(self, arm: Arm, opening: Prompt, prompt: Prompt, rep: int) -> Iterator[PlannedTrial]:
        """A turn waits for the reply before it. The conversation ends at one that is empty or missing."""
        model = self.models[arm.condition.weights]
        planned_arm = PlannedArm(model.name, arm.condition.name, arm.full_name, arm.alpha, arm.layer, arm.purpose)
        worded = self.worded(arm.condition, prompt)
        texts = [worded.text, *prompt.follow_ups] if arm.has_follow_ups else [worded.text]
        replies: list[str] = []
        for turn, text in enumerate(texts, start=1):
            planned = PlannedTrial(planned_arm, PlannedPrompt(prompt.kind, prompt.id, text), rep, None, None, turn)
            asked = continued(worded, replies) if replies else prompt
            try:
                job = self._job(arm, opening, asked, rep, turn) if len(replies) == turn - 1 else None
            except VoiceswitchError:
                if turn == 1:
                    raise
                return  # read back, a reply can take more tokens than were sampled, and overfill the context
            if job is None:
                yield planned
                continue
            self._jobs[job.key] = job
            self._asked[job.key] = arm.condition, asked
            yield planned._replace(key=job.key, intervention=job.intervention.key if job.intervention else None)
            if turn == len(texts) or self._store.unanswered([job.key]):
                return
            if response := self._store.responses([job.key]).get(job.key):
                if not response.text.strip():
                    return
                replies.append(response.text)

    def _job(self, arm: Arm, opening: Prompt, asked: Prompt, rep: int, turn: int) -> Trial | None:
        """The branches of an opening get its vector and its random streams, and so share their earlier trials."""
        model = self.models[arm.condition.weights]
        rendered = self.rendered(arm.condition, asked)
        if isinstance(rendered, str):
            raise Inexpressible(f"Prompt {asked.id}: {rendered}")
        intervention = self.intervention(arm, opening.id)
        if rendered is None or (intervention is None and opening.id in arm.steers):
            return None
        model.require_room(asked.id, len(rendered.ids), self.settings.max_tokens)
        if turn == 1 and arm.has_follow_ups and asked.follow_ups:
            shortest = self.rendered(arm.condition, shortest_ending(self.worded(arm.condition, asked)))
            require_room_to_end(model, asked, shortest, self.settings.max_tokens)
        stream = stream_of(self.settings.seed, stream_name(self.group_of(arm, opening)), rep, arm.purpose, turn)
        sampling = self._sampling._replace(max_tokens=arm.max_tokens or self.settings.max_tokens)
        return Trial(model, rendered, sampling, stream, intervention, arm.knockouts.get(opening.id))

    def _as_stored(self, computed: Intervention, use: Use, arm: Arm) -> Intervention:
        """The intervention that was planned here before, if this one is the same but for rounding.

        Norms come out a bit apart on another processor, and one bit would give every trial a new key.
        """
        earlier = self._store.plans.interventions_used(use)
        if computed.key in earlier:
            return computed
        for stored in map(self._store.plans.intervention, earlier):
            if _same_but_for_rounding(computed, stored):
                return stored
        self._unsaved.append((use, computed))
        return computed

    def _norms(self, weights: str) -> np.ndarray | None:
        """The model's typical norms. They are a reading like any other, so they are measured once and stored."""
        if weights not in self._typical_norms:
            reading = Reading(self.models[weights], (), (), "norms")
            self._norm_readings.append(reading)
            found = self.arrays([reading])
            self._typical_norms[weights] = found[0]["norm"] if found else None
        return self._typical_norms[weights]

    def _look_up_rendering(self, condition: Condition, prompt: Prompt) -> Rendered | str | None:
        """Each is stored, so that judging and reporting need no tokenizer."""
        name = self._rendering_name(condition, prompt)
        if self._models and self._store.metadata(name) is None:
            try:
                rendered: Any = asdict(self._models.render(self._pair, condition.weights, prompt, condition.format))
            except Inexpressible as reason:
                rendered = str(reason)
            self._store.set_metadata({name: rendered})
        return super()._look_up_rendering(condition, prompt)

    def spans(self, prompt: Prompt) -> Spans | str | None:
        name = self._spans_name(prompt)
        if self._models and self._store.metadata(name) is None:
            try:
                found: Any = self._models.spans(self._pair, prompt, self.template.format).parts
            except Inexpressible as reason:
                found = str(reason)
            self._store.set_metadata({name: found})
        return super().spans(prompt)

    def _noted_estimate(self, name: str, record: Any, evidence: Evidence | None) -> FixedEstimate | None:
        """Give the stored estimate, and note that this plan rests on it."""
        estimate = self._stored_estimate(name)
        if estimate is None:
            return None
        self._estimates[name] = estimate
        now = self._described(evidence)
        # One that the settings of a format 1 run no longer used has no evidence on record.
        self._outdated |= record["basis"] != self._basis or record.get("evidence", now) != now
        return estimate

    @cached_property
    def _basis(self) -> str:
        """The settings that an estimate would follow, were it not fixed."""
        messages = [prompt.messages for prompt in self.focus]
        return digest(messages, self.settings.system, self._sampling, self.settings.seed, self._judges[0])

    def _described(self, evidence: Evidence | None) -> list[Any] | None:
        """Who gave the labels, and how many there are."""
        if evidence is None:
            return None
        own_judges = dict(zip(self.settings.labels, self._judges[1:], strict=True))
        return [*own_judges.get(evidence.label, self._judges[0]), evidence.responses]

    def _direction_files(self) -> dict[str, str]:
        """A direction at another layer than the study's has that layer in its file's name."""
        usual_layer = self._steered_layer()
        files = {}
        for estimate in self._estimates:
            if estimate.startswith("direction/") and "_shuffled" not in estimate:
                _, name, layer = estimate.split("/")
                files[name if int(layer) == usual_layer else f"{name}_layer{layer}"] = estimate
        return files

    def _steered_layer(self) -> int:
        """Where the study has a disclaimer direction of its own to steer with, or else the middle."""
        layer = self.settings.layer
        for name, estimate in self._estimates.items():
            if name.startswith("choice/layer/"):
                layer = estimate.metadata["best"]
        if self.given_direction or not self.steered or f"direction/disclaimer/{layer}" not in self._estimates:
            return self.model.middle_layer
        return int(layer)

    def _examples_of_renderings(self, arms: Sequence[Arm]) -> dict[str, str]:
        """The text of each condition's first prompt."""
        examples: dict[str, str] = {}
        for arm in arms:
            if arm.prompts and isinstance(rendered := self.rendered(arm.condition, arm.prompts[0]), Rendered):
                examples.setdefault(arm.condition.name, rendered.text)
        return examples


def _same_but_for_rounding(first: Intervention, second: Intervention) -> bool:
    ours, theirs = first.direction.vectors, second.direction.vectors
    if (first.mode, first.positions, list(ours)) != (second.mode, second.positions, list(theirs)):
        return False
    return all(np.linalg.norm(ours[n] - theirs[n]) <= _ROUNDING * np.linalg.norm(ours[n]) for n in ours)
