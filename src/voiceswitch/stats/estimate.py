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
    """One value for each response (NaN where missing), and the prompt that it answered."""

    values: ArrayLike
    prompts: ArrayLike


class PromptMeans(NamedTuple):
    prompts: np.ndarray
    means: np.ndarray
    repetitions: np.ndarray


def prompt_means(sample: Sample) -> PromptMeans:
    values = np.asarray(sample.values, dtype=float)
    known = np.isfinite(values)
    prompts, codes = np.unique(np.asarray(sample.prompts)[known], return_inverse=True)
    repetitions = np.bincount(codes)
    return PromptMeans(prompts, np.bincount(codes, values[known]) / repetitions, repetitions)


def errors_by_prompt(arms: list[PromptMeans]) -> np.ndarray:
    """A row for each arm and a column for each prompt, such that `rows @ rows.T` is the covariance of the arms' means.

    An arm has zero where it lacks a prompt, so the same formula serves shared, disjoint and partly shared prompts.
    """
    prompts = np.unique(np.concatenate([arm.prompts for arm in arms]))
    rows = np.zeros((len(arms), len(prompts)))
    for row, arm in zip(rows, arms, strict=True):
        count = len(arm.means)
        if count > 1:
            row[np.searchsorted(prompts, arm.prompts)] = (arm.means - arm.means.mean()) / np.sqrt(count * (count - 1))
    return rows


def codes_of(names: ArrayLike) -> np.ndarray:
    """Number the distinct names from 0."""
    return np.unique(np.asarray(names), return_inverse=True)[1]


def finite(values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, dtype=float)
    return numbers[np.isfinite(numbers)]


@cache
def t_95(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit  # slow to import, and not every caller needs it

    return float(stdtrit(degrees_of_freedom, 0.975))
