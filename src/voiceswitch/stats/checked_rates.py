"""Rates corrected for a judge's errors, from trusted labels on a sample whose chances are known."""

from collections.abc import Sequence
from math import ceil, hypot
from typing import NamedTuple

import numpy as np

from .estimate import ROUNDING, Z_95, Estimate, PromptMeans, Sample, codes_of, prompt_means
from .means import pool
from .rates import combined, wilson


class Checked(NamedTuple):
    """An arm's responses, with a value for each in every field."""

    judged: np.ndarray  # NaN where the judge gave none
    trusted: np.ndarray  # NaN outside the sample
    chances: np.ndarray  # of getting a trusted label
    prompts: np.ndarray
    texts: np.ndarray  # equal for responses that share one trusted label


class _Corrected(NamedTuple):
    """A corrected rate on a scale from 0 to 1."""

    arm: PromptMeans  # a prompt's mean may leave that scale, but the mean over prompts does not
    noise: float  # this and the next two are as in `_JudgedAlike`, for the whole arm
    below: float
    above: float

    @property
    def limits(self) -> tuple[float, float]:
        """Those that follow from the prompts and from the errors that were seen."""
        return wilson(self.arm, self.noise)


class _JudgedAlike(NamedTuple):
    """What the sample tells of responses to which the judge gave the same value."""

    values: np.ndarray
    noise: float  # the variance that sampling them adds to the rate
    below: float  # how far errors that the sample missed could lower the rate
    above: float


def corrected_rate(checked: Checked, top: float = 1) -> Estimate | None:
    """The rate that trusted labels on every response would give. None if no judged response has one."""
    found = _corrected(checked, top)
    if found is None:
        return None
    share = float(np.clip(found.arm.means.mean(), 0, 1))
    low, high = found.limits
    below = hypot(share - low, found.below)
    above = hypot(high - share, found.above)
    return Estimate(top * share, top * max(share - below, 0), top * min(share + above, 1))


def corrected_difference(a: Checked, b: Checked, top: float = 1) -> Estimate | None:
    """The corrected rate of `a` minus that of `b`, paired over whichever prompts they share."""
    first, second = _corrected(a, top), _corrected(b, top)
    if first is None or second is None:
        return None
    paired = combined([first.arm, second.arm], [first.limits, second.limits], np.array([1, -1]), top=1)
    # Shared prompts cancel none of the doubt that comes from sampling each arm's labels.
    below, above = np.maximum(_reaches(paired), Z_95 * (first.noise + second.noise) ** 0.5)
    low = paired.value - hypot(below, first.below, second.above)
    high = paired.value + hypot(above, first.above, second.below)
    return Estimate(top * paired.value, top * max(low, -1), top * min(high, 1))


def corrected_pool(estimates: Sequence[Estimate | None], least: float, most: float) -> Estimate | None:
    """The mean over models, widened by their own intervals: models that agree may share errors that nobody saw.

    None if any model lacks an estimate, since the mean would then be of other models than the judge's is.
    """
    known = [each for each in estimates if each]
    pooled = pool([each.value for each in known])
    if len(known) < len(estimates) or pooled is None or pooled.low is None or pooled.high is None:
        return None
    below, above = np.linalg.norm([_reaches(each) for each in known], axis=0) / len(known)
    low = pooled.value - hypot(pooled.value - pooled.low, below)
    high = pooled.value + hypot(pooled.high - pooled.value, above)
    return Estimate(pooled.value, max(low, least), min(high, most))


def labels_needed(
    corrected: Estimate, judged: Estimate, labelled: int, responses: int, floor: float, ceiling: float
) -> int | None:
    """About how many trusted labels in all would settle whether the truth lies in this range, if the estimate stays.

    The judge's own interval stands in for what labelling all `responses` would give. None if that would not do.
    """
    nearest = min(floor, ceiling, key=lambda end: abs(end - corrected.value))
    side = int(nearest > corrected.value)
    room = (nearest - corrected.value) ** 2 - _reaches(judged)[side] ** 2
    excess = _reaches(corrected)[side] ** 2 - _reaches(judged)[side] ** 2
    if room <= ROUNDING or excess <= room or labelled >= responses:
        return None
    # The excess is in proportion to 1 / labels - 1 / responses.
    return ceil(1 / (room / excess * (1 / labelled - 1 / responses) + 1 / responses))


def _reaches(estimate: Estimate) -> tuple[float, float]:
    assert estimate.low is not None and estimate.high is not None
    return estimate.value - estimate.low, estimate.high - estimate.value


def _corrected(checked: Checked, top: float) -> _Corrected | None:
    is_judged = np.isfinite(checked.judged)
    rows = Checked(*(field[is_judged] for field in checked))
    if not np.isfinite(rows.trusted).any():
        return None
    rows = rows._replace(judged=rows.judged / top, trusted=rows.trusted / top)
    prompts = codes_of(rows.prompts)
    sizes = np.bincount(prompts)
    weights = 1 / (len(sizes) * sizes[prompts])  # each prompt counts the same
    # A sample says nothing of responses that it could not have drawn, so they are set apart.
    group_of = codes_of(2 * codes_of(rows.judged) + (rows.chances > 0))

    values = np.full(len(checked.judged), np.nan)
    groups = []
    for number in range(group_of.max() + 1):
        is_member = group_of == number
        group = _group(Checked(*(field[is_member] for field in rows)), weights[is_member])
        values[np.flatnonzero(is_judged)[is_member]] = group.values
        groups.append(group)

    return _Corrected(
        arm=prompt_means(Sample(values, checked.prompts)),
        noise=sum(group.noise for group in groups),
        below=hypot(*(group.below for group in groups)),
        above=hypot(*(group.above for group in groups)),
    )


def _group(rows: Checked, weights: np.ndarray) -> _JudgedAlike:
    """Add (trusted - judged) / chance, scaled so that the labelled responses stand for just the unlabelled ones."""
    is_labelled = np.isfinite(rows.trusted)
    trusted = rows.trusted[is_labelled]
    unlabelled = float(weights[~is_labelled].sum())
    stands_for = weights[is_labelled] * (1 / rows.chances[is_labelled] - 1)
    if unlabelled == 0 or stands_for.sum() <= ROUNDING:  # nothing to estimate, or nothing to estimate it from
        judged = float(rows.judged[0])
        values = np.where(is_labelled, rows.trusted, judged)
        return _JudgedAlike(values, 0.0, unlabelled * judged, unlabelled * (1 - judged))

    shares = stands_for / stands_for.sum()
    mean = float(shares @ trusted)
    values = np.full(len(weights), mean)
    values[is_labelled] = trusted + (trusted - mean) * unlabelled * shares / weights[is_labelled]

    texts = codes_of(rows.texts[is_labelled])
    carried = np.bincount(texts, unlabelled * shares * (trusted - mean))
    own = np.bincount(texts, weights[is_labelled] * (trusted - mean))
    # Wilson's limit for the share of errors that this many labels could all have missed.
    labels = 1 / float((np.bincount(texts, shares) ** 2).sum())
    missed = unlabelled * Z_95**2 / (labels + Z_95**2)
    return _JudgedAlike(values, float(carried @ (carried + own)), missed * mean, missed * (1 - mean))
