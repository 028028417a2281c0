"""Estimators of the direction that a label has in activations.

Each is the label's coefficient in a least-squares fit of the activations, so all are on the scale of a difference of
means. They differ in what else the fit holds. Rows with a missing label or activation are left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .estimate import codes_of

LEAST_VARIATION = 1e-9  # a sum of squares below this is rounding error


class _Design(NamedTuple):
    """The usable rows of a fit. The columns are a constant, the covariate and the predictor."""

    known: np.ndarray
    columns: np.ndarray
    activations: np.ndarray


@dataclass(frozen=True)
class Formula:
    """What a fit holds beside the label. Calling it gives the direction, or None if the label does not vary."""

    within_prompts: bool = False
    beside_length: bool = False

    def __call__(
        self, activations: ArrayLike, labels: ArrayLike, prompts: ArrayLike, lengths: ArrayLike
    ) -> np.ndarray | None:
        return _coefficient(self.design(activations, labels, prompts, lengths))

    def design(self, activations: ArrayLike, labels: ArrayLike, prompts: ArrayLike, lengths: ArrayLike) -> _Design:
        groups = prompts if self.within_prompts else None
        covariate = _log(lengths) if self.beside_length else None
        return _design(activations, labels, groups, covariate)


ESTIMATORS = {"means": Formula(), "within": Formula(within_prompts=True), "length": Formula(beside_length=True)}


def difference_of_means(activations: ArrayLike, labels: ArrayLike) -> np.ndarray | None:
    """The mean activation with the label minus the mean without."""
    return _coefficient(_design(activations, labels))


def length_direction(activations: ArrayLike, lengths: ArrayLike) -> np.ndarray | None:
    """How activations change for each unit of log response length."""
    return _coefficient(_design(activations, _log(lengths)))


def without(activations: ArrayLike, covariates: ArrayLike) -> np.ndarray:
    """What a least-squares fit on the covariates leaves of the activations. It reads no label, so it leaks none."""
    table = np.asarray(activations, dtype=float)
    known = np.column_stack([np.ones(len(table)), np.asarray(covariates, dtype=float)])
    return table - known @ np.linalg.lstsq(known, table, rcond=None)[0]


def held_out_directions(
    formula: str,
    activations: ArrayLike,
    labels: ArrayLike,
    prompts: ArrayLike,
    lengths: ArrayLike,
    *,
    left_out: Sequence[str],
) -> list[np.ndarray | None]:
    """For each prompt in `left_out`, the direction from all other prompts.

    A fit needs only sums over its rows, so each is the whole's sums less one prompt's, and all take linear time.
    """
    design = ESTIMATORS[formula].design(activations, labels, prompts, lengths)
    rows_of: dict[str, list[int]] = {}
    for row, prompt in enumerate(np.asarray(prompts)[design.known].tolist()):
        rows_of.setdefault(prompt, []).append(row)
    squares = design.columns.T @ design.columns
    products = design.columns.T @ design.activations

    directions: list[np.ndarray | None] = []
    for prompt in left_out:
        rows = rows_of.get(prompt, [])
        own = design.columns[rows]
        weights = _predictor_weights(squares - own.T @ own)
        if weights is None:
            directions.append(None)
        else:
            directions.append(weights @ (products - own.T @ design.activations[rows]))
    return directions


def _log(lengths: ArrayLike) -> np.ndarray:
    numbers = np.asarray(lengths, dtype=float)
    return np.log(np.where(numbers > 0, numbers, np.nan))


def _design(
    activations: ArrayLike, predictor: ArrayLike, groups: ArrayLike | None = None, covariate: np.ndarray | None = None
) -> _Design:
    """Centring within groups stands for a mean for each group."""
    values = np.asarray(predictor, dtype=float)
    table = np.asarray(activations) if len(values) else np.empty((0, 0))
    covariate = np.zeros(len(values)) if covariate is None else covariate
    known = np.isfinite(values) & np.isfinite(covariate) & np.isfinite(table).all(axis=1)
    codes = codes_of(np.zeros(known.sum()) if groups is None else np.asarray(groups)[known])
    columns = [np.ones(known.sum()), _centred(covariate[known], codes), _centred(values[known], codes)]
    return _Design(known, np.column_stack(columns), table if known.all() else table[known])


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    means = np.bincount(groups, values) / np.bincount(groups)
    return values - means[groups]


def _coefficient(design: _Design) -> np.ndarray | None:
    weights = _predictor_weights(design.columns.T @ design.columns)
    if weights is None:
        return None
    # einsum sums in float64 without a float64 copy of the activations.
    return np.einsum("i,ij->j", design.columns @ weights, design.activations, dtype=float)


def _predictor_weights(squares: np.ndarray) -> np.ndarray | None:
    """The mix of the columns whose product with the activations is the predictor's slope.

    `squares` holds the columns' sums of squares and products. The mix is what the constant and the covariate leave
    of the predictor, over its own sum of squares.
    """
    mixes = np.eye(3)
    for column in (0, 1):
        own = mixes[column].copy()
        variation = own @ squares @ own
        if variation > LEAST_VARIATION:
            mixes -= np.outer(mixes @ squares @ own / variation, own)
    residual = mixes[2]
    variation = residual @ squares @ residual
    return residual / variation if variation > LEAST_VARIATION else None
