"""Estimators of the direction that a label has in activations.

Each is the label's coefficient in a least-squares fit of the activations, so all are on the scale of a difference of
means. They differ in what else the fit holds. Rows with a missing label or activation are left out.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .estimate import codes_of

Estimator = Callable[[ArrayLike, ArrayLike, ArrayLike, ArrayLike], np.ndarray | None]

LEAST_VARIATION = 1e-9  # a sum of squares below this is rounding error


def difference_of_means(activations: ArrayLike, labels: ArrayLike) -> np.ndarray | None:
    """The mean activation with the label minus the mean without."""
    return _coefficient(activations, np.asarray(labels, dtype=float))


def length_direction(activations: ArrayLike, lengths: ArrayLike) -> np.ndarray | None:
    """How activations change for each unit of log response length."""
    return _coefficient(activations, _log(lengths))


def without(activations: ArrayLike, covariates: ArrayLike) -> np.ndarray:
    """What a least-squares fit on the covariates leaves of the activations. It reads no label, so it leaks none."""
    table = np.asarray(activations, dtype=float)
    known = np.column_stack([np.ones(len(table)), np.asarray(covariates, dtype=float)])
    return table - known @ np.linalg.lstsq(known, table, rcond=None)[0]


ESTIMATORS: dict[str, Estimator] = {
    "means": lambda activations, labels, prompts, lengths: difference_of_means(activations, labels),
    "within": lambda activations, labels, prompts, lengths: _coefficient(activations, labels, groups=prompts),
    "length": lambda activations, labels, prompts, lengths: _coefficient(activations, labels, covariate=_log(lengths)),
}


def _log(lengths: ArrayLike) -> np.ndarray:
    numbers = np.asarray(lengths, dtype=float)
    return np.log(np.where(numbers > 0, numbers, np.nan))


def _coefficient(
    activations: ArrayLike, predictor: ArrayLike, groups: ArrayLike | None = None, covariate: np.ndarray | None = None
) -> np.ndarray | None:
    """The predictor's slope beside a mean for each group and a covariate: a slope on what those leave of it."""
    table, values = np.asarray(activations), np.asarray(predictor, dtype=float)
    if not table.size:
        return None
    covariate = np.zeros(len(values)) if covariate is None else covariate
    known = np.isfinite(values) & np.isfinite(covariate) & np.isfinite(table).all(axis=1)
    codes = codes_of(np.zeros(known.sum()) if groups is None else np.asarray(groups)[known])
    residual, covariate = _centred(values[known], codes), _centred(covariate[known], codes)
    if covariate @ covariate > LEAST_VARIATION:
        residual -= covariate * (covariate @ residual) / (covariate @ covariate)
    if residual @ residual <= LEAST_VARIATION:
        return None
    # einsum sums in float64 without a float64 copy of the activations.
    return np.einsum("i,ij->j", residual / (residual @ residual), table if known.all() else table[known], dtype=float)


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]
