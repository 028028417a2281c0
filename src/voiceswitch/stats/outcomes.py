"""The rules that turn intervals into verdicts. Every estimate given must agree, or the verdict is inconclusive."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

from .estimate import MIN_PROMPTS, ROUNDING, Z_95, Estimate, t_95

IntervalOutcome = Literal["holds", "contradicted", "inconclusive"]

MARGIN = 0.15
Z_POWER = NormalDist().inv_cdf(0.8)
MOST_PROMPTS = 10_000  # beyond this, a number would be no advice


def outcome_of_sign(estimates: Sequence[Estimate | None], sign: float) -> IntervalOutcome:
    """The claim that a difference has this sign."""
    if sign > 0:
        return outcome_of_range(estimates, 0, math.inf)
    return outcome_of_range(estimates, -math.inf, 0)


def outcome_of_no_difference(estimates: Sequence[Estimate | None], margin: float = MARGIN) -> IntervalOutcome:
    """The claim that a difference lies within the margin of zero."""
    return outcome_of_range(estimates, -margin, margin)


def outcome_of_range(estimates: Sequence[Estimate | None], floor: float, ceiling: float) -> IntervalOutcome:
    """Whether the intervals lie inside the claimed range, or all beyond the same end of it."""
    limits = []
    for estimate in estimates:
        if estimate is None or estimate.low is None or estimate.high is None:
            return "inconclusive"
        limits += [estimate.low, estimate.high]
    if not limits:
        return "inconclusive"
    lowest, highest = min(limits) - ROUNDING, max(limits) + ROUNDING
    if floor < lowest and highest < ceiling:
        return "holds"
    if highest < floor or lowest > ceiling:
        return "contradicted"
    return "inconclusive"


def widened(estimate: Estimate | None, comparisons: int) -> Estimate | None:
    """The interval for one of several estimates that are searched for an effect, by Bonferroni's rule."""
    if estimate is None or estimate.low is None or estimate.high is None:
        return estimate
    factor = NormalDist().inv_cdf(1 - 0.025 / comparisons) / Z_95
    low = estimate.value + factor * (estimate.low - estimate.value)
    high = estimate.value + factor * (estimate.high - estimate.value)
    return Estimate(estimate.value, low, high)


def prompts_needed(estimate: Estimate | None, prompts: int, floor: float, ceiling: float) -> int | None:
    """About how many prompts in all would settle, four times in five, whether the truth lies in this range.

    The truth is taken to be the estimate's value, from `prompts`. None where more prompts are not the answer: there
    are enough already, or no sensible number would do.
    """
    if estimate is None or estimate.low is None or estimate.high is None or prompts < 1:
        return None
    gap = min(abs(estimate.value - floor), abs(estimate.value - ceiling))
    reach = max(estimate.value - estimate.low, estimate.high - estimate.value)
    quantile = t_95(prompts - 1) if prompts >= MIN_PROMPTS else Z_95
    deviation = reach / quantile * math.sqrt(prompts)
    for count in range(max(prompts, MIN_PROMPTS), MOST_PROMPTS + 1):
        detectable_gap = (t_95(count - 1) + Z_POWER) * deviation / math.sqrt(count)
        if detectable_gap < gap:
            return count if count > prompts else None
    return None
