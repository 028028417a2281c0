"""A person's labels on a sample of a scored file: drawing the sheet, and what the filled one shows."""

from pathlib import Path

import pandas as pd

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Finding
from voiceswitch.core.label import LABELS, NOT_HUMAN
from voiceswitch.labelling.sampling import stratified_sample
from voiceswitch.labelling.scored_file import ScoredFile
from voiceswitch.method.agreement import compare
from voiceswitch.method.corrected import corrected_findings
from voiceswitch.method.headlines import Headlines
from voiceswitch.store.label_store import PERSON_VERSION
from voiceswitch.store.run_store import Store
from voiceswitch.store.sheet_record import reading_record, record_path, writing_record
from voiceswitch.study.trusted_samples import record_person, record_sample, samples_behind, trusted_labels
from voiceswitch.tables.sheets import check_sheet_output, write_sheet


def make_scored_sheet(scored: ScoredFile, out: Path, size: int, seed: int) -> tuple[int, Path]:
    """Write a blind sample, and give its size and the file that holds the rubric."""
    check_sheet_output(out)
    draw = stratified_sample(scored.replies, size, seed)
    if not draw.drawn:
        raise VoiceswitchError(f"{scored.path} has no responses to label: all are empty.")
    with writing_record(scored.path) as store:
        record_sample(store, draw)
    return len(draw.drawn), write_sheet(scored.texts(list(draw.drawn)), out)


def record_sheet(path: Path, person: str, labels: pd.DataFrame) -> bool:
    """Put a filled sheet's labels on record, by their keys, if the sheet was drawn from this file."""
    if not record_path(path).is_file():
        return False
    with writing_record(path) as store:
        samples = samples_behind(store, set(labels.index), may_be_part=True)
        if samples:
            record_person(store, person, labels, samples)
    return bool(samples)


def sheet_findings(scored: ScoredFile) -> dict[str, Finding]:
    """The corrected rates, and the agreement with each person. Nothing, if no filled sheet is on record."""
    if not record_path(scored.path).is_file():
        return {}
    with reading_record(scored.path) as store:
        people = {judge.name: judge for judge in store.labels.judges() if judge.version == PERSON_VERSION}
        if not people:
            return {}
        trusted = trusted_labels(store, people, [*LABELS, NOT_HUMAN])
        agreements = {f"agreement with {name}": _agreement(scored, store, name) for name in people}
    groups = {str(name): rows for name, rows in scored.replies.groupby("arm", sort=False)}
    corrected = corrected_findings({scored.path.name: Headlines(groups, [])}, {}, trusted)
    for finding in corrected.values():
        for table in finding.tables:
            table.columns = ["Group" if name == "Arm" else name for name in table.columns]
    return corrected | agreements


def _agreement(scored: ScoredFile, store: Store, person: str) -> Finding:
    judged = scored.replies.set_index("key")[list(LABELS)]
    (judge,) = (each for each in store.labels.judges() if each.name == person)
    given = store.labels.given(judge, list(judged.index))
    labels = pd.DataFrame([{label.name: label.value for label in own} for own in given.values()], list(given))
    texts = scored.texts(list(given)).set_index("key")
    return compare(judged.loc[list(given)], labels, "the judge", person, texts)
