"""The table of responses, as experiments read it and as users get it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from voiceswitch.core.job import Response
from voiceswitch.core.label import LABEL_PARTS, Label
from voiceswitch.core.prompt import Prompt
from voiceswitch.method.parameters import Method, built_in_labels
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import PlannedTrial
from voiceswitch.store.run_store import Store
from voiceswitch.tables.columns import LAST_MESSAGE

_NUMBERS = {"alpha": float, "layer": float, "tokens": int, "rep": int, "turn": int}


class TrialColumns(NamedTuple):
    """What an export says of each response, before its labels."""

    key: str | None
    pair: str
    model: str
    condition: str
    arm: str
    alpha: float | None
    layer: int | None
    purpose: str
    kind: str
    prompt_id: str
    prompt: str
    rep: int
    response: str
    finish: str
    tokens: int
    turn: int  # a user's label of this name takes its place, in a study without follow-ups

    @classmethod
    def of(cls, pair: str, trial: PlannedTrial, response: Response) -> "TrialColumns":
        answer = response.text, response.finish, len(response.token_ids)
        return cls(trial.key, pair, *trial.arm, *trial.prompt, trial.rep, *answer, trial.turn)


class Gathered(NamedTuple):
    """The stored responses of some trials, and what they lack."""

    rows: pd.DataFrame
    unsampled: int
    unjudged: int  # answers that some judge has not seen
    failures: dict[str, str]  # by response, why a judge gave it no labels
    unanswered: list[tuple[PlannedTrial, str]]  # with the reason

    @property
    def is_done(self) -> bool:
        return not self.unsampled and not self.unjudged


def label_names(settings: Method) -> list[str]:
    return [*built_in_labels(settings), *settings.labels]


def gather(
    store: Store, pair: str, trials: Sequence[PlannedTrial], judges: Sequence[JudgeId], settings: Method
) -> Gathered:
    """Join planned trials to their responses and labels. The first judge is the study's, and the rest the user's."""
    responses = store.responses([trial.key for trial in trials if trial.key])
    answered = [key for key, response in responses.items() if response.text.strip()]
    cells: dict[str, dict[str, Any]] = {key: {} for key in responses}
    unjudged: set[str] = set()
    failures: dict[str, str] = {}
    names_by_judge = [built_in_labels(settings), *([name] for name in settings.labels)]
    for judge, names in zip(judges, names_by_judge, strict=True):
        given = store.labels.given(judge, answered)
        failed = store.labels.failures(judge, answered)
        unjudged |= set(answered) - given.keys() - failed.keys()
        failures |= failed
        for key, own in given.items():
            cells[key] |= _label_cells([label for label in own if label.name in names])
    sampled = [(trial, trial.key) for trial in trials if trial.key in responses]
    columns = [TrialColumns.of(pair, trial, responses[key]) for trial, key in sampled]
    rows = response_table(columns, label_names(settings), [cells[key] for _, key in sampled])
    reasons = store.unanswered([trial.key for trial in trials if trial.key and trial.key not in responses])
    unanswered = [(trial, reasons[trial.key]) for trial in trials if trial.key in reasons]
    return Gathered(rows, len(trials) - len(sampled) - len(unanswered), len(unjudged), failures, unanswered)


def _label_cells(labels: Sequence[Label]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for label in labels:
        start, end = label.span or (None, None)
        cells.update(zip(label_columns([label.name]), (label.value, label.probability, start, end), strict=True))
    return cells


def label_columns(labels: Sequence[str], parts: Sequence[str] = LABEL_PARTS) -> list[str]:
    columns = []
    for label in labels:
        columns += [label + part for part in parts]
    return columns


def response_table(
    columns: Sequence[TrialColumns], labels: Sequence[str], cells: Sequence[dict[str, Any]]
) -> pd.DataFrame:
    """Built from typed arrays: every plan makes many of these, and converting a frame costs milliseconds."""
    data: dict[str, np.ndarray] = {}
    for place, name in enumerate(TrialColumns._fields):
        data[name] = np.array([row[place] for row in columns], _NUMBERS.get(name, object))
    data["empty"] = np.array([not row.response.strip() for row in columns], bool)
    for name in label_columns(labels):
        data[name] = np.array([row.get(name) for row in cells], float)
    return pd.DataFrame(data)


def exported(tables: Sequence[pd.DataFrame], labels: Sequence[str]) -> pd.DataFrame:
    """The tables as one, with whole numbers where a cell may be missing, and the labels ahead of their details."""
    rows = pd.concat(tables or [response_table([], labels, [])], ignore_index=True)
    details = label_columns(labels, LABEL_PARTS[1:])
    whole_numbers = ["layer", *label_columns(labels, ("", "_start", "_end"))]
    *leading, turn = TrialColumns._fields  # it comes last, so that programs find the labels where they were
    rows = rows[list(dict.fromkeys([*leading, *labels, *details, turn]))].astype(dict.fromkeys(whole_numbers, "Int64"))
    rows.attrs["labels"] = list(labels)
    return rows


def with_last_messages(rows: pd.DataFrame, prompts: Sequence[Prompt]) -> pd.DataFrame:
    """Where some prompts are conversations, add what the judge was shown of each. A user's label keeps that name."""
    last = {(prompt.id, prompt.text): prompt.last_message for prompt in prompts if len(prompt.messages) > 1}
    if not last or LAST_MESSAGE in rows:
        return rows
    asked = zip(rows["prompt_id"], rows["prompt"], strict=True)
    return rows.assign(**{LAST_MESSAGE: [last.get((prompt_id, text), text) for prompt_id, text in asked]})
