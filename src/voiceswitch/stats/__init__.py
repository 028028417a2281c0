"""Arrays in, estimates out. With too little data a function returns None, never NaN. See docs/statistics.md."""

from .agreement import confusion, kappa
from .directions import ESTIMATORS, difference_of_means, length_direction, without
from .estimate import MIN_PROMPTS, Estimate, Sample
from .geometry import cosine, cosine_interval, position_interval, split_half_cosine
from .means import MIN_MODELS, cohens_d, mean, paired_d, pool
from .nulls import permutation_p, rank_test, shuffle_within
from .probes import auc, probe_auc
from .rates import difference, difference_of_differences, rate, share_of_difference
from .verdicts import MARGIN, prompts_needed, verdict_of_no_difference, verdict_of_range, verdict_of_sign, widened

__all__ = [
    "ESTIMATORS",
    "MARGIN",
    "MIN_MODELS",
    "MIN_PROMPTS",
    "Estimate",
    "Sample",
    "auc",
    "cohens_d",
    "confusion",
    "cosine",
    "cosine_interval",
    "difference",
    "difference_of_differences",
    "difference_of_means",
    "kappa",
    "length_direction",
    "mean",
    "paired_d",
    "permutation_p",
    "pool",
    "position_interval",
    "probe_auc",
    "prompts_needed",
    "rank_test",
    "rate",
    "share_of_difference",
    "shuffle_within",
    "split_half_cosine",
    "verdict_of_no_difference",
    "verdict_of_range",
    "verdict_of_sign",
    "widened",
    "without",
]
