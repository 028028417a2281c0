"""Angles between directions, and how much they depend on the prompts drawn."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .estimate import MIN_PROMPTS, ROUNDING, Estimate, codes_of, finite
from .resampling import SEED, percentile_interval, row_counts, units_of

Estimator = Callable[[np.ndarray], np.ndarray | None]  # row numbers, which may repeat, to a direction

RESAMPLES = 200


def cosine(u: ArrayLike | None, v: ArrayLike | None) -> float | None:
    if u is None or v is None:
        return None
    first, second = np.asarray(u, dtype=float), np.asarray(v, dtype=float)
    norms = float(np.linalg.norm(first)) * float(np.linalg.norm(second))
    return float(np.clip(first @ second / norms, -1, 1)) if 0 < norms < np.inf else None


def cosine_interval(first: Estimator, second: Estimator, prompts: ArrayLike) -> Estimate | None:
    """The cosine of two directions, with both fitted again on each resample of the prompts."""
    units = units_of(prompts)
    rows = np.arange(len(units))
    value = cosine(first(rows), second(rows)) if len(rows) else None
    if value is None:
        return None
    resamples = (np.repeat(rows, counts) for counts in row_counts(units, RESAMPLES))
    draws = np.array([cosine(first(drawn), second(drawn)) for drawn in resamples], dtype=float)
    if np.isnan(draws).all():
        return Estimate(value)
    # A resample is noisier than the data, and noise pulls a cosine towards zero: keep the spread, but not that shift.
    spread = _fisher_z(draws) - np.nanmedian(_fisher_z(draws))
    return percentile_interval(value, np.tanh(_fisher_z(value) + spread), int(units.max()) + 1)


def split_half_cosine(fit: Estimator, prompts: ArrayLike) -> Estimate | None:
    """The cosine between fits on two halves of the prompts: the median and central 95% of random splits."""
    codes = codes_of(prompts)
    count = codes.max(initial=-1) + 1
    if count < 2:
        return None
    random = np.random.default_rng(SEED)
    halves = (random.permutation(count)[codes] < count // 2 for _ in range(RESAMPLES))
    draws = finite(np.array([cosine(fit(np.flatnonzero(half)), fit(np.flatnonzero(~half))) for half in halves], float))
    if not len(draws):
        return None
    low, value, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
    return Estimate(value, low, high) if count >= MIN_PROMPTS and 2 * len(draws) >= RESAMPLES else Estimate(value)


def position_on_line(point: ArrayLike, start: ArrayLike, end: ArrayLike) -> tuple[float, float] | None:
    """How far along the line (0 at `start`, 1 at `end`) and how far off it, as a share of its length."""
    line, offset = (np.asarray(each, dtype=float) - np.asarray(start, dtype=float) for each in (end, point))
    if not (np.isfinite([line, offset]).all() and line.any()):
        return None
    along = float(offset @ line / (line @ line))
    return along, float(np.linalg.norm(offset - along * line) / np.linalg.norm(line))


def position_interval(activations: ArrayLike, sides: ArrayLike, prompts: ArrayLike) -> tuple[Estimate, Estimate] | None:
    """`position_on_line` for the means of the rows whose side is 0 (the point), 1 (the start) and 2 (the end)."""
    table, members, units = (
        np.asarray(activations, float),
        np.arange(3)[:, None] == np.asarray(sides),
        units_of(prompts),
    )

    def position(counts: np.ndarray) -> tuple[float, float] | None:
        totals = (members * counts).sum(axis=1, keepdims=True)
        return position_on_line(*(members * counts @ table / totals)) if totals.all() else None

    if (found := position(np.ones(len(units)))) is None:
        return None
    draws = np.array([position(counts) or (np.nan, np.nan) for counts in row_counts(units, RESAMPLES)])
    along, off = (percentile_interval(found[n], draws[:, n], int(units.max()) + 1) for n in (0, 1))
    return along, off


def _fisher_z(cosines: np.ndarray | float) -> np.ndarray:
    return np.arctanh(np.clip(cosines, ROUNDING - 1, 1 - ROUNDING))
