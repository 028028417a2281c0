"""How well scores, or a linear probe, tell responses with a label from those without."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .estimate import MIN_PROMPTS, Estimate, codes_of, count_of
from .resampling import percentile_interval, row_counts, units_of

FOLDS = 5
RESAMPLES = 1000
# The penalty grows with the number of features, so that it is equally strong at every model width.
LOGIT_VARIANCE = 25
FEWEST_PROMPTS_A_SIDE = 3  # a bootstrap cannot show how a label varies over prompts from fewer


class _Predictions(NamedTuple):
    """Columns with a row for each score."""

    labels: np.ndarray
    scores: np.ndarray
    prompts: np.ndarray
    responses: np.ndarray
    folds: np.ndarray


def auc(
    labels: ArrayLike, scores: ArrayLike, prompts: ArrayLike, asked: int = 0, responses: ArrayLike | None = None
) -> Estimate | None:
    """The area under the ROC curve, with a bootstrap over prompts.

    `asked` is the number of prompts that were asked, where some of them may have no rows here. Where the rows are
    tokens, `responses` says which response each belongs to.
    """
    truth = np.asarray(labels, dtype=float)
    owners = np.arange(len(truth)) if responses is None else np.asarray(responses)
    one_fold = np.zeros(len(truth), int)
    predictions = _Predictions(truth, np.asarray(scores, dtype=float), np.asarray(prompts), owners, one_fold)
    return _auc_within_folds(predictions, max(asked, count_of(prompts)))


def probe_auc(
    features: ArrayLike, labels: ArrayLike, prompts: ArrayLike, asked: int = 0, responses: ArrayLike | None = None
) -> Estimate | None:
    """The `auc` of a standardised logistic probe on prompts that it was not fitted on."""
    truth, table = np.asarray(labels, dtype=float), np.asarray(features, dtype=np.float32)
    if not table.size:
        return None
    table = table.reshape(len(truth), -1)
    owners = np.arange(len(truth)) if responses is None else np.asarray(responses)
    known = np.isfinite(truth) & np.isfinite(table).all(axis=1)
    table, truth = table[known], truth[known]
    if not _has_both(truth):
        return None

    codes = codes_of(np.asarray(prompts)[known])
    folds = _folds(truth, codes)
    scores = np.full(len(truth), np.nan)
    for fold in np.unique(folds):
        held = folds == fold
        if _has_both(truth[held]) and _has_both(truth[~held]):
            scores[held] = _probe_scores(table[~held], truth[~held], table[held])
    predictions = _Predictions(truth, scores, codes, owners[known], folds)
    return _auc_within_folds(predictions, max(asked, count_of(prompts)))


def _has_both(labels: np.ndarray) -> bool:
    return bool(labels.any() and not labels.all())


def _folds(labels: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    """Deal whole prompts to folds in the order of their rates, so that each fold has both labels if it can."""
    rates = np.bincount(prompts, labels) / np.bincount(prompts)
    places = np.argsort(np.argsort(rates, kind="stable"))
    fold_count = np.clip(len(rates) // 2, 2, FOLDS)  # two prompts a fold, where there are that many
    return places[prompts] % fold_count


def _probe_scores(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Fit a probe on the training rows, and give its logits for the test rows."""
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


def _auc_within_folds(predictions: _Predictions, asked: int) -> Estimate | None:
    """The AUC over pairs of rows from the same fold.

    Scores of different folds are not comparable: holding out the prompts with the highest rate lowers that probe's
    intercept, which would push a pooled AUC below chance.
    """
    known = np.isfinite(predictions.labels) & np.isfinite(predictions.scores)
    scored = _Predictions(*(column[known] for column in predictions))
    if not _has_both(scored.labels):
        return None
    positive = scored.labels != 0
    ranks = codes_of(scored.scores)
    fold_count, rank_count = scored.folds.max() + 1, ranks.max() + 1
    cells = scored.folds * rank_count + ranks

    def by_fold_and_rank(weights: np.ndarray, side: np.ndarray) -> np.ndarray:
        totals = np.bincount(cells[side], weights[side], minlength=fold_count * rank_count)
        return totals.reshape(fold_count, rank_count)

    def weighted_auc(weights: np.ndarray) -> float:
        positives = by_fold_and_rank(weights, positive)
        negatives = by_fold_and_rank(weights, ~positive)
        pairs = positives.sum(axis=1) @ negatives.sum(axis=1)
        beaten = negatives.cumsum(axis=1) - negatives / 2  # a tie is half a win
        return float(np.vdot(positives, beaten) / pairs) if pairs else np.nan

    value = weighted_auc(np.ones(len(cells)))
    units = units_of(scored.prompts, asked, scored.responses)
    fewest = min(count_of(scored.prompts[positive]), count_of(scored.prompts[~positive]))
    one_sided = asked >= MIN_PROMPTS and fewest < FEWEST_PROMPTS_A_SIDE
    if units is None or one_sided:
        return Estimate(value)
    draws = [weighted_auc(counts) for counts in row_counts(units, RESAMPLES)]
    return percentile_interval(value, draws, count_of(units))
