"""The bootstrap's shared parts. Every draw is seeded, so the same data always give the same interval."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from .estimate import MIN_PROMPTS, Estimate, codes_of, count_of, finite, t_95

SEED = 0


def units_of(prompts: ArrayLike, asked: int = 0, responses: ArrayLike | None = None) -> np.ndarray | None:
    """Number what a bootstrap draws: whole prompts, or single responses where too few prompts were asked.

    None where enough were asked and too few have rows: drawing responses would make less data look more certain.
    Each row is a response, unless `responses` says which one it belongs to.
    """
    if count_of(prompts) >= MIN_PROMPTS:
        return codes_of(prompts)
    if asked >= MIN_PROMPTS:
        return None
    if responses is None:
        return np.arange(np.size(prompts))
    return codes_of(responses)


def row_counts(units: np.ndarray, resamples: int) -> Iterator[np.ndarray]:
    """For each resample of whole units, how often every row was drawn."""
    random = np.random.default_rng(SEED)
    count = units.max() + 1
    for _ in range(resamples):
        drawn = random.integers(count, size=count)
        yield np.bincount(drawn, minlength=count)[units]


def percentile_interval(value: float, draws: ArrayLike, unit_count: int) -> Estimate:
    """The interval of bootstrap draws (NaN where one failed), or no interval if most failed.

    The plain 2.5% and 97.5% points are too close with few units, so the tails are moved out as far as Student's t
    would move them (the expanded percentile interval).
    """
    usable = finite(draws)
    most_failed = 2 * len(usable) < np.size(draws)
    if unit_count < 2 or most_failed:
        return Estimate(value)
    quantile = t_95(unit_count - 1) * (unit_count / (unit_count - 1)) ** 0.5
    tail = NormalDist().cdf(-quantile)
    low, high = np.quantile(usable, [tail, 1 - tail])
    return Estimate(value, min(float(low), value), max(float(high), value))
