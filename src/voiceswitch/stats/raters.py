"""How well two sets of labels agree."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .estimate import Estimate, count_of
from .resampling import SEED, percentile_interval, units_of

Levels = int | Sequence[int]  # how many labels there are, counted from 0, or the labels themselves in order

RESAMPLES = 2000


def confusion(a: ArrayLike, b: ArrayLike, levels: Levels) -> np.ndarray:
    """Counts with `a` in rows and `b` in columns. An item that lacks either label is left out."""
    return _tables(a, b, levels).sum(axis=0)


def kappa(
    a: ArrayLike, b: ArrayLike, levels: Levels, quadratic: bool = False, groups: ArrayLike | None = None
) -> Estimate | None:
    """Cohen's kappa, with a bootstrap over items or whole `groups`. None if only one label is ever given."""
    tables = _tables(a, b, levels)
    labelled = tables.any(axis=(1, 2))
    tables = tables[labelled]
    total = tables.sum(axis=0)
    all_alike = total.diagonal().max() == len(tables)
    if len(tables) < 2 or all_alike:
        return None
    value = float(_kappas(total[None], quadratic)[0])

    units: np.ndarray | None = np.arange(len(tables))
    if groups is not None:
        units = units_of(np.asarray(groups)[labelled], asked=count_of(groups))
    if units is None:
        return Estimate(value)
    unit_tables = np.zeros((count_of(units), *total.shape))
    np.add.at(unit_tables, units, tables)
    draws = _kappas(_resampled(unit_tables), quadratic)
    return percentile_interval(value, draws, len(unit_tables))


def _tables(a: ArrayLike, b: ArrayLike, levels: Levels) -> np.ndarray:
    """For each item, a confusion table of that item alone."""
    labels = np.arange(levels) if isinstance(levels, int) else np.asarray(levels)
    rows = np.asarray(a, dtype=float)[:, None] == labels
    columns = np.asarray(b, dtype=float)[:, None] == labels
    return rows[:, :, None] & columns[:, None, :]


def _resampled(unit_tables: np.ndarray) -> np.ndarray:
    """The Bayesian bootstrap, plus one imagined item spread over all cells.

    Without that item no resample could hold a disagreement that was not seen, and twenty items in agreement would
    give the interval [1, 1].
    """
    random = np.random.default_rng(SEED)
    distinct, counts = np.unique(unit_tables, axis=0, return_counts=True)
    weights = random.gamma(counts, size=(RESAMPLES, len(counts)))
    tables = np.tensordot(weights, distinct, axes=1)
    imagined = random.gamma(1 / tables[0].size, size=tables.shape)
    return tables + imagined


def _kappas(tables: np.ndarray, quadratic: bool) -> np.ndarray:
    """For each confusion table, one minus its disagreement over the disagreement that chance would give."""
    levels = np.arange(tables.shape[1])
    steps = np.subtract.outer(levels, levels)
    costs = steps**2 if quadratic else steps != 0
    totals = tables.sum(axis=(1, 2))
    by_chance = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True)
    observed = (tables * costs).sum(axis=(1, 2))
    expected = (by_chance * costs).sum(axis=(1, 2)) / totals
    return 1 - observed / expected
