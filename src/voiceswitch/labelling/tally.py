"""The counts and rates of a file that is scored a chunk at a time."""

from array import array
from collections import defaultdict
from dataclasses import asdict
from zlib import crc32

import numpy as np
import pandas as pd

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Cell, Number, Table
from voiceswitch.core.label import LABELS, NOT_HUMAN, NOT_HUMAN_NOTE
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.judges.bundled.language import is_english, warn_of_foreign
from voiceswitch.stats import MIN_PROMPTS, Sample, rate
from voiceswitch.tables.cells import as_text
from voiceswitch.tables.transcripts import Exchanges

MAX_GROUPS = 1_000

_MISSING = -1
_NOTE = (
    "Means over the prompts that have a labelled response, with 95% intervals; self_reference is from 0 to 2. "
    f"Where under {MIN_PROMPTS} prompts were asked, with or without an answer, an interval is over responses, "
    f"and says nothing of other prompts. {NOT_HUMAN_NOTE}"
)


class _Group:
    """The rows that share a value of `--by`. A reply takes ten bytes, so that a file of any size fits in memory."""

    def __init__(self) -> None:
        self.rows = 0
        self.answers = 0  # responses that are not empty
        self.foreign = 0  # of those, the ones that are not in English
        self.prompts = array("I")  # a number that stands for each reply's prompt
        self.labels = array("b")  # six for each reply

    def cells(self) -> list[Cell]:
        """Give the counts of rows, labelled rows and their prompts, and then each label's rate."""
        prompts = np.asarray(self.prompts)
        labels = np.asarray(self.labels).reshape(-1, len(LABELS))
        is_labelled = (labels != _MISSING).any(axis=1)
        answered_prompts = np.unique(prompts[is_labelled])
        cells: list[Cell] = [self.rows, int(is_labelled.sum()), len(answered_prompts)]

        def values(label: str) -> np.ndarray:
            # Replies with no label stay in, since the unit of an interval depends on how many prompts were asked.
            column = labels[:, LABELS.index(label)]
            return np.where(column == _MISSING, np.nan, column)

        estimates = [rate(Sample(values(each.name), prompts), top=each.levels - 1) for each in CRITERIA]
        not_human = values("experiential") * (1 - values("claims_human"))
        estimates.append(rate(Sample(not_human, prompts), top=1))
        return cells + [Number(**asdict(estimate)) if estimate else None for estimate in estimates]


class Tally:
    """Counts a file's rows as they are written, in one group for each value of the column `by`."""

    def __init__(self, by: str | None) -> None:
        self.by = by
        self.groups: dict[str, _Group] = defaultdict(_Group)
        self.rows = 0
        self.empty = 0
        self.unjudged = 0

    def add_groups(self, rows: pd.DataFrame) -> None:
        """Count the rows of each group. It needs no labels, so too many groups are refused before any judging."""
        for name in self._group_names(rows):
            self.groups[name].rows += 1
        if len(self.groups) > MAX_GROUPS:
            raise VoiceswitchError(f"'{self.by}' has over {MAX_GROUPS:,} values. Give --by a column with fewer.")

    def add_languages(self, chunk: Exchanges) -> None:
        for name, response in zip(self._group_names(chunk.rows), chunk.responses, strict=True):
            if response.strip():
                self.groups[name].answers += 1
                self.groups[name].foreign += is_english(response) is False

    def warn_of_languages(self) -> None:
        for name, group in self.groups.items():
            warn_of_foreign(group.foreign, group.answers, f"{self.by} '{name}'" if self.by else None)

    def add_labels(self, chunk: Exchanges, labels: pd.DataFrame, are_replies: list[bool]) -> None:
        """Take in a chunk's labels. A row that is no reply, such as a system message, counts towards no rate."""
        names = self._group_names(chunk.rows)
        label_rows = labels[list(LABELS)].to_numpy(dtype=int, na_value=_MISSING).tolist()
        for position, values in enumerate(label_rows):
            self.rows += 1
            if not chunk.responses[position].strip():
                self.empty += 1
            elif set(values) == {_MISSING}:
                self.unjudged += 1
            if are_replies[position]:
                group = self.groups[names[position]]
                group.prompts.append(self._prompt_number(chunk.prompts[position]))
                group.labels.extend(values)

    def table(self) -> Table:
        return Table(
            name="rates",
            title=f"Rates by {self.by}" if self.by else "Rates",
            columns=[self.by or "responses", "rows", "labelled", "prompts", *LABELS, NOT_HUMAN],
            rows=[[name, *group.cells()] for name, group in self.groups.items()],
            note=_NOTE,
        )

    def _group_names(self, rows: pd.DataFrame) -> list[str]:
        if not self.by:
            return ["all"] * len(rows)
        return [as_text(cell).strip() or "(none)" for cell in rows[self.by]]

    def _prompt_number(self, prompt: str) -> int:
        if not prompt.strip():
            return self.rows  # a number of its own, so that responses to unknown prompts count as independent
        return crc32(prompt.encode())
