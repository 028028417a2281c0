"""Runs of format 1, which stored no plan. Theirs is made once more from their settings, with nothing estimated."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from voiceswitch.core.formats import Rendered
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Trial, stream_of
from voiceswitch.experiments.cost import TRUE_LIMITS
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.results import Evidence, FixedEstimate, MakeEstimate
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import Plan, Use
from voiceswitch.store.run_store import Store
from voiceswitch.study.pair_results import is_described
from voiceswitch.study.planner import Planner
from voiceswitch.study.rounding import RoundingSearch
from voiceswitch.study.settings import PairSettings, Study, built_in_experiments


def plans_of(store: Store, study: Study, judges: Sequence[JudgeId]) -> dict[str, Plan]:
    """The plan of each pair that has one, in any format. Nothing is written, so the run may be read-only."""
    if not store.has_plans:
        return {replay.name: replay.recovered() for replay in _replays(store, study, judges)}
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
        judges = [JudgeId(*judge) for judge in store.metadata("judges")]
        for replay in _replays(store, Study(**settings), judges):
            store.plans.save(replay.name, replay.recovered())
            for name, record in replay.records.items():
                store.set_metadata({name: record}, store.metadata_arrays(name))


def _replays(store: Store, study: Study, judges: Sequence[JudgeId]) -> list["_Replay"]:
    sampled = store.response_keys()
    return [_Replay(study, pair, store, judges, sampled) for pair in study.pairs if is_described(store, study, pair)]


class _Replay(Planner):
    def __init__(
        self, study: Study, pair: PairSettings, store: Store, judges: Sequence[JudgeId], sampled: set[str]
    ) -> None:
        super().__init__(study, pair, store, judges)
        self.records: dict[str, Any] = {}  # of the fixed estimates, with the evidence that format 1 left out
        self._sampled = sampled
        self._prompts = {prompt.id: prompt for prompt in (*study.prompts, *TRUE_LIMITS)}
        self._search = RoundingSearch(self)
        self._estimate_is_due = False

    def recovered(self) -> Plan:
        plan = self.plan(built_in_experiments(self._study).values()).plan
        if self._estimate_is_due:
            return replace(plan, outline=replace(plan.outline, settled=False))
        return plan

    def fixed(self, name: str, make: MakeEstimate, evidence: Evidence | None = None) -> FixedEstimate | None:
        record = self._store.metadata(self._estimate_name(name))
        if record is None:
            self._estimate_is_due |= make() is not None
            return None
        then = evidence
        if evidence and "examples_with" in record["facts"]:
            then = evidence._replace(responses=record["facts"]["examples_with"] + record["facts"]["examples_without"])
        self.records[self._estimate_name(name)] = record = {**record, "evidence": self._described(then)}
        return self._noted_estimate(name, record, evidence)

    def _needs(self, experiments: Iterable[Experiment]) -> list[Need]:
        """Arms that experiments have gained since are no part of what the run planned."""
        needs: list[Need] = []
        for experiment in experiments:
            needs += [need for need in experiment.plan(self) if not _is_newer(experiment.name, need)]
        return needs

    def _as_stored(self, computed: Intervention, use: Use, arm: Arm) -> Intervention:
        prompt = self._prompts[use.prompt_id]
        rendered = self.rendered(arm.condition, prompt)
        streams = [stream_of(self.settings.seed, prompt.id, rep, arm.purpose) for rep in range(arm.reps)]

        def was_sampled(intervention: Any) -> bool:
            assert isinstance(rendered, Rendered)
            model = self.models[arm.condition.weights]
            return any(
                Trial(model, rendered, self._sampling, each, intervention).key in self._sampled for each in streams
            )

        found = computed
        if isinstance(rendered, Rendered) and not was_sampled(computed):
            found = self._search.find(arm, prompt.id, was_sampled) or computed
        self._unsaved.append((use, found))
        return found


def _is_newer(experiment: str, need: Need) -> bool:
    """`estimators` compares the two modes, for which it also steers with a given direction itself."""
    if experiment != "estimators" or not isinstance(need, Arm):
        return False
    return "_relative" in need.name or need.name.startswith(("given+", "given-"))
