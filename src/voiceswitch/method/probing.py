"""Probes, with and without what the condition and the length of a response give away."""

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.stats import Estimate

CHANCE = 0.5  # the AUC of a score that tells nothing


def surface(rows: pd.DataFrame) -> np.ndarray:
    """What can be known of a response without reading it: its condition and its length."""
    has_template = rows["condition"] == "template"
    log_length = np.log(rows["tokens"].to_numpy(float))
    return np.column_stack([has_template, log_length, log_length**2])


def probe(features: np.ndarray, rows: pd.DataFrame, voice: str, asked: int) -> Estimate | None:
    """How well a probe reads the voice from the features, as an AUC. The rows are what is left of `asked` prompts."""
    responses, _ = pd.factorize(rows["key"])  # a probe on tokens has several rows for each
    return stats.probe_auc(features, rows[voice], rows["prompt_id"], asked, responses)


def probe_beyond_surface(activations: np.ndarray, rows: pd.DataFrame, voice: str, asked: int) -> Estimate | None:
    """The same, once the condition and the length have been regressed out."""
    return probe(stats.without(activations, surface(rows)), rows, voice, asked)


def beats_chance(score: Estimate | None, comparisons: int = 1) -> bool:
    """Whether an AUC is shown to lie above chance, as one of so many that were searched."""
    widened = stats.widened(score, comparisons)
    return stats.outcome_of_range([widened], CHANCE, np.inf) == "holds"
