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
    count = len(arm.means)
    if count < 2:
        return Estimate(float(arm.means[0])) if count else None
    value, reach = float(arm.means.mean()), t_95(count - 1) * float(arm.means.std(ddof=1)) / count**0.5
    return Estimate(value, value - reach, value + reach)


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
    return _standardised(first.mean() - second.mean(), np.sqrt(squares / (len(first) + len(second) - 2)))


def paired_d(a: ArrayLike, b: ArrayLike) -> float | None:
    """The mean of the differences `a - b`, in their own standard deviations."""
    differences = finite(np.asarray(a, dtype=float) - np.asarray(b, dtype=float))
    if len(differences) < 2:
        return None
    return _standardised(differences.mean(), differences.std(ddof=1))


def _standardised(gap: float, deviation: float) -> float | None:
    return float(gap / deviation) if deviation > ROUNDING else None
