"""Probes, with and without what the condition and the length of a response give away."""

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.stats import Estimate


def surface(rows: pd.DataFrame) -> np.ndarray:
    """What can be known of a response without reading it."""
    length = np.log(rows["tokens"].to_numpy(float))
    return np.column_stack([rows["condition"] == "template", length, length**2])


def probe(features: np.ndarray, rows: pd.DataFrame, voice: str) -> Estimate | None:
    return stats.probe_auc(features, rows[voice], rows["prompt_id"])


def probe_beyond_surface(activations: np.ndarray, rows: pd.DataFrame, voice: str) -> Estimate | None:
    return probe(stats.without(activations, surface(rows)), rows, voice)


def beats_chance(score: Estimate | None, comparisons: int = 1) -> bool:
    return stats.outcome_of_range([stats.widened(score, comparisons)], 0.5, np.inf) == "holds"
