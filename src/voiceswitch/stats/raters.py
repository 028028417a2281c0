"""How well two sets of labels agree."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .estimate import Estimate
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
    if len(tables) < 2 or total.diagonal().max() == len(tables):
        return None
    units = np.arange(len(tables)) if groups is None else units_of(np.asarray(groups)[labelled])
    unit_tables = np.zeros((units.max() + 1, *total.shape))
    np.add.at(unit_tables, units, tables)
    draws = _kappas(_resampled(unit_tables), quadratic)
    return percentile_interval(float(_kappas(total[None], quadratic)[0]), draws, len(unit_tables))


def _tables(a: ArrayLike, b: ArrayLike, levels: Levels) -> np.ndarray:
    """For each item, a confusion table of that item alone."""
    labels = np.arange(levels) if isinstance(levels, int) else np.asarray(levels)
    rows, columns = (np.asarray(side, dtype=float)[:, None] == labels for side in (a, b))
    return rows[:, :, None] & columns[:, None, :]


def _resampled(unit_tables: np.ndarray) -> np.ndarray:
    """The Bayesian bootstrap, plus one imagined item spread over all cells.

    Without that item no resample could hold a disagreement that was not seen, and twenty items in agreement would
    give the interval [1, 1].
    """
    random = np.random.default_rng(SEED)
    distinct, counts = np.unique(unit_tables, axis=0, return_counts=True)
    tables = np.tensordot(random.gamma(counts, size=(RESAMPLES, len(counts))), distinct, axes=1)
    return tables + random.gamma(1 / tables[0].size, size=tables.shape)


def _kappas(tables: np.ndarray, quadratic: bool) -> np.ndarray:
    steps = np.subtract.outer(np.arange(tables.shape[1]), np.arange(tables.shape[1]))
    costs = steps**2 if quadratic else steps != 0
    by_chance = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True)
    return 1 - tables.sum(axis=(1, 2)) * (tables * costs).sum(axis=(1, 2)) / (by_chance * costs).sum(axis=(1, 2))
