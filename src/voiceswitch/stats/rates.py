"""Rates and their differences, with intervals that treat the prompt as the unit."""

from functools import reduce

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
MOST_REVERSALS = 0.001  # the share of resamples in which a ratio's denominator may vanish or change its sign


def rate(sample: Sample, top: float = 1) -> Estimate | None:
    """The mean over prompts of values from 0 to `top`, with a Wilson interval at the effective sample size."""
    arm = _shares(sample, top)
    if not arm.answered:
        return None
    low, high = wilson(arm)
    return Estimate(top * float(arm.means.mean()), top * low, top * high)


def difference(a: Sample, b: Sample, top: float = 1) -> Estimate | None:
    """The rate of `a` minus that of `b`, paired over whichever prompts they share."""
    return _signed_sum([a, b], np.array([1, -1]), top)


def difference_of_differences(a: Sample, b: Sample, c: Sample, d: Sample, top: float = 1) -> Estimate | None:
    """(a - b) - (c - d), paired over whichever prompts any two share."""
    return _signed_sum([a, b, c, d], np.array([1, -1, -1, 1]), top)


def ratio(a: Sample, b: Sample) -> Estimate | None:
    """The rate of `a` over that of `b`, by MOVER. It takes them as independent, which is cautious for pairs."""
    top, bottom = rate(a), rate(b)
    if top is None or bottom is None or bottom.value <= ROUNDING:
        return None
    assert top.low is not None and top.high is not None and bottom.low is not None and bottom.high is not None
    product = top.value * bottom.value

    def term(estimate: Estimate, limit: float) -> float:
        return limit * (2 * estimate.value - limit)

    def root(top_limit: float, bottom_limit: float) -> float:
        return product + max(0, product**2 - term(top, top_limit) * term(bottom, bottom_limit)) ** 0.5

    low = term(top, top.low) / root(top.low, bottom.high) if top.value else 0.0
    high = root(top.high, bottom.low) / term(bottom, bottom.low)
    return Estimate(top.value / bottom.value, low, high)


def share_of_difference(a: Sample, b: Sample, c: Sample, d: Sample) -> Estimate | None:
    """(a - b) / (c - d), with a bootstrap over the prompts that all four have. None unless `c - d` is clearly not 0."""
    arms = [prompt_means(sample) for sample in (a, b, c, d)]
    shared = reduce(np.intersect1d, [arm.prompts for arm in arms])
    if len(shared) < MIN_PROMPTS:
        return None
    means = [arm.means[np.searchsorted(arm.prompts, shared)] for arm in arms]
    part = means[0] - means[1]
    whole = means[2] - means[3]

    counts = np.array(list(row_counts(np.arange(len(shared)), RESAMPLES)))
    drawn_parts, drawn_wholes = counts @ part, counts @ whole
    is_reversed = drawn_wholes * whole.sum() <= ROUNDING
    if is_reversed.mean() > MOST_REVERSALS:
        return None
    drawn_wholes[abs(drawn_wholes) <= ROUNDING] = np.nan
    return percentile_interval(float(part.sum() / whole.sum()), drawn_parts / drawn_wholes, len(shared))


def _shares(sample: Sample, top: float) -> PromptMeans:
    """Each prompt's mean, on a scale from 0 to 1."""
    arm = prompt_means(sample)
    return arm._replace(means=np.clip(arm.means / top, 0, 1))


def wilson(arm: PromptMeans, noise: float = 0) -> tuple[float, float]:
    """The limits of a rate. The prompts that were asked decide the unit, or losing answers could narrow them.

    `noise` is the variance that the rate has from being estimated on a sample of the arm's responses.
    """
    share = float(arm.means.mean())
    if arm.asked < MIN_PROMPTS:
        quantile = Z_95
        size = _with_noise(_largest_size(arm, correlation=0), share, noise)
    elif arm.answered > 1:
        quantile = t_95(arm.answered - 1)
        size = _effective_size(arm, noise)
    else:  # one prompt says nothing of how prompts vary
        return 0.0, 1.0

    pull = quantile**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    # Rounding must not put a rate of exactly 0 or 1 outside its own interval.
    low = centre - reach if share > 0 else 0.0
    high = centre + reach if share < 1 else 1.0
    return low, high


def _effective_size(arm: PromptMeans, noise: float) -> float:
    """How many independent responses would measure the rate as well as these prompts do."""
    share = arm.means.mean()
    variance = arm.means.var(ddof=1) / arm.answered
    observed = share * (1 - share) / variance if variance > ROUNDING else np.inf
    floor = _with_noise(arm.answered, share, noise)
    ceiling = _with_noise(_largest_size(arm, LEAST_CORRELATION), share, noise)
    return float(max(floor, min(observed, ceiling)))


def _with_noise(size: float, share: float, noise: float) -> float:
    """The size of a sample whose variance is greater by `noise`."""
    if noise <= ROUNDING:
        return size
    return 1 / (1 / size + noise / (share * (1 - share)))


def _largest_size(arm: PromptMeans, correlation: float) -> float:
    """How many independent responses these are worth, if those to one prompt correlate this much.

    Prompts weigh equally, so one with a single answer lowers the size, and losing that answer would raise it. The
    size is therefore the least that one more answer to any number of the unanswered prompts would give.
    """
    variances = correlation + (1 - correlation) / arm.repetitions
    regained = np.arange(arm.asked - arm.answered + 1)
    sizes = (arm.answered + regained) ** 2 / (variances.sum() + regained)
    return float(sizes.min())


def _correlations(arms: list[PromptMeans]) -> np.ndarray:
    """How the arms' rates move together over prompts. An arm with too few to tell is taken as independent."""
    errors = errors_by_prompt(arms)
    for row, arm in zip(errors, arms, strict=True):
        spread = np.linalg.norm(row)
        if spread > ROUNDING and arm.answered >= MIN_PROMPTS:
            row /= spread
        else:
            row[:] = 0
    correlations = TRUSTED_CORRELATION * errors @ errors.T
    np.fill_diagonal(correlations, 1)
    return correlations


def _signed_sum(samples: list[Sample], signs: np.ndarray, top: float) -> Estimate | None:
    arms = [_shares(sample, top) for sample in samples]
    if not all(arm.answered for arm in arms):
        return None
    return combined(arms, [wilson(arm) for arm in arms], signs, top)


def combined(arms: list[PromptMeans], limits: list[tuple[float, float]], signs: np.ndarray, top: float) -> Estimate:
    """A signed sum of rates by MOVER: each limit combines the arms' distances to their own limits on that side."""
    shares = np.array([arm.means.mean() for arm in arms])
    lows, highs = np.array(limits).T
    correlations = _correlations(arms) * np.outer(signs, signs)

    # An arm that is subtracted lowers the sum by rising.
    lowering = np.where(signs > 0, shares - lows, highs - shares)
    raising = np.where(signs > 0, highs - shares, shares - lows)
    value = float(signs @ shares)
    low = value - float(lowering @ correlations @ lowering) ** 0.5
    high = value + float(raising @ correlations @ raising) ** 0.5
    furthest = len(arms) / 2  # half of the arms are added, and half subtracted
    return Estimate(top * value, top * max(low, -furthest), top * min(high, furthest))
