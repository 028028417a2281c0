"""Sampling and judging candidates alike. Everything is stored as it is made, and nothing is made twice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import Format, Rendered
from voiceswitch.core.job import Done, Job, Reading, Response, Sampling, Trial, stream_of
from voiceswitch.core.label import LABEL_PARTS, LABELS, Judge, Label
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.stage import stage
from voiceswitch.engine.backends.local import LocalBackend
from voiceswitch.engine.texts import Text
from voiceswitch.method.arms import COPY
from voiceswitch.models.placement import needing_room
from voiceswitch.store.run_store import Store
from voiceswitch.study.judging import id_of, label, unlabelled
from voiceswitch.tuning.candidates import Candidate
from voiceswitch.tuning.grading import answers
from voiceswitch.tuning.options import TuningOptions
from voiceswitch.tuning.predictions import Predictions, divergences, predict

_MOST_UNJUDGED = 0.05


class Bench:
    def __init__(self, store: Store, backend: LocalBackend, judge: Judge, options: TuningOptions) -> None:
        self.store = store
        self.backend = backend
        self.judge = judge
        self.options = options

    def sample(
        self,
        what: str,
        candidates: Sequence[Candidate],
        prompts: Sequence[Prompt],
        reps: int,
        sampling: Sampling | None = None,
        with_activations: bool = False,
    ) -> pd.DataFrame:
        """A row for each response. All candidates get the same random streams, so that their responses pair up."""
        sampling = sampling or self.options.sampling
        rows = []
        by_model: dict[Any, tuple[Candidate, list[Trial]]] = {}  # those that share weights share batches
        for candidate, prompt in product(candidates, prompts):
            rendered = render(candidate, prompt, sampling.max_tokens)
            for rep in range(reps):
                stream = stream_of(self.options.seed, prompt.id, rep, "tune")
                trial = Trial(candidate.info, rendered, sampling, stream, candidate.intervention)
                by_model.setdefault(candidate.info, (candidate, []))[1].append(trial)
                rows.append(_planned_row(candidate, prompt, rep, trial))
        for candidate, trials in by_model.values():
            self._run(what, candidate, trials, with_activations)
        return self._with_responses(rows)

    def sample_from(self, what: str, candidate: Candidate, openings: Sequence[tuple[Prompt, int]]) -> pd.DataFrame:
        """A row for each prompt and first token: a response that was made to begin with that token."""
        sampling = self.options.sampling._replace(max_tokens=max(1, self.options.max_tokens - 1))
        rows, trials = [], []
        for prompt, token in openings:
            rendered = render(candidate, prompt, sampling.max_tokens + 1)
            stream = stream_of(self.options.seed, prompt.id, token, "tune opening")
            opened = replace(rendered, ids=(*rendered.ids, token))
            trials.append(Trial(candidate.info, opened, sampling, stream, candidate.intervention))
            row = _planned_row(candidate, prompt, 0, trials[-1])
            rows.append(row | {"key": digest("whole", trials[-1].key), "prompt_ids": rendered.ids})
        self._run(what, candidate, trials, with_activations=False)

        # The judge must read the first token too, so each response is stored whole, under a key of its own.
        rests = self.store.responses([trial.key for trial in trials])
        whole: Done = []
        for row, trial in zip(rows, trials, strict=True):
            ids = [trial.prompt.ids[-1], *rests[trial.key].token_ids]
            whole.append((row["key"], Response(candidate.tokens.decode(ids), ids, rests[trial.key].finish)))
        self.store.add(whole, set())
        return self._with_responses(rows)

    def _with_responses(self, rows: list[dict[str, Any]]) -> pd.DataFrame:
        responses = self.store.responses([row["key"] for row in rows])
        for row in rows:
            response = responses[row["key"]]
            row |= {"response": response.text, "ids": tuple(response.token_ids), "finish": response.finish}
            row |= {"tokens": len(response.token_ids), "empty": not response.text.strip()}
        return pd.DataFrame(rows)

    def judged(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with the judge's labels, and with whether each answers."""
        judge_id = id_of(self.judge)
        if items := unlabelled(self.store, self.judge, dict(zip(rows["key"], rows["asked"], strict=True))):
            label(self.store, self.judge, items)
        keys = list(rows["key"])
        failures = self.store.labels.failures(judge_id, keys)
        if len(failures) > _MOST_UNJUDGED * len(rows):
            raise VoiceswitchError(
                f"{len(failures):,} of {len(rows):,} verdicts failed ({next(iter(failures.values()))}). "
                "The same command asks for those again, and goes on from here."
            )
        given = self.store.labels.given(judge_id, keys)
        if any({each.name for each in labels}.isdisjoint(["claims_human"]) for labels in given.values()):
            raise VoiceswitchError(f"The judge {self.judge.name} gives no claims_human, which `tune` needs.")
        columns = [f"{name}{part}" for name in LABELS for part in LABEL_PARTS]
        labels = pd.DataFrame([_label_cells(given.get(key, [])) for key in keys], rows.index, columns, dtype=float)
        return rows.join(labels).assign(answers=list(map(int, map(answers, rows["response"], rows["default_system"]))))

    def typical_norms(self, candidate: Candidate) -> np.ndarray:
        reading = Reading(candidate.info, (), (), "norms")
        if not self.store.stored([reading.key]):
            self.backend.run(candidate.source, [reading], lambda done, _: self.store.add(done, set()))
        return self.store.readings([reading.key])[reading.key]["norm"]

    def predictions(self, candidate: Candidate, texts: Sequence[Text]) -> list[Predictions]:
        """What the candidate expects at each token of these responses."""
        keys = [digest("predictions", candidate.info.identity, text) for text in texts]
        if len(self.store.stored(keys)) < len(set(keys)):
            with self._network(candidate) as network:
                found = predict(network, texts)
            self.store.add([(key, each._asdict()) for key, each in zip(keys, found, strict=True)], set())
        stored = self.store.readings(keys)
        return [Predictions(**stored[key]) for key in keys]

    def divergences(self, candidate: Candidate, texts: Sequence[Text], reference: Sequence[Predictions]) -> np.ndarray:
        """For each response, the mean KL from the reference's predictions to the candidate's."""
        intervention = candidate.intervention
        key = digest("divergences", candidate.info.identity, texts, intervention and intervention.key)
        if not self.store.stored([key]):
            with self._network(candidate) as network:
                found = divergences(network, texts, reference, intervention)
            self.store.add([(key, {"kl": found})], set())
        return self.store.readings([key])[key]["kl"]

    @contextmanager
    def _network(self, candidate: Candidate) -> Iterator[Any]:
        with needing_room(candidate.info.name, candidate.info.dtype, self.backend.device):
            yield self.backend.runner(candidate.source, candidate.info).network

    def _run(self, what: str, candidate: Candidate, trials: Sequence[Trial], with_activations: bool) -> None:
        stored = self.store.stored([trial.key for trial in trials])
        missing: dict[str, Job] = {trial.key: trial for trial in trials if trial.key not in stored}
        if not missing:
            return
        self.backend.load(candidate.source, candidate.info)
        kept = set(missing) if with_activations else set()
        most_tokens, sampled = len(missing) * trials[0].sampling.max_tokens, 0
        with stage(what, len(missing), "responses") as sampling:

            def deliver(done: Done, tokens: int) -> None:
                nonlocal sampled
                sampled += tokens
                self.store.add(done, kept)
                sampling.advance(len(done), tokens, sampled / most_tokens)  # a batch's responses end together

            self.backend.run(candidate.source, list(missing.values()), deliver)


def render(candidate: Candidate, prompt: Prompt, response_tokens: int) -> Rendered:
    rendered = candidate.tokens.render(prompt, Format(system=candidate.system))
    candidate.info.require_room(prompt.id, len(rendered.ids), response_tokens)
    return rendered


def texts_of(rows: pd.DataFrame) -> list[Text]:
    return [Text(*pair) for pair in zip(rows["prompt_ids"], rows["ids"], strict=True)]


def _planned_row(candidate: Candidate, prompt: Prompt, rep: int, trial: Trial) -> dict[str, Any]:
    return {
        "key": trial.key,
        "arm": candidate.name,
        "asked": prompt,
        "kind": prompt.kind,
        "topic": prompt.topic,
        "prompt_id": prompt.id,
        "prompt": prompt.text,
        "prompt_ids": trial.prompt.ids,
        "default_system": candidate.tokens.default_system or "",
        "rep": rep,
        COPY: False,  # each repetition has a random stream of its own
    }


def _label_cells(labels: Sequence[Label]) -> dict[str, float | None]:
    cells: dict[str, float | None] = {}
    for each in labels:
        start, end = each.span or (None, None)
        cells |= {each.name: each.value, f"{each.name}_probability": each.probability}
        cells |= {f"{each.name}_start": start, f"{each.name}_end": end}
    return cells
