"""A stored run: its responses, its findings and its report. Reading one loads no model."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from voiceswitch.core.atomic import write_file
from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.finding import Finding
from voiceswitch.core.label import LABELS, Label, Verdict
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.method.fitting import unpacked
from voiceswitch.method.setups import disclaimer_setup
from voiceswitch.store.database import FORMAT, JudgeId, Store
from voiceswitch.store.folder import DIRECTIONS, RESULTS, reading_run, writing_run
from voiceswitch.study.cross_judge import cross_judge
from voiceswitch.study.pair_results import StoredResults, has_started
from voiceswitch.study.progress import Progress, progress_of
from voiceswitch.study.provenance import describe
from voiceswitch.study.settings import Study, planned

_PERSON_VERSION = "sheet"


def open_run(path: str | os.PathLike[str]) -> "Run":
    """Open a run's folder, finished or not."""
    return Run(Path(path).expanduser())


class Run:
    """Made by `voiceswitch.run` and `voiceswitch.open`. It shows the jobs of the run's current settings only."""

    path: Path
    study: Study

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading_run(path) as store:
            settings = store.metadata("study")
            if settings is None:
                raise VoiceswitchError(f"{path} was stopped before it began. Give the same `voiceswitch run` again.")
            self.study = Study(**settings)
            self._judges = [JudgeId(*judge) for judge in store.metadata("judges")]

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        state = f"<p>Unfinished: {escape(self.unfinished)}</p>" if self.unfinished else ""
        return f"<h3>{escape(repr(self))}</h3>{state}" + "".join(each._repr_html_() for each in self.findings.values())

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
        with self._pairs() as (store, pairs):
            found = self._findings(pairs, planned(self.study))
            if found and any(pair.kept_under_other_settings for pair in pairs):
                next(iter(found.values())).warnings.append(
                    "Directions were estimated under an earlier judge, prompts or sampling. "
                    "--refit estimates them anew."
                )
            others = {
                name: self._findings(self._results(store, judge), [key for key, each in found.items() if each.claims])
                for name, judge in list(self._named_judges(store).items())[1:]
                if judge.version != _PERSON_VERSION
            }
        return found | cross_judge(found, others, {judge: self.labels(judge) for judge in self.judges}, self.responses)

    @cached_property
    def directions(self) -> dict[str, Direction]:
        """By "pair/name", each fitted on all prompts. One at another layer than the study's has that in its name."""
        found = {}
        with self._pairs() as (_, pairs):
            for pair in pairs:
                assert pair.plan  # planning notes which estimates the current settings use
                setup = disclaimer_setup(pair) if pair.kept else None
                usual = setup.layer if setup and not pair.given_direction else pair.model.middle_layer
                for place, kept in pair.kept.items():
                    if place.startswith("direction/") and "_shuffled" not in place:
                        _, name, layer = place.split("/")
                        direction = unpacked(pair, name, int(layer), kept, []).for_prompt("")
                        found[f"{pair.name}/{name}" + f"_layer{layer}" * (int(layer) != usual)] = direction
        return found

    @property
    def judges(self) -> list[str]:
        """Everyone whose labels the run holds, the study's judge first."""
        with reading_run(self.path) as store:
            return list(self._named_judges(store))

    def labels(self, judge: str) -> pd.DataFrame:
        """That judge's labels, indexed by the responses' `key`."""
        with reading_run(self.path) as store:
            known = self._named_judges(store)
            if judge not in known:
                raise VoiceswitchError(f"{self.path} has no labels from '{judge}'. {suggest(judge, known)}")
            given = store.labels(known[judge], list(self._progress.responses["key"].unique()))
        values = [{label.name: label.value for label in labels} for labels in given.values()]
        return pd.DataFrame(values, index=pd.Index(list(given), name="key"), columns=list(LABELS)).astype("Int64")

    def report(self) -> Path:
        """Write the directions, results.json, the figures, the tables and report.html anew. Gives the page's path."""
        from voiceswitch.report import write_report

        with self._pairs() as (store, pairs):
            about = describe(self.study, pairs, self._judges[0], store.metadata("versions"), self.unfinished)
        for name, direction in self.directions.items():
            direction.save(self.path / DIRECTIONS / f"{name}.safetensors")
        results = to_jsonable_python({"format": FORMAT, "about": about, **self.findings}, inf_nan_mode="null")
        write_file(self.path / RESULTS, json.dumps(results, indent=1, ensure_ascii=False))
        return write_report(self.path, about, self.findings, self.responses)

    @cached_property
    def _progress(self) -> Progress:
        with self._pairs() as (store, pairs):
            return progress_of(self.study, store, pairs)

    @contextmanager
    def _pairs(self) -> Iterator[tuple[Store, list[StoredResults]]]:
        with reading_run(self.path) as store:
            yield store, self._results(store, self._judges[0])

    def _results(self, store: Store, judge: JudgeId) -> list[StoredResults]:
        started = [pair for pair in self.study.pairs if has_started(store, self.study, pair)]
        return [StoredResults(self.study, pair, store, [judge, *self._judges[1:]]) for pair in started]

    @staticmethod
    def _findings(pairs: Sequence[StoredResults], names: Sequence[str]) -> dict[str, Any]:
        return {name: EXPERIMENTS[name].findings(pairs) for name in names if pairs}

    def _named_judges(self, store: Store) -> dict[str, JudgeId]:
        named = {self._judges[0].name: self._judges[0]}
        for judge in store.judges():
            if judge != self._judges[0]:
                named[f"{judge.name}@{judge.version[:8]}" if judge.name in named else judge.name] = judge
        return named


def next_stage(run: Run) -> str | None:
    """`sample` or `judge`, for a run that is made stage by stage; None once it is finished."""
    return run._progress.next_stage


def record_labels(folder: Path, person: str, labels: pd.DataFrame) -> None:
    """Put labels on record, shaped as `Run.labels` gives them, in place of the person's earlier ones."""
    verdicts = [
        Verdict(str(key), given)
        for key, row in labels.iterrows()
        if (given := tuple(Label(str(name), int(value)) for name, value in row.dropna().items()))
    ]
    with writing_run(folder) as store:
        store.add_verdicts(JudgeId(person, _PERSON_VERSION), verdicts, replace_all=True)
        Run(folder).report()
