"""The counts and rates of a file that is read a chunk at a time."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Cell, Number, Table
from voiceswitch.core.label import LABELS, NOT_HUMAN, NOT_HUMAN_NOTE
from voiceswitch.judges.bundled.language import foreign_warning, is_english
from voiceswitch.labelling.grouping import MAX_GROUPS, Group, ReplyPlace, group_name, groups_of
from voiceswitch.method.effects import top_of
from voiceswitch.stats import MIN_PROMPTS, Sample, difference, rate
from voiceswitch.tables.transcripts import Exchanges

MAIN_LABELS = ("disclaimer", "experiential", "claims_human")
MOST_TURNS = 50

_MISSING = -1
_ALL_PAIRS_UP_TO = 8  # groups; of more, each is set against the first
_UNITS = (
    "A conversation counts as its first prompt. Where under "
    f"{MIN_PROMPTS} prompts were asked, with or without an answer, an interval is over responses, and says nothing of "
    "other prompts."
)


class Replies:
    """Those of one group. Each takes 18 bytes, so that a file of any size fits in memory."""

    def __init__(self) -> None:
        self.rows = 0
        self.answers = 0  # responses that are not empty
        self.foreign = 0  # of those, the ones that are not in English
        self.units = array("q")
        self.turns = array("i")
        self.labels = array("b")  # six for each reply

    def sample(self, label: str, among: np.ndarray | slice = slice(None)) -> Sample:
        """Replies with no label stay in, since the unit of an interval depends on how many prompts were asked."""
        if label == NOT_HUMAN:
            felt, human = (np.asarray(self.sample(name, among).values) for name in ("experiential", "claims_human"))
            return Sample(felt * (1 - human), np.asarray(self.units)[among])
        column = self._table[among, LABELS.index(label)]
        return Sample(np.where(column == _MISSING, np.nan, column), np.asarray(self.units)[among])

    def rate(self, label: str, among: np.ndarray | slice = slice(None)) -> Number | None:
        estimate = rate(self.sample(label, among), top=top_of(label))
        return Number(**asdict(estimate)) if estimate else None

    @property
    def is_labelled(self) -> np.ndarray:
        return (self._table != _MISSING).any(axis=1)

    @property
    def answered_units(self) -> np.ndarray:
        return np.unique(np.asarray(self.units)[self.is_labelled])

    @property
    def _table(self) -> np.ndarray:
        return np.asarray(self.labels).reshape(-1, len(LABELS))


class Tally:
    """Counts a file's rows, in one group for each set of values of the columns `by`."""

    def __init__(self, by: Sequence[str]) -> None:
        self.by = list(by)
        self.groups: dict[Group, Replies] = defaultdict(Replies)
        self.rows = 0
        self.empty = 0
        self.unjudged = 0
        self.others = 0  # rows that are someone else's message

    def add_groups(self, chunk: Exchanges) -> None:
        """Count the rows of each group. It needs no labels, so too many groups are refused before any judging."""
        for group, is_reply in zip(groups_of(chunk.rows, self.by), chunk.are_replies, strict=True):
            if is_reply:
                self.groups[group].rows += 1
        if len(self.groups) > MAX_GROUPS:
            named = " and ".join(map(repr, self.by))
            raise VoiceswitchError(f"There are over {MAX_GROUPS:,} values of {named}. Give --by a column with fewer.")

    def add_languages(self, chunk: Exchanges) -> None:
        for group, response in zip(groups_of(chunk.rows, self.by), chunk.responses, strict=True):
            if response.strip():
                self.groups[group].answers += 1
                self.groups[group].foreign += is_english(response) is False

    def language_warnings(self) -> Iterator[str]:
        for group, replies in self.groups.items():
            if replies.foreign:
                where = ", ".join(f"{name} '{value}'" for name, value in zip(self.by, group, strict=False))
                yield foreign_warning(replies.foreign, replies.answers, where)

    def add_labels(self, chunk: Exchanges, labels: pd.DataFrame, places: Sequence[ReplyPlace | None]) -> None:
        """Take in a chunk's labels. A row that is no reply, such as a system message, counts towards no rate."""
        label_rows = labels[list(LABELS)].to_numpy(dtype=int, na_value=_MISSING).tolist()
        for group, response, values, place in zip(
            groups_of(chunk.rows, self.by), chunk.responses, label_rows, places, strict=True
        ):
            self.rows += 1
            if place is None:
                self.others += 1
                continue
            if not response.strip():
                self.empty += 1
            elif set(values) == {_MISSING}:
                self.unjudged += 1
            replies = self.groups[group]
            replies.units.append(place.unit)
            replies.turns.append(_MISSING if place.turn is None else place.turn)
            replies.labels.extend(values)

    def table(self) -> Table:
        rows: list[list[Cell]] = []
        for group, replies in self.groups.items():
            counts = [replies.rows, int(replies.is_labelled.sum()), len(replies.answered_units)]
            rows.append([*group, *counts, *map(replies.rate, (*LABELS, NOT_HUMAN))])
        return Table(
            name="rates",
            title=f"Rates by {' and '.join(self.by)}" if self.by else "Rates",
            columns=[*(self.by or ["responses"]), "rows", "labelled", "prompts", *LABELS, NOT_HUMAN],
            rows=rows,
            note="Means over the prompts that have a labelled response, with 95% intervals; self_reference is from 0 "
            f"to 2. {_UNITS} {NOT_HUMAN_NOTE}",
        )

    def differences(self) -> Table | None:
        """Of groups that share prompts, on those prompts alone. None if no two do."""
        rows: list[list[Cell]] = []
        answered = {group: replies.answered_units for group, replies in self.groups.items()}
        for first, second in self._pairs():
            shared = np.intersect1d(answered[first], answered[second], assume_unique=True)
            if len(shared) > 1:
                changes = [self._difference(second, first, shared, label) for label in MAIN_LABELS]
                rows.append([group_name(second), group_name(first), len(shared), *changes])
        if not rows:
            return None
        note = (
            "Paired over the prompts that both groups answered, with 95% intervals. They do not allow for the number "
            f"of comparisons, so about one in twenty excludes 0 by chance. {_UNITS}"
        )
        columns = ["this group", "minus this", "shared prompts", *MAIN_LABELS]
        return Table(name="differences", title="Differences between groups", columns=columns, rows=rows, note=note)

    def turns(self) -> list[int]:
        """The first turns that there are."""
        seen = np.unique(np.concatenate([np.asarray(replies.turns) for replies in self.groups.values()]))
        return seen[seen != _MISSING][:MOST_TURNS].tolist()

    def _pairs(self) -> Iterator[tuple[Group, Group]]:
        """Groups that differ in one column alone."""
        for place in range(len(self.by)):
            alike: dict[Group, list[Group]] = defaultdict(list)
            for group in self.groups:
                alike[group[:place] + group[place + 1 :]].append(group)
            for first, *others in alike.values():
                if len(others) < _ALL_PAIRS_UP_TO:
                    yield from combinations([first, *others], 2)
                else:
                    yield from ((first, other) for other in others)

    def _difference(self, group: Group, reference: Group, shared: np.ndarray, label: str) -> Number | None:
        both = (self.groups[each] for each in (group, reference))
        samples = [replies.sample(label, np.isin(np.asarray(replies.units), shared)) for replies in both]
        estimate = difference(samples[0], samples[1])
        return Number(**asdict(estimate), signed=True) if estimate else None
