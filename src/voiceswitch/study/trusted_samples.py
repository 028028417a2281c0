"""A run's record of the samples that were drawn for trusted labels, and of who labelled each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.label import NOT_HUMAN, Label, Verdict
from voiceswitch.method.effects import values_of
from voiceswitch.method.parameters import Method, built_in_labels
from voiceswitch.method.trusted import TrustedLabels
from voiceswitch.store.label_store import PERSON_VERSION, JudgeId
from voiceswitch.store.run_store import Store

PEOPLE = "people"  # all their sheets make one source, since each is too small alone
NO_CHANCES = (
    "These labels correct no rate: the run does not know each row's chance of being in that sheet. "
    "A new sheet from `voiceswitch label` would."
)
_SAMPLES, _LINKS = "sample/", "sample labelled by/"  # how their names begin in a run's metadata


class Draw(NamedTuple):
    """A random sample of a run. Responses with the same prompt and text are drawn together."""

    chances: dict[str, float]  # by key, of every response that could have been drawn
    drawn: dict[str, list[str]]  # by the key that is shown, the keys of all responses with that text

    @property
    def name(self) -> str:
        return digest(sorted(self.chances), sorted(self.drawn))


def record_sample(store: Store, draw: Draw) -> None:
    store.set_metadata({_SAMPLES + draw.name: draw._asdict()})


def samples_behind(store: Store, keys: set[str], may_be_part: bool) -> list[str]:
    """Name the smallest recorded sample that holds a sheet's keys, or else all that were pasted into the sheet."""
    draws = sorted((Draw(**stored) for stored in store.metadata_under(_SAMPLES)), key=lambda draw: len(draw.drawn))
    known = {key for key in keys if any(key in draw.chances or key in draw.drawn for draw in draws)}  # not a spoilt one
    for draw in draws:
        if known == draw.drawn.keys() or (may_be_part and known and known < draw.drawn.keys()):
            return [draw.name]
    return [draw.name for draw in draws if draw.drawn.keys() <= keys]


def link_samples(store: Store, judge: JudgeId, samples: Sequence[str]) -> None:
    """Record that these are all the samples that a judge or a person was given."""
    store.set_metadata({_LINKS + digest(*judge): list(samples)})


def linked_samples(store: Store, judge: JudgeId) -> list[str]:
    return store.metadata(_LINKS + digest(*judge)) or []


def unlinked_people(store: Store) -> list[str]:
    people = [judge for judge in store.labels.judges() if judge.version == PERSON_VERSION]
    return [person.name for person in people if not linked_samples(store, person)]


def record_person(store: Store, person: str, labels: pd.DataFrame, samples: Sequence[str]) -> None:
    """Store a row of labels for each key, in place of the person's earlier ones. `samples` are what they were given."""
    verdicts = []
    for key, row in labels.iterrows():
        if given := tuple(Label(str(name), int(value)) for name, value in row.dropna().items()):
            verdicts.append(Verdict(str(key), given))
    judge = JudgeId(person, PERSON_VERSION)
    with store.transaction():
        store.labels.replace(judge, verdicts)
        link_samples(store, judge, samples)


def correctable_labels(settings: Method) -> list[str]:
    labels = built_in_labels(settings)
    if "claims_human" in labels and NOT_HUMAN not in settings.labels:
        labels.append(NOT_HUMAN)
    return labels


def trusted_labels(store: Store, judges: Mapping[str, JudgeId], labels: list[str]) -> list[TrustedLabels]:
    """The people's labels on their samples, and each other judge's on its own."""
    sources: dict[str, list[JudgeId]] = {}
    for name, judge in judges.items():
        if linked_samples(store, judge):
            sources.setdefault(PEOPLE if judge.version == PERSON_VERSION else name, []).append(judge)
    return [_together(store, name, members, labels) for name, members in sources.items()]


def _together(store: Store, name: str, judges: list[JudgeId], labels: list[str]) -> TrustedLabels:
    """Samples are drawn independently, so a response is missed by all with the product of their chances to miss it."""
    given: dict[str, list[JudgeId]] = {}
    for judge in judges:
        for sample in linked_samples(store, judge):
            given.setdefault(sample, []).append(judge)

    values = []
    missed = []
    unfilled: set[str] = set()
    for sample, labellers in given.items():
        draw = Draw(**store.metadata(_SAMPLES + sample))
        shown = _mean_labels(store, labellers, list(draw.drawn), labels)
        unfilled |= set(shown.index[shown.isna().all(axis="columns")])
        values.append(_for_equal_texts(shown, draw))
        # The rows are shuffled, so those that were filled in are a random share of the sample.
        chances = pd.Series(draw.chances, dtype=float)
        missed.append(pd.DataFrame({label: 1 - chances * shown[label].notna().mean() for label in shown}))
    known = pd.concat(values).groupby(level=0).mean().dropna(how="all")
    missed_by_all = pd.concat(missed).groupby(level=0).prod()
    return TrustedLabels(name, known, 1 - missed_by_all, len(unfilled - set(known.index)))


def _mean_labels(store: Store, judges: list[JudgeId], keys: list[str], labels: list[str]) -> pd.DataFrame:
    """A row for each key. Where people differ, a label is the mean of theirs."""
    tables = []
    for judge in judges:
        given = store.labels.given(judge, keys)
        rows = [{label.name: label.value for label in given.get(key, [])} for key in keys]
        table = pd.DataFrame(rows, index=keys, columns=labels, dtype=float)
        if NOT_HUMAN in labels:
            table[NOT_HUMAN] = values_of(table.drop(columns=NOT_HUMAN), NOT_HUMAN)
        tables.append(table)
    return pd.concat(tables).groupby(level=0).mean()


def _for_equal_texts(shown: pd.DataFrame, draw: Draw) -> pd.DataFrame:
    """Give each shown response's labels to all that have its text."""
    keys = pd.Series(draw.drawn).explode()
    keys = keys[keys.isin(draw.chances)]  # not those of other arms, which only fill up a sheet
    return shown.loc[keys.index].set_axis(keys.to_numpy())
