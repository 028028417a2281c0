"""Runs of format 1, which stored no plan. Theirs is made once more from their settings, with nothing estimated."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from voiceswitch.core.formats import Rendered
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Trial, stream_of
from voiceswitch.core.prompt import Prompt
from voiceswitch.experiments.cost import TRUE_LIMITS, newer_arms
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.results import Evidence, FixedEstimate, MakeEstimate, Results
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import Plan, Use
from voiceswitch.store.run_store import Store
from voiceswitch.study.pair_results import ESTIMATES, is_described
from voiceswitch.study.planner import Planner
from voiceswitch.study.rounding import RoundingSearch
from voiceswitch.study.settings import PairSettings, Study, built_in_experiments

_FORMAT_1_EXPERIMENTS = f"{ESTIMATES}format 1"  # among the fixed estimates, so that --refit forgets it


def plans_of(store: Store, study: Study, judges: Sequence[JudgeId]) -> dict[str, Plan]:
    """The plan of each pair that has one, in any format. Nothing is written, so the run may be read-only."""
    if not store.has_plans:
        return {replay.name: replay.recovered for replay in _replays(store, study, judges)}
    started = [pair.name for pair in study.pairs if is_described(store, study, pair)]
    return {name: plan for name in started if (plan := store.plans.load(name))}


def upgrade(store: Store) -> None:
    """Bring a run to today's format, in one transaction."""
    if store.has_plans:
        return
    settings = store.metadata("study")
    with store.transaction():
        store.add_plan_tables()
        if settings is None:  # it was stopped before it began
            return
        study = Study(**settings)
        judges = [JudgeId(*judge) for judge in store.metadata("judges")]
        store.set_metadata({_FORMAT_1_EXPERIMENTS: list(built_in_experiments(study))})
        for replay in _replays(store, study, judges):
            store.plans.save(replay.name, replay.recovered)
            for name, record in replay.records.items():
                store.set_metadata({name: record}, store.metadata_arrays(name))


def as_first_planned(store: Store, study: Study, experiments: Iterable[Experiment]) -> list[Experiment]:
    """Experiments that a run began in format 1 do without the arms that they have gained since.

    A finished run would otherwise need its model again, even to try another judge.
    """
    older = store.metadata(_FORMAT_1_EXPERIMENTS) if study.mode == "add" else None
    return [_without_newer_arms(each) if each.name in (older or ()) else each for each in experiments]


def _without_newer_arms(experiment: Experiment) -> Experiment:
    def plan(results: Results) -> list[Need]:
        needs = [need for need in experiment.plan(results) if not _is_newer(experiment.name, need)]
        newer = newer_arms(results) if experiment.name == "cost" else []
        return [need for need in needs if need not in newer]

    return replace(experiment, plan=plan)


def _is_newer(experiment: str, need: Need) -> bool:
    """`estimators` compares the two modes, for which it also steers with a given direction itself."""
    if experiment != "estimators" or not isinstance(need, Arm):
        return False
    return "_relative" in need.name or need.name.startswith(("given+", "given-"))


def _replays(store: Store, study: Study, judges: Sequence[JudgeId]) -> list["_Replay"]:
    """Searching for vectors is slow where it finds none, so it is kept for runs with responses that no arm claims."""
    sampled = store.response_keys()
    pairs = [pair for pair in study.pairs if is_described(store, study, pair)]

    def replayed(search: RoundingSearch | None) -> list[_Replay]:
        return [_Replay(study, pair, store, judges, sampled, search) for pair in pairs]

    def may_have_lost_rows(replays: list[_Replay]) -> bool:
        planned: set[str | None] = set()
        for replay in replays:
            planned.update(trial.key for trial in replay.recovered.trials)
        return bool(planned - sampled and sampled - planned)

    replays, search = replayed(None), RoundingSearch()
    if may_have_lost_rows(replays):
        replays = replayed(search)
    if search.found_late and may_have_lost_rows(replays):
        replays = replayed(search)
    return replays


class _Replay(Planner):
    """Planning that estimates nothing and writes nothing."""

    def __init__(
        self,
        study: Study,
        pair: PairSettings,
        store: Store,
        judges: Sequence[JudgeId],
        sampled: set[str],
        search: RoundingSearch | None,
    ) -> None:
        super().__init__(study, pair, store, judges)
        self.records: dict[str, Any] = {}  # of the fixed estimates, with the evidence that format 1 left out
        self._sampled, self._search = sampled, search
        self._prompts = {prompt.id: prompt for prompt in (*study.prompts, *TRUE_LIMITS)}
        self._estimate_is_due = False

    @cached_property
    def recovered(self) -> Plan:
        plan = self.plan(map(_without_newer_arms, built_in_experiments(self._study).values())).plan
        if self._estimate_is_due:
            return replace(plan, outline=replace(plan.outline, settled=False))
        return plan

    def fixed(self, name: str, make: MakeEstimate, evidence: Evidence | None = None) -> FixedEstimate | None:
        record = self._store.metadata(self._estimate_name(name))
        if record is None:
            self._estimate_is_due |= make() is not None
            return None
        then = evidence
        # At temperature 0 its counts hold copies, which today's leave out.
        if evidence and "examples_with" in record["facts"] and self.settings.temperature > 0:
            then = evidence._replace(responses=record["facts"]["examples_with"] + record["facts"]["examples_without"])
        self.records[self._estimate_name(name)] = record = {**record, "evidence": self._described(then)}
        return self._noted_estimate(name, record, evidence)

    def _as_stored(self, computed: Intervention, use: Use, arm: Arm) -> Intervention:
        found = self._sampled_with(computed, arm, self._prompts[use.prompt_id]) or computed
        self._unsaved.append((use, found))
        return found

    def _sampled_with(self, computed: Intervention, arm: Arm, prompt: Prompt) -> Intervention | None:
        """The intervention of the arm's stored trials of that prompt, if that can be told."""
        rendered = self.rendered(arm.condition, prompt)
        if self._search is None or not isinstance(rendered, Rendered):
            return None
        model = self.model_of(arm.condition)
        streams = [stream_of(self.settings.seed, prompt.id, rep, arm.purpose) for rep in range(arm.reps)]

        def was_sampled(intervention: Any) -> bool:
            trials = (Trial(model, rendered, self._sampling, stream, intervention) for stream in streams)
            return any(trial.key in self._sampled for trial in trials)

        return computed if was_sampled(computed) else self._search.find(self, arm, prompt.id, was_sampled)
