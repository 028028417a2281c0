"""Angles between directions, and how much they depend on the prompts drawn."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .estimate import MIN_PROMPTS, ROUNDING, Estimate, codes_of, count_of, finite
from .resampling import SEED, percentile_interval, row_counts, units_of

FitOnRows = Callable[[np.ndarray], np.ndarray | None]  # row numbers, which may repeat, to a direction

RESAMPLES = 200


def cosine(u: ArrayLike | None, v: ArrayLike | None) -> float | None:
    """The cosine of two vectors, or None if either is missing, zero or not finite."""
    if u is None or v is None:
        return None
    first, second = np.asarray(u, dtype=float), np.asarray(v, dtype=float)
    norms = float(np.linalg.norm(first)) * float(np.linalg.norm(second))
    if not 0 < norms < np.inf:
        return None
    return float(np.clip(first @ second / norms, -1, 1))


def cosine_interval(first: FitOnRows, second: FitOnRows, prompts: ArrayLike, asked: int = 0) -> Estimate | None:
    """The cosine of two directions, with both fitted again on each resample of the prompts.

    `asked` is the number of prompts that were asked, where some of them may have no rows here.
    """
    rows = np.arange(np.size(prompts))
    value = cosine(first(rows), second(rows)) if len(rows) else None
    if value is None:
        return None
    units = units_of(prompts, asked)
    if units is None:
        return Estimate(value)
    resamples = (np.repeat(rows, counts) for counts in row_counts(units, RESAMPLES))
    draws = np.array([cosine(first(drawn), second(drawn)) for drawn in resamples], dtype=float)
    if np.isnan(draws).all():
        return Estimate(value)
    # A resample is noisier than the data, and noise pulls a cosine towards zero: keep the spread, but not that shift.
    spread = _fisher_z(draws) - np.nanmedian(_fisher_z(draws))
    recentred = np.tanh(_fisher_z(value) + spread)
    return percentile_interval(value, recentred, count_of(units))


def split_half_cosine(fit: FitOnRows, prompts: ArrayLike) -> Estimate | None:
    """The cosine between fits on two halves of the prompts: the median and central 95% of random splits."""
    codes, count = codes_of(prompts), count_of(prompts)
    if count < 2:
        return None
    random = np.random.default_rng(SEED)
    cosines = []
    for _ in range(RESAMPLES):
        in_first_half = random.permutation(count)[codes] < count // 2
        first, second = np.flatnonzero(in_first_half), np.flatnonzero(~in_first_half)
        cosines.append(cosine(fit(first), fit(second)))
    draws = finite(np.array(cosines, float))
    if not len(draws):
        return None
    low, value, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
    most_failed = 2 * len(draws) < RESAMPLES
    if count < MIN_PROMPTS or most_failed:
        return Estimate(value)
    return Estimate(value, low, high)


def position_on_line(point: ArrayLike, start: ArrayLike, end: ArrayLike) -> tuple[float, float] | None:
    """How far along the line (0 at `start`, 1 at `end`) and how far off it, as a share of its length."""
    origin = np.asarray(start, dtype=float)
    line = np.asarray(end, dtype=float) - origin
    offset = np.asarray(point, dtype=float) - origin
    if not (np.isfinite([line, offset]).all() and line.any()):
        return None
    along = float(offset @ line / (line @ line))
    off = float(np.linalg.norm(offset - along * line) / np.linalg.norm(line))
    return along, off


def position_interval(
    activations: ArrayLike, sides: ArrayLike, prompts: ArrayLike, asked: int = 0
) -> tuple[Estimate, Estimate] | None:
    """`position_on_line` for the means of the rows whose side is 0 (the point), 1 (the start) and 2 (the end).

    `asked` is the number of prompts that were asked, where some of them may have no rows here.
    """
    table = np.asarray(activations, float)
    members = np.arange(3)[:, None] == np.asarray(sides)

    def position(counts: np.ndarray) -> tuple[float, float] | None:
        weights = members * counts
        totals = weights.sum(axis=1, keepdims=True)
        if not totals.all():
            return None
        point, start, end = weights @ table / totals
        return position_on_line(point, start, end)

    found = position(np.ones(len(table)))
    if found is None:
        return None
    along, off = found
    units = units_of(prompts, asked)
    # Each of the three means varies with its own prompts, so each needs enough of them.
    fewest = min(count_of(np.asarray(prompts)[side]) for side in members)
    if units is None or fewest < MIN_PROMPTS <= count_of(prompts):
        return Estimate(along), Estimate(off)
    failed = (np.nan, np.nan)
    drawn_along, drawn_off = np.array([position(counts) or failed for counts in row_counts(units, RESAMPLES)]).T
    unit_count = count_of(units)
    return percentile_interval(along, drawn_along, unit_count), percentile_interval(off, drawn_off, unit_count)


def _fisher_z(cosines: np.ndarray | float) -> np.ndarray:
    return np.arctanh(np.clip(cosines, ROUNDING - 1, 1 - ROUNDING))
