"""Tests of a real effect against effects that can only be chance."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .estimate import ROUNDING, codes_of, finite

PERMUTATIONS = 199


def rank_test(real: float, nulls: ArrayLike, sign: float) -> float:
    """The one-sided p of the real effect among the nulls. Ties, to within rounding, count against it."""
    known = finite(nulls)
    leads = np.sign(sign) * (real - known)
    tolerance = ROUNDING * max(1, abs(real))
    unbeaten = len(known) - np.count_nonzero(leads > tolerance)
    return float((unbeaten + 1) / (len(known) + 1))


def shuffle_within(labels: ArrayLike, prompts: ArrayLike, seed: int) -> np.ndarray:
    """The labels in a random order within each prompt. Missing ones stay where they are."""
    shuffled = np.array(labels)
    rows = np.flatnonzero(np.isfinite(shuffled.astype(float)))
    codes = codes_of(prompts)[rows]
    lots = np.random.default_rng(seed).random(len(rows))
    # Both orders go prompt by prompt, so a label moves only within its own.
    in_order = rows[np.argsort(codes, kind="stable")]
    at_random = rows[np.lexsort((lots, codes))]
    shuffled[in_order] = shuffled[at_random]
    return shuffled


def permutation_p(
    fit_with_labels: Callable[[np.ndarray], np.ndarray | None],
    labels: ArrayLike,
    prompts: ArrayLike,
    strata: ArrayLike | None = None,
) -> float | None:
    """How often labels shuffled within a prompt and stratum give a direction as long as the real one.

    Strata alone must be fine to remove a confound, which leaves few labels to shuffle: regress it out as well.
    None if there is no direction, or if no shuffle changes the labels: prompts and strata then explain them fully.
    """
    real = np.asarray(labels)
    cells = codes_of(prompts)
    if strata is not None:
        cells = cells * len(cells) + codes_of(strata)  # a number for each pair of prompt and stratum
    shuffles = [shuffle_within(real, cells, seed) for seed in range(PERMUTATIONS)]
    if all(np.array_equal(finite(shuffled), finite(real)) for shuffled in shuffles):
        return None
    direction = fit_with_labels(real)
    if direction is None:
        return None
    nulls = (fit_with_labels(shuffled) for shuffled in shuffles)
    null_norms = [np.linalg.norm(null) for null in nulls if null is not None]
    return rank_test(float(np.linalg.norm(direction)), null_norms, sign=1)
