"""Arrays in, estimates out. With too little data a function returns None, never NaN. See docs/statistics.md."""

from .angles import cosine, cosine_interval, position_interval, split_half_cosine
from .checked_rates import Checked, corrected_difference, corrected_pool, corrected_rate, labels_needed
from .estimate import MIN_PROMPTS, Estimate, Sample
from .means import MIN_MODELS, cohens_d, held_out_means, mean, paired_d, pool
from .outcomes import MARGIN, outcome_of_no_difference, outcome_of_range, outcome_of_sign, prompts_needed, widened
from .permutation import permutation_p, rank_test, shuffle_within
from .raters import confusion, kappa
from .rates import difference, difference_of_differences, rate, ratio, share_of_difference
from .regression import ESTIMATORS, difference_of_means, held_out_directions, length_direction, without
from .roc import auc, probe_auc
from .survey import chances_in_proportion, systematic_sample

__all__ = [
    "ESTIMATORS",
    "MARGIN",
    "MIN_MODELS",
    "MIN_PROMPTS",
    "Checked",
    "Estimate",
    "Sample",
    "auc",
    "chances_in_proportion",
    "cohens_d",
    "confusion",
    "corrected_difference",
    "corrected_pool",
    "corrected_rate",
    "cosine",
    "cosine_interval",
    "difference",
    "difference_of_differences",
    "difference_of_means",
    "held_out_directions",
    "held_out_means",
    "kappa",
    "labels_needed",
    "length_direction",
    "mean",
    "outcome_of_no_difference",
    "outcome_of_range",
    "outcome_of_sign",
    "paired_d",
    "permutation_p",
    "pool",
    "position_interval",
    "probe_auc",
    "prompts_needed",
    "rank_test",
    "rate",
    "ratio",
    "share_of_difference",
    "shuffle_within",
    "split_half_cosine",
    "systematic_sample",
    "widened",
    "without",
]
