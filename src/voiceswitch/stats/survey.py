"""Drawing a sample of a fixed size in which each item's chance is known."""

import numpy as np
from numpy.typing import ArrayLike


def chances_in_proportion(weights: ArrayLike, size: int) -> np.ndarray:
    """Chances that sum to `size`, in proportion to these positive weights as far as none passes 1."""
    weights = np.asarray(weights, dtype=float)
    chances = np.ones(len(weights))
    is_open = np.full(len(weights), size < len(weights))
    while is_open.any():
        places_left = size - (~is_open).sum()
        chances[is_open] = places_left * weights[is_open] / weights[is_open].sum()
        if chances.max() <= 1:
            break
        is_open &= chances < 1
        chances[~is_open] = 1
    return chances


def systematic_sample(chances: ArrayLike, start: float) -> np.ndarray:
    """Which items are drawn, given a random `start` from 0 to 1. Each stretch of items gets its share to within one."""
    ends = np.floor(start + np.cumsum(np.asarray(chances, dtype=float)))
    return np.diff(ends, prepend=0) > 0
