"""The bootstrap's shared parts. Every draw is seeded, so the same data always give the same interval."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from .estimate import MIN_PROMPTS, Estimate, codes_of, finite, t_95

SEED = 0


def units_of(prompts: ArrayLike) -> np.ndarray:
    """Number what a bootstrap draws: whole prompts, or single rows where the prompts are too few."""
    codes = codes_of(prompts)
    return codes if codes.max(initial=-1) + 1 >= MIN_PROMPTS else np.arange(len(codes))


def row_counts(units: np.ndarray, resamples: int) -> Iterator[np.ndarray]:
    """For each resample of whole units, how often every row was drawn."""
    random = np.random.default_rng(SEED)
    count = units.max() + 1
    for _ in range(resamples):
        yield np.bincount(random.integers(count, size=count), minlength=count)[units]


def percentile_interval(value: float, draws: ArrayLike, unit_count: int) -> Estimate:
    """The interval of bootstrap draws (NaN where one failed), or no interval if most failed.

    The plain 2.5% and 97.5% points are too close with few units, so the tails are moved out as far as Student's t
    would move them (the expanded percentile interval).
    """
    usable = finite(draws)
    if unit_count < 2 or 2 * len(usable) < np.size(draws):
        return Estimate(value)
    tail = NormalDist().cdf(-t_95(unit_count - 1) * (unit_count / (unit_count - 1)) ** 0.5)
    low, high = np.quantile(usable, [tail, 1 - tail])
    return Estimate(value, min(float(low), value), max(float(high), value))
