"""The steps of a study, each on the store of one run."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.job import Done, Job, Reading, Response, Trial
from voiceswitch.core.label import Judge
from voiceswitch.core.stage import stage
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.run_store import Store
from voiceswitch.study.cautions import IGNORED
from voiceswitch.study.judging import id_of, label, unlabelled
from voiceswitch.study.own_experiments import FINDINGS, all_experiments, store_findings
from voiceswitch.study.pair_results import CHECKS_EMPTY_PLAIN, ESTIMATES, StoredResults, is_described
from voiceswitch.study.planner import Planned, Planner
from voiceswitch.study.provenance import versions
from voiceswitch.study.settings import PairSettings, Study, own_experiments, resolved
from voiceswitch.study.upgrade import as_first_planned, plans_of, upgrade

if TYPE_CHECKING:
    from voiceswitch.engine.backends import Backend
    from voiceswitch.study.preparation import Models, Prepared
    from voiceswitch.study.served_models import Served


@dataclass(frozen=True)
class Sampler:
    """What sampling takes, and judging alone does without."""

    models: "Models"
    backend: "Backend"  # of all models but the served ones

    def backend_of(self, name: str) -> "Backend":
        return self.models.served[name].backend if name in self.models.served else self.backend


@dataclass(frozen=True)
class Steps:
    study: Study
    store: Store
    judges: Sequence[Judge]
    sampler: Sampler | None
    only: str | None  # the one stage to do, if not all

    def begin(self, refit: bool) -> None:
        """Put the settings on record with their first plans, in one transaction: the two must never disagree."""
        with self.store.transaction():
            upgrade(self.store)
            self._warn_of_dropped_models()
            if self.sampler:
                self.sampler.models.record(self.store, commits_only=self.only == "download")
            record = {"study": resolved(self.study), "judges": [list(judge) for judge in self._judge_ids]}
            is_repeated = not refit and all(self.store.metadata(name) == value for name, value in record.items())
            if refit or self.store.metadata("study") is None:
                self.store.set_metadata({CHECKS_EMPTY_PLAIN: True})
            self.store.set_metadata({**record, "versions": versions()})
            if refit:
                self.store.forget_metadata(ESTIMATES)
            for judge in self._active_judges:
                self.store.labels.forget_failures(id_of(judge))  # each start asks once more
            if self.sampler:
                self.store.forget_failed_trials()
            self.store.plans.forget_all()
            plans = [self.plan(pair).plan for pair in self.study.pairs if is_described(self.store, self.study, pair)]
            if not (is_repeated and all(plan.outline.settled for plan in plans)):
                self.store.forget_metadata(FINDINGS)

    def plan(self, pair: PairSettings) -> Planned:
        """Ask the experiments what they need now, and store that as the pair's plan."""
        # After a download alone, the run does not describe the models that are at hand yet.
        models = self.sampler.models if self.sampler and self.only != "download" else None
        planner = Planner(self.study, pair, self.store, self._judge_ids, models)
        experiments = as_first_planned(self.store, self.study, all_experiments(self.study, pair).values())
        with self.store.transaction():
            planned = planner.plan(experiments)
            self.store.plans.save(pair.name, planned.plan)
        return planned

    def sample(self, pair: PairSettings, jobs: Sequence[Job]) -> bool:
        """Do the jobs. Gives whether there were any to do."""
        if self.sampler is None:
            return False
        worked = False
        # The base model first, so that the instruct model stays loaded for the rounds to come.
        for name in filter(None, (pair.base, pair.model)):
            model = self.sampler.models.served.get(name) or self.sampler.models.by_name[name]
            if own := [job for job in jobs if job.model == model.info]:
                backend = self.sampler.backend_of(name)
                backend.load(model.source, model.info)
                if readings := [job for job in own if isinstance(job, Reading)]:
                    self._read(backend, model, readings)
                if trials := [job for job in own if isinstance(job, Trial)]:
                    self._sample(backend, model, trials)
                worked = True
        return worked

    def require_answers(self, pair: PairSettings, planned: Planned) -> None:
        """Raise if a server answered no request at all, since there would be nothing to report."""
        keys = list(planned.prompts)
        if (reasons := self.store.unanswered(keys)) and not self.store.stored(keys):
            ((commonest, _),) = Counter(reasons.values()).most_common(1)
            raise VoiceswitchError(f"{pair.model} answered no request ({commonest}). Mend that, and run this again.")

    def judge(self, planned: Planned) -> bool:
        """Put the plan's unlabelled responses to each judge. Gives whether any verdict came back."""
        verdicts = 0
        for judge in self._active_judges:
            if items := unlabelled(self.store, judge, planned.prompts):
                verdicts += label(self.store, judge, items)
        return verdicts > 0

    def conclude(self) -> None:
        """Once all is done, store the findings of the user's own experiments, whose code a later report lacks."""
        if not own_experiments(self.study):
            return
        judges = self._judge_ids
        plans = plans_of(self.store, self.study, judges)
        if len(plans) == len(self.study.pairs) and all(plan.outline.settled for plan in plans.values()):
            pairs = [StoredResults(self.study, pair, self.store, judges, plans[pair.name]) for pair in self.study.pairs]
            with stage("Drawing the findings of your own experiments"):
                store_findings(self.store, self.study, pairs)

    @property
    def _judge_ids(self) -> list[JudgeId]:
        return [id_of(judge) for judge in self.judges]

    @property
    def _active_judges(self) -> Sequence[Judge]:
        return self.judges if self.only in (None, "judge") else []

    def _read(self, backend: "Backend", model: "Prepared | Served", readings: Sequence[Reading]) -> None:
        with stage(f"Reading through {Path(model.info.name).name}", len(readings), "responses") as reading:

            def deliver(done: Done, tokens: int) -> None:
                self.store.add(done, with_activations=set())
                reading.advance(len(done))

            backend.run(model.source, readings, deliver)

    def _sample(self, backend: "Backend", model: "Prepared | Served", trials: Sequence[Trial]) -> None:
        unsteered = {trial.key for trial in trials if not (trial.intervention or trial.knockout)}
        # A batch's trials end in a rush, so the time left is judged by the tokens that may still be sampled.
        limits = {trial.key: trial.sampling.max_tokens for trial in trials}
        allowed = sum(limits.values())
        behind = 0
        with stage(f"Sampling {Path(model.info.name).name}", len(trials), "trials") as sampling:

            def deliver(done: Done, tokens: int) -> None:
                nonlocal behind
                self.store.add(done, with_activations=unsteered)
                self._note_ignored(model.info.commit, backend.ignored_settings)
                behind += tokens
                for key, response in done:
                    behind += limits[key] - (len(response.token_ids) if isinstance(response, Response) else 0)
                sampling.advance(len(done), tokens, share=behind / allowed)

            backend.run(model.source, trials, deliver)

    def _note_ignored(self, commit: str, settings: Sequence[str]) -> None:
        if settings and (new := set(settings) - set(known := self.store.metadata(IGNORED + commit) or [])):
            self.store.set_metadata({IGNORED + commit: sorted([*known, *new])})

    def _warn_of_dropped_models(self) -> None:
        earlier = (self.store.metadata("study") or {}).get("pairs", [])
        if dropped := {pair["model"] for pair in earlier} - {pair.model for pair in self.study.pairs}:
            warnings.warn(
                f"This run also studied {', '.join(sorted(dropped))}, which these settings leave out. Its trials stay "
                "stored, and come back if you name it again.",
                VoiceswitchWarning,
                stacklevel=4,
            )
