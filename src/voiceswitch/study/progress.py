"""How far a run has come: the responses that it holds, and what its plan still lacks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd

from voiceswitch.core.label import LABELS
from voiceswitch.store.database import Store
from voiceswitch.study.pair_results import StoredResults
from voiceswitch.study.response_table import exported
from voiceswitch.study.settings import Study


class Progress(NamedTuple):
    responses: pd.DataFrame
    unfinished: str  # what is lacking, or nothing
    next_stage: Literal["sample", "judge"] | None


def progress_of(study: Study, store: Store, started: Sequence[StoredResults]) -> Progress:
    tables, to_run, to_judge = [], 0, False
    for pair in started:
        slots, readings = pair.plan
        stored = store.stored([job.key for job in (*(slot.trial for slot in slots), *readings) if job])
        sampled = [slot for slot in slots if slot.trial and slot.trial.key in stored]
        rows, judged = pair.table(sampled)
        tables.append(rows)
        to_run += len(slots) - len(sampled) + sum(reading.key not in stored for reading in readings)
        to_judge |= not judged
    gaps = {
        "Some models have not been started.": len(started) < len(study.pairs),
        f"{to_run:,} planned jobs have not been run.": to_run,
        "Some responses have not been judged.": to_judge,
        "A direction has not been estimated yet.": any(pair.estimates_due for pair in started),
    }
    responses = exported(tables, [*LABELS, *study.labels])
    if not (lacking := [gap for gap, is_open in gaps.items() if is_open]):
        return Progress(responses, "", None)
    can_judge = to_judge and not to_run and len(started) == len(study.pairs)
    unfinished = " ".join([*lacking, "The same `voiceswitch run` goes on from here."])
    return Progress(responses, unfinished, "judge" if can_judge else "sample")
