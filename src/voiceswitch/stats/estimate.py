"""What goes into an interval, and what comes out."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MIN_PROMPTS = 5  # fewer say too little about how prompts vary
Z_95 = NormalDist().inv_cdf(0.975)
ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A value, with its 95% interval where the data allow one."""

    value: float
    low: float | None = None
    high: float | None = None


class Sample(NamedTuple):
    """One value for each response, and the prompt that it answered.

    A missing value is NaN and keeps its place, so that the sample tells how many prompts were asked.
    """

    values: ArrayLike
    prompts: ArrayLike


class PromptMeans(NamedTuple):
    """The prompts that have a value, in sorted order, with each one's mean and number of values."""

    prompts: np.ndarray
    means: np.ndarray
    repetitions: np.ndarray
    asked: int  # all prompts, with or without a value

    @property
    def answered(self) -> int:
        return len(self.prompts)


def prompt_means(sample: Sample) -> PromptMeans:
    """Average each prompt's known values."""
    values = np.asarray(sample.values, dtype=float)
    known = np.isfinite(values)
    asked, codes = np.unique(np.asarray(sample.prompts), return_inverse=True)
    repetitions = np.bincount(codes[known], minlength=len(asked))
    sums = np.bincount(codes[known], values[known], minlength=len(asked))
    answered = repetitions > 0
    return PromptMeans(asked[answered], sums[answered] / repetitions[answered], repetitions[answered], len(asked))


def errors_by_prompt(arms: list[PromptMeans]) -> np.ndarray:
    """A row for each arm and a column for each prompt, such that `rows @ rows.T` is the covariance of the arms' means.

    An arm has zero where it lacks a prompt, so the same formula serves shared, disjoint and partly shared prompts.
    """
    prompts = np.unique(np.concatenate([arm.prompts for arm in arms]))
    rows = np.zeros((len(arms), len(prompts)))
    for row, arm in zip(rows, arms, strict=True):
        if arm.answered > 1:
            columns = np.searchsorted(prompts, arm.prompts)
            deviations = arm.means - arm.means.mean()
            row[columns] = deviations / np.sqrt(arm.answered * (arm.answered - 1))
    return rows


def codes_of(names: ArrayLike) -> np.ndarray:
    """Number the distinct names from 0."""
    return np.unique(np.asarray(names), return_inverse=True)[1]


def count_of(names: ArrayLike) -> int:
    """How many distinct names there are."""
    return len(np.unique(np.asarray(names)))


def finite(values: ArrayLike) -> np.ndarray:
    """The values without the missing ones."""
    numbers = np.asarray(values, dtype=float)
    return numbers[np.isfinite(numbers)]


@cache
def t_95(degrees_of_freedom: int) -> float:
    """Student's t for a 95% interval."""
    from scipy.special import stdtrit  # slow to import, and not every caller needs it

    return float(stdtrit(degrees_of_freedom, 0.975))
