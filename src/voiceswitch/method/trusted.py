"""Trusted labels on random samples of a run, set beside the judge's labels of an arm."""

from dataclasses import dataclass

import pandas as pd

from voiceswitch import stats
from voiceswitch.method.arms import answers, draws
from voiceswitch.method.effects import top_of, values_of
from voiceswitch.stats import Checked, Estimate

TEXT = ["prompt", "response"]  # responses that agree in these share one trusted label


@dataclass(frozen=True)
class TrustedLabels:
    """Those of one source. Both frames are indexed by key, and have a column for each label."""

    name: str
    values: pd.DataFrame
    chances: pd.DataFrame  # of getting that label, for every response that a sample could have drawn
    unfilled: int  # responses that were drawn, and have no label

    @property
    def labels(self) -> list[str]:
        """Those that it gave at all."""
        return list(self.values.dropna(axis="columns", how="all"))

    def rates(self, rows: pd.DataFrame, label: str) -> list[Estimate | None]:
        """The corrected rate among answers, and per trial."""
        return [stats.corrected_rate(checked, top_of(label)) for checked in self._checked(rows, label)]

    def differences(self, rows: pd.DataFrame, reference: pd.DataFrame, label: str) -> list[Estimate | None]:
        """The corrected effect among answers, and per trial."""
        both = zip(self._checked(rows, label), self._checked(reference, label), strict=True)
        return [stats.corrected_difference(a, b, top_of(label)) for a, b in both]

    def count(self, rows: pd.DataFrame, label: str | None = None) -> int:
        """How many distinct texts among the rows have that trusted label, or any."""
        labelled = self.values[label].dropna() if label else self.values
        return distinct_answers(rows[rows["key"].isin(labelled.index)])

    def unreached(self, rows: pd.DataFrame) -> pd.Series:
        """Which of the rows are answers that no sample could have drawn."""
        return ~rows["empty"] & ~rows["key"].isin(self.chances.index)

    def _checked(self, rows: pd.DataFrame, label: str) -> tuple[Checked, Checked]:
        """Among answers, and per trial, where an empty response is known to have no voice."""
        rows = draws(rows).reset_index(drop=True)
        is_empty = rows["empty"]
        judged = values_of(rows, label).astype(float)
        trusted = rows["key"].map(self.values[label]).astype(float)
        chances = self._chances(rows[~is_empty], label).reindex(rows.index, fill_value=1)
        others = chances.to_numpy(float), rows["prompt_id"].to_numpy(), rows.groupby(TEXT).ngroup().to_numpy()
        among_answers = Checked(judged.to_numpy(), trusted.to_numpy(), *others)
        per_trial = Checked(judged.mask(is_empty, 0).to_numpy(), trusted.mask(is_empty, 0).to_numpy(), *others)
        return among_answers, per_trial

    def _chances(self, rows: pd.DataFrame, label: str) -> pd.Series:
        """A prompt's later repetitions are like its earlier ones, so they share those chances. A new prompt has 0."""
        chances = rows["key"].map(self.chances[label]).astype(float).fillna(0)
        prompts = rows["prompt_id"]
        reached = (chances > 0).groupby(prompts).transform("mean")
        return (chances * reached).where(chances > 0, chances.groupby(prompts).transform("mean"))


def distinct_answers(rows: pd.DataFrame) -> int:
    return len(answers(rows).drop_duplicates(TEXT))
