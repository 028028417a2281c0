"""Means of unbounded values, means over models, and effect sizes."""

import numpy as np
from numpy.typing import ArrayLike

from .estimate import ROUNDING, Estimate, Sample, finite, prompt_means, t_95
from .resampling import SEED, percentile_interval

MIN_MODELS = 5
RESAMPLES = 10_000


def mean(sample: Sample) -> Estimate | None:
    """The mean over prompts, with a t interval. One prompt gives no interval."""
    arm = prompt_means(sample)
    if not arm.answered:
        return None
    value = float(arm.means.mean())
    if arm.answered == 1:
        return Estimate(value)
    standard_error = float(arm.means.std(ddof=1)) / arm.answered**0.5
    reach = t_95(arm.answered - 1) * standard_error
    return Estimate(value, value - reach, value + reach)


def held_out_means(vectors: ArrayLike, prompts: ArrayLike) -> dict[str, np.ndarray]:
    """For each prompt, the mean vector of all other prompts' rows. One prompt alone has none.

    Each is the whole's sum less one prompt's, so all take linear time.
    """
    table = np.asarray(vectors, dtype=float)
    rows_of: dict[str, list[int]] = {}
    for row, prompt in enumerate(np.asarray(prompts).tolist()):
        rows_of.setdefault(prompt, []).append(row)
    if len(rows_of) < 2:
        return {}
    total = table.sum(axis=0)
    means = {}
    for prompt, rows in sorted(rows_of.items()):
        others_sum = total - table[rows].sum(axis=0)
        means[prompt] = others_sum / (len(table) - len(rows))
    return means


def pool(values: ArrayLike) -> Estimate | None:
    """The mean of one value for each model, with a bootstrap over models."""
    known = np.sort(finite(values))  # so that the order of the models changes nothing
    if len(known) < MIN_MODELS:
        return None
    draws = np.random.default_rng(SEED).choice(known, (RESAMPLES, len(known))).mean(axis=1)
    return percentile_interval(float(known.mean()), draws, len(known))


def cohens_d(a: ArrayLike, b: ArrayLike) -> float | None:
    """The mean of `a` minus that of `b`, in pooled standard deviations."""
    first, second = finite(a), finite(b)
    if min(len(first), len(second)) < 2:
        return None
    squares = len(first) * first.var() + len(second) * second.var()
    pooled_deviation = np.sqrt(squares / (len(first) + len(second) - 2))
    return _standardised(first.mean() - second.mean(), pooled_deviation)


def paired_d(a: ArrayLike, b: ArrayLike) -> float | None:
    """The mean of the differences `a - b`, in their own standard deviations."""
    differences = finite(np.asarray(a, dtype=float) - np.asarray(b, dtype=float))
    if len(differences) < 2:
        return None
    return _standardised(differences.mean(), differences.std(ddof=1))


def _standardised(gap: float, deviation: float) -> float | None:
    return float(gap / deviation) if deviation > ROUNDING else None
