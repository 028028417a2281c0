"""Rates and their differences, with intervals that treat the prompt as the unit."""

import numpy as np

from .estimate import MIN_PROMPTS, ROUNDING, Z_95, Estimate, PromptMeans, Sample, errors_by_prompt, prompt_means, t_95
from .resampling import percentile_interval, row_counts

# Responses to one prompt are taken to correlate at least this much: a few prompts that happen to agree
# (all at zero, say) do not show that the next one would.
LEAST_CORRELATION = 0.2
# Only this share of two arms' observed correlation is used: in full it cancels too much of their uncertainty,
# and all of it when the arms happen to be identical.
TRUSTED_CORRELATION = 0.9
RESAMPLES = 2000


def rate(sample: Sample, top: float = 1) -> Estimate | None:
    """The mean over prompts of values from 0 to `top`, with a Wilson interval at the effective sample size."""
    arm = _shares(sample, top)
    if not len(arm.means):
        return None
    low, high = _wilson(arm)
    return Estimate(top * float(arm.means.mean()), top * low, top * high)


def difference(a: Sample, b: Sample, top: float = 1) -> Estimate | None:
    """The rate of `a` minus that of `b`, paired over whichever prompts they share."""
    return _contrast([a, b], np.array([1, -1]), top)


def difference_of_differences(a: Sample, b: Sample, c: Sample, d: Sample, top: float = 1) -> Estimate | None:
    """(a - b) - (c - d), paired over whichever prompts any two share."""
    return _contrast([a, b, c, d], np.array([1, -1, -1, 1]), top)


def share_of_difference(a: Sample, b: Sample, c: Sample, d: Sample) -> Estimate | None:
    """(a - b) / (c - d), with a bootstrap over the prompts that all four have. None unless `c - d` is clearly not 0."""
    arms = [prompt_means(sample) for sample in (a, b, c, d)]
    shared = sorted(set.intersection(*(set(arm.prompts) for arm in arms)))
    if len(shared) < MIN_PROMPTS:
        return None
    means = [arm.means[np.isin(arm.prompts, shared)] for arm in arms]
    part, whole = means[0] - means[1], means[2] - means[3]
    counts = np.array(list(row_counts(np.arange(len(shared)), RESAMPLES)))
    if np.mean((counts @ whole) * whole.sum() <= ROUNDING) > 0.001:
        return None
    wholes = np.where(abs(counts @ whole) > ROUNDING, counts @ whole, np.nan)
    return percentile_interval(float(part.sum() / whole.sum()), counts @ part / wholes, len(shared))


def _shares(sample: Sample, top: float) -> PromptMeans:
    arm = prompt_means(sample)
    return arm._replace(means=np.clip(arm.means / top, 0, 1))


def _effective_size(arm: PromptMeans) -> float:
    """How many independent responses would measure the rate equally well."""
    count = len(arm.means)
    if count < MIN_PROMPTS:
        return float(count / np.mean(1 / arm.repetitions))
    ceiling = count / np.mean(LEAST_CORRELATION + (1 - LEAST_CORRELATION) / arm.repetitions)
    share, variance = arm.means.mean(), arm.means.var(ddof=1) / count
    observed = share * (1 - share) / variance if variance > ROUNDING else np.inf
    return float(max(count, min(observed, ceiling)))


def _wilson(arm: PromptMeans) -> tuple[float, float]:
    count, share = len(arm.means), float(arm.means.mean())
    pull = (t_95(count - 1) if count >= MIN_PROMPTS else Z_95) ** 2 / _effective_size(arm)
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    # Rounding must not put a rate of exactly 0 or 1 outside its own interval.
    return (centre - reach if share > 0 else 0.0), (centre + reach if share < 1 else 1.0)


def _correlations(arms: list[PromptMeans]) -> np.ndarray:
    """How the arms' rates move together over prompts. Intervals over repetitions are taken as independent."""
    errors = errors_by_prompt(arms)
    for row, arm in zip(errors, arms, strict=True):
        spread = np.linalg.norm(row)
        row *= 1 / spread if spread > ROUNDING and len(arm.means) >= MIN_PROMPTS else 0
    correlations = TRUSTED_CORRELATION * errors @ errors.T
    np.fill_diagonal(correlations, 1)
    return correlations


def _contrast(samples: list[Sample], signs: np.ndarray, top: float) -> Estimate | None:
    """A signed sum of rates by MOVER: each limit combines the arms' distances to their own limits on that side."""
    arms = [_shares(sample, top) for sample in samples]
    if not all(len(arm.means) for arm in arms):
        return None
    shares = np.array([arm.means.mean() for arm in arms])
    lows, highs = np.array([_wilson(arm) for arm in arms]).T
    correlations = _correlations(arms) * np.outer(signs, signs)
    down = np.where(signs > 0, shares - lows, highs - shares)
    up = np.where(signs > 0, highs - shares, shares - lows)
    below, above = (float(side @ correlations @ side) ** 0.5 for side in (down, up))
    value, limit = float(signs @ shares), len(arms) / 2
    return Estimate(top * value, top * max(value - below, -limit), top * min(value + above, limit))
