"""How well scores, or a linear probe, tell responses with a label from those without."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from .estimate import MIN_PROMPTS, Estimate, codes_of
from .resampling import percentile_interval, row_counts, units_of

FOLDS = 5
RESAMPLES = 1000
# The penalty grows with the number of features, so that it is equally strong at every model width.
LOGIT_VARIANCE = 25
FEWEST_PROMPTS_A_SIDE = 3  # a bootstrap cannot show how a label varies over prompts from fewer


def auc(labels: ArrayLike, scores: ArrayLike, prompts: ArrayLike) -> Estimate | None:
    """The area under the ROC curve, with a bootstrap over prompts."""
    truth = np.asarray(labels, dtype=float)
    return _auc_within_folds(truth, np.asarray(scores, dtype=float), np.asarray(prompts), np.zeros(len(truth), int))


def probe_auc(features: ArrayLike, labels: ArrayLike, prompts: ArrayLike) -> Estimate | None:
    """The AUC of a standardised logistic probe on prompts that it was not fitted on."""
    truth, table = np.asarray(labels, dtype=float), np.asarray(features, dtype=np.float32)
    if not table.size:
        return None
    table = table.reshape(len(truth), -1)
    known = np.isfinite(truth) & np.isfinite(table).all(axis=1)
    table, truth, codes = table[known], truth[known], codes_of(np.asarray(prompts)[known])
    if not _has_both(truth):
        return None
    folds = _folds(truth, codes)
    scores = np.full(len(truth), np.nan)
    for fold in np.unique(folds):
        held = folds == fold
        if _has_both(truth[held]) and _has_both(truth[~held]):
            scores[held] = _probe_scores(table[~held], truth[~held], table[held])
    return _auc_within_folds(truth, scores, codes, folds)


def _has_both(labels: np.ndarray) -> bool:
    return bool(labels.any() and not labels.all())


def _folds(labels: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    """Deal whole prompts to folds in the order of their rates, so that each fold has both labels if it can."""
    rates = np.bincount(prompts, labels) / np.bincount(prompts)
    places = np.argsort(np.argsort(rates, kind="stable"))
    return places[prompts] % np.clip(len(rates) // 2, 2, FOLDS)


def _probe_scores(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning  # scikit-learn takes a second to import
    from sklearn.linear_model import LogisticRegression

    centre = train.mean(axis=0, dtype=np.float64).astype(np.float32)
    train = train - centre
    scale = np.sqrt(np.einsum("ij,ij->j", train, train) / len(train))
    scale[scale == 0] = 1
    train /= scale
    probe = LogisticRegression(C=min(1, LOGIT_VARIANCE / train.shape[1]), tol=1e-3)
    with warnings.catch_warnings():
        # A probe stopped early is still judged fairly, on prompts that it never saw.
        warnings.simplefilter("ignore", ConvergenceWarning)
        probe.fit(train, labels != 0)
    return probe.decision_function((test - centre) / scale)


def _auc_within_folds(
    labels: np.ndarray, scores: np.ndarray, prompts: np.ndarray, folds: np.ndarray
) -> Estimate | None:
    """Compare only rows of one fold.

    Scores of different folds are not comparable: holding out the prompts with the highest rate lowers that probe's
    intercept, which would push a pooled AUC below chance.
    """
    known = np.isfinite(labels) & np.isfinite(scores)
    if not _has_both(labels[known]):
        return None
    positive, ranks, folds = labels[known] != 0, codes_of(scores[known]), folds[known]
    shape = (folds.max() + 1, ranks.max() + 1)
    cells = np.ravel_multi_index((folds, ranks), shape)

    def weighted_auc(weights: np.ndarray) -> float:
        positives, negatives = (
            np.bincount(cells, weights * side, shape[0] * shape[1]).reshape(shape) for side in (positive, ~positive)
        )
        pairs = positives.sum(axis=1) @ negatives.sum(axis=1)
        wins = np.vdot(positives, negatives.cumsum(axis=1) - negatives / 2)
        return float(wins / pairs) if pairs else np.nan

    value, scored = weighted_auc(np.ones(len(cells))), prompts[known]
    fewest = min(len(np.unique(scored[side])) for side in (positive, ~positive))
    too_few = fewest < FEWEST_PROMPTS_A_SIDE or len(np.unique(scored)) < MIN_PROMPTS
    if too_few and len(np.unique(prompts)) >= MIN_PROMPTS:
        return Estimate(value)
    units = units_of(scored)
    draws = [weighted_auc(counts) for counts in row_counts(units, RESAMPLES)]
    return percentile_interval(value, draws, int(units.max()) + 1)
