"""A stored run: its responses, its findings and its report. Reading one loads no model."""

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from voiceswitch.core.atomic import write_file
from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest
from voiceswitch.core.finding import Finding, Opening
from voiceswitch.core.label import LABELS
from voiceswitch.experiments import EXPERIMENTS, WITHOUT_WEIGHTS, headlines
from voiceswitch.method.claims import POOLED
from voiceswitch.method.corrected import corrected_findings
from voiceswitch.method.headlines import Headlines
from voiceswitch.store.folder import RESULTS, reading_run, write_directions, writing_run
from voiceswitch.store.label_store import PERSON_VERSION, JudgeId
from voiceswitch.store.run_store import FORMAT, Store
from voiceswitch.study.cautions import cautions
from voiceswitch.study.cross_judge import cross_judge
from voiceswitch.study.languages import language_warnings
from voiceswitch.study.opening import opening
from voiceswitch.study.own_experiments import stored_findings
from voiceswitch.study.pair_results import StoredResults
from voiceswitch.study.progress import Progress, progress_of
from voiceswitch.study.provenance import describe
from voiceswitch.study.settings import Study, built_in_experiments, is_series
from voiceswitch.study.trusted_samples import correctable_labels, record_person, trusted_labels, unlinked_people
from voiceswitch.study.upgrade import plans_of

_OUTDATED = (
    "Directions were estimated under an earlier judge, labels, prompts or sampling. --refit estimates them anew."
)
_WHICH_HAVE = "A run keeps them for the responses of local models that are neither empty nor steered or knocked out."
_COPIES = "At temperature 0 a prompt's repetitions are copies of one response, so they count once."


def open_run(path: str | os.PathLike[str]) -> "Run":
    """Open a run's folder, finished or not."""
    return Run(Path(path).expanduser())


class Run:
    """Made by `voiceswitch.run` and `voiceswitch.open`. It shows the jobs of the run's current settings only."""

    path: Path
    study: Study

    def __init__(self, path: Path) -> None:
        self.path = path
        # In one transaction, so that settings and plans belong together. Recovering a plan is too slow for that.
        with reading_run(path) as store, store.transaction() if store.has_plans else nullcontext():
            settings = store.metadata("study")
            if settings is None:
                raise VoiceswitchError(f"{path} was stopped before it began. Give the same `voiceswitch run` again.")
            self.study = Study(**settings)
            self._judges = [JudgeId(*judge) for judge in store.metadata("judges")]
            self._plans = plans_of(store, self.study, self._judges)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        state = f"<p>Unfinished: {escape(self.unfinished)}</p>" if self.unfinished else ""
        findings = "".join(finding._repr_html_() for finding in self.findings.values())
        return f"<h3>{escape(repr(self))}</h3>{state}{findings}"

    @property
    def responses(self) -> pd.DataFrame:
        """A row for each response. A missing label is <NA>, never 0."""
        return self._progress.responses.copy()

    @property
    def unfinished(self) -> str:
        """What the run still lacks, or nothing."""
        return self._progress.unfinished

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """By experiment, as results.json holds them."""
        with reading_run(self.path) as store:
            built_in = self._findings(store, self._judges[0], built_in_experiments(self.study))
            own = stored_findings(store, self.study)
            with_claims = [name for name, finding in built_in.items() if finding.claims]
            under_others = {}
            for name, judge in self._named_judges(store).items():
                if judge != self._judges[0] and judge.version != PERSON_VERSION:
                    under_others[name] = self._findings(store, judge, with_claims)
            _, *others = self._named_judges(store).items()
            trusted = trusted_labels(store, dict(others), correctable_labels(self.study))
            leading = self._headlines(store) if trusted else {}
            without_chances = unlinked_people(store)
            of_models = list(cautions(self.study, store, self._pairs(store, self._judges[0])))
        found = built_in | own
        if found:
            next(iter(found.values())).warnings += [*of_models, *self._warnings]
        labels = {judge: self.labels(judge) for judge in self.judges}
        found |= corrected_findings(leading, built_in, trusted)
        return found | cross_judge(built_in, under_others, labels, self.responses, without_chances)

    @cached_property
    def directions(self) -> dict[str, Direction]:
        """By "pair/name", each fitted on all prompts. One at another layer than the study's has that in its name."""
        found: dict[str, Direction] = {}
        with reading_run(self.path) as store:
            for pair in self._pairs(store, self._judges[0]):
                found |= {f"{pair.name}/{name}": direction for name, direction in pair.directions().items()}
        return found

    @property
    def judges(self) -> list[str]:
        """Everyone whose labels the run holds, the study's judge first."""
        with reading_run(self.path) as store:
            return list(self._named_judges(store))

    def labels(self, judge: str) -> pd.DataFrame:
        """That judge's labels, indexed by the responses' `key`."""
        keys = list(self._progress.responses["key"].unique())
        with reading_run(self.path) as store:
            known = self._named_judges(store)
            if judge not in known:
                raise VoiceswitchError(f"{self.path} has no labels from '{judge}'. {suggest(judge, known)}")
            given = store.labels.given(known[judge], keys)
        values = [{label.name: label.value for label in labels} for labels in given.values()]
        return pd.DataFrame(values, index=pd.Index(list(given), name="key"), columns=list(LABELS)).astype("Int64")

    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        """For these rows of `responses`, each response's mean activation at the middle layer, as rows x width.

        A response that is empty, steered, knocked out or served has none. It gets NaN, with a warning.
        """
        if not isinstance(rows, pd.DataFrame) or "key" not in rows:
            raise VoiceswitchError("Give rows of run.responses with their 'key', such as run.responses.head().")
        with reading_run(self.path) as store:
            found = store.activations(list(rows["key"].unique()))
        widths = {len(vector) for vector in found.values()}
        if len(widths) > 1:
            raise VoiceswitchError("These rows come from models of different widths. Give those of one `pair`.")
        if not widths:
            raise VoiceswitchError(f"None of these {len(rows):,} rows has an activation in {self.path}. {_WHICH_HAVE}")
        if lacking := int((~rows["key"].isin(found)).sum()):
            message = f"{lacking:,} of {len(rows):,} rows have no activation, and get NaN. {_WHICH_HAVE}"
            warnings.warn(message, VoiceswitchWarning, stacklevel=2)
        missing = np.full(widths.pop(), np.nan, np.float32)
        return np.stack([found.get(key, missing) for key in rows["key"]])

    def report(self) -> Path:
        """Write the directions, results.json, the figures, the tables and report.html anew. Gives the page's path."""
        from voiceswitch.report import write_report

        with reading_run(self.path) as store:
            pairs = self._pairs(store, self._judges[0])
            provenance = describe(self.study, pairs, self._judges[0], store.metadata("versions"), self.unfinished)
        provenance.opening = self._opening
        results = to_jsonable_python({"format": FORMAT, "about": provenance, **self.findings}, inf_nan_mode="null")
        write_directions(self.path, self.directions)
        write_file(self.path / RESULTS, json.dumps(results, indent=1, ensure_ascii=False))
        return write_report(self.path, provenance, self.findings, self.responses)

    @cached_property
    def _opening(self) -> Opening | None:
        return opening(self.study, self.findings, self._progress.responses, self._judges[0].name, self._warnings)

    @cached_property
    def _progress(self) -> Progress:
        with reading_run(self.path) as store:
            return progress_of(self.study, store, self._plans, self._judges)

    def _pairs(self, store: Store, judge: JudgeId) -> list[StoredResults]:
        """The pairs that have been started, with this judge's labels in place of the study's."""
        judges = [judge, *self._judges[1:]]
        started = [pair for pair in self.study.pairs if pair.name in self._plans]
        return [StoredResults(self.study, pair, store, judges, self._plans[pair.name]) for pair in started]

    def _findings(self, store: Store, judge: JudgeId, names: Iterable[str]) -> dict[str, Finding]:
        pairs = self._pairs(store, judge)
        if not pairs:
            return {}
        found = {}
        for name in names:
            if able := [pair for pair in pairs if name in WITHOUT_WEIGHTS or not pair.model.is_served]:
                found[name] = EXPERIMENTS[name].findings(able)
        if is_series(self.study):
            for finding in found.values():
                finding.claims = [claim for claim in finding.claims if claim.scope != POOLED]
        return found

    def _headlines(self, store: Store) -> dict[str, Headlines]:
        experiments = built_in_experiments(self.study)
        return {pair.name: headlines(pair, experiments) for pair in self._pairs(store, self._judges[0])}

    @cached_property
    def _warnings(self) -> dict[str, bool]:
        """Those that bear on the whole run, and whether each is grave enough for the report's opening."""
        found: dict[str, bool] = {}
        if self._judges[0].name == "bundled":
            found.update(language_warnings(self._progress.responses))
        if self._progress.failed_verdicts:
            found[self._progress.failed_verdicts] = True
        is_greedy = self.study.temperature == 0 and not all(pair.is_served for pair in self.study.pairs)
        if is_greedy and self._progress.responses["rep"].any():
            found[_COPIES] = True
        if any(plan.outline.outdated for plan in self._plans.values()):
            found[_OUTDATED] = True
        return found

    def _named_judges(self, store: Store) -> dict[str, JudgeId]:
        """A judge that shares its name with an earlier one is told apart by its version."""
        named = {self._judges[0].name: self._judges[0]}
        for judge in store.labels.judges():
            if judge != self._judges[0]:
                name = f"{judge.name}@{judge.version[:8]}" if judge.name in named else judge.name
                named[name] = judge
        return named


def progress(run: Run) -> Progress:
    return run._progress


def opening_of(run: Run) -> Opening | None:
    return run._opening


def name_of(run: Run, judge: JudgeId) -> str:
    """What `Run.judges` calls a judge, or nothing if the run holds no labels from it."""
    with reading_run(run.path) as store:
        return next((name for name, known in run._named_judges(store).items() if known == judge), "")


def headlines_of(run: Run) -> dict[str, Headlines]:
    """By pair."""
    with reading_run(run.path) as store:
        return run._headlines(store)


def record_labels(folder: Path, person: str, labels: pd.DataFrame, samples: Sequence[str] = ()) -> Run:
    """Put labels on record, shaped as `Run.labels` gives them, in place of the person's earlier ones.

    `samples` names the recorded samples that the person was given. Gives the run, with its report written anew.
    """
    with writing_run(folder) as store:
        record_person(store, person, labels, samples)
        recorded = Run(folder)
        recorded.report()
    return recorded
