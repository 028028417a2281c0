"""Means of unbounded values, means over models, and effect sizes."""

import numpy as np
from numpy.typing import ArrayLike

from .estimate import ROUNDING, Estimate, Sample, errors_by_prompt, finite, prompt_means, t_95
from .resampling import SEED, percentile_interval

MIN_MODELS = 5
RESAMPLES = 10_000


def mean(sample: Sample) -> Estimate | None:
    """The mean over prompts, with a t interval. One prompt gives no interval."""
    return _contrast([sample], np.array([1]))


def mean_difference(a: Sample, b: Sample) -> Estimate | None:
    """The mean of `a` minus that of `b`, with a t interval paired over whichever prompts they share."""
    return _contrast([a, b], np.array([1, -1]))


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


def _contrast(samples: list[Sample], signs: np.ndarray) -> Estimate | None:
    arms = [prompt_means(sample) for sample in samples]
    fewest = min(len(arm.means) for arm in arms)
    if not fewest:
        return None
    value = float(signs @ [arm.means.mean() for arm in arms])
    if fewest == 1:
        return Estimate(value)
    reach = t_95(fewest - 1) * float(np.linalg.norm(signs @ errors_by_prompt(arms)))
    return Estimate(value, value - reach, value + reach)
