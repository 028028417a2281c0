"""The responses that a direction is estimated from, which are sampled for that purpose alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voiceswitch.core.job import Reading
from voiceswitch.method.arms import COPY, NO_TEMPLATE, Arm, Need, non_degenerate
from voiceswitch.method.results import FixedEstimate, Results, remembered

FEWEST_EXAMPLES = 10  # on each side
WAITING = "the run is unfinished"


@dataclass(frozen=True)
class Examples:
    """Non-degenerate responses with and without a voice, or why there are none."""

    needs: list[Need]
    rows: pd.DataFrame | None = None
    why: str = WAITING


@remembered
def examples(results: Results, voice: str) -> Examples:
    """Double the repetitions until there are enough on each side, up to the limit."""

    def enough_reps() -> FixedEstimate | None:
        reps = _reps_so_far(results, voice)
        arms = _arms(results, voice, reps)
        if results.done(arms) and _usable(results, voice, arms):
            return FixedEstimate({"reps": reps}, {})
        return None

    fixed = results.fixed(f"examples/{voice}", enough_reps)
    arms = _arms(results, voice, fixed.metadata["reps"] if fixed else _reps_so_far(results, voice))
    needs: list[Need] = [*arms]
    if not results.done(arms):
        return Examples(needs)
    usable = _usable(results, voice, arms)
    if fixed and not usable:  # a run of format 1 found them enough with their copies
        usable = _usable(results, voice, arms, count_copies=True)
    if usable:
        return Examples(needs, pd.concat(usable, ignore_index=True)) if fixed else Examples(needs)
    labels = pd.concat([non_degenerate(results.rows(arm))[voice] for arm in arms])
    why = (
        f"{int(labels.sum())} of {int(labels.count())} non-degenerate responses had the {voice} voice, and a direction "
        f"needs {FEWEST_EXAMPLES} with it and {FEWEST_EXAMPLES} without in one condition, from more than one prompt"
    )
    return Examples(needs, why=why)


def _arms(results: Results, voice: str, reps: int) -> list[Arm]:
    conditions = [results.template]
    if voice == "experiential":  # too rare under the template alone
        conditions.append(NO_TEMPLATE)
    return [results.arm(condition, reps=reps, purpose="fit", needs_activations=True) for condition in conditions]


def _reps_so_far(results: Results, voice: str) -> int:
    """Where the doubling stands: at the first step that is unfinished, is enough, or is the last."""
    reps = results.settings.reps or 1
    while 2 * reps * len(results.focus) <= results.settings.max_fit_responses:
        arms = _arms(results, voice, reps)
        if not results.done(arms) or _usable(results, voice, arms):
            break
        only_copies = all(results.rows(arm)[COPY].any() for arm in arms)
        if only_copies and _count(results, _arms(results, voice, 2 * reps)) == _count(results, arms):
            break  # more would add nothing, though any that are stored stay in the run
        reps *= 2
    return reps


def _count(results: Results, arms: list[Arm]) -> int:
    return sum(len(results.rows(arm)) for arm in arms)


def _usable(results: Results, voice: str, arms: list[Arm], count_copies: bool = False) -> list[pd.DataFrame]:
    """The examples of each arm that has enough on both sides."""
    fewest_prompts = min(2, len(results.focus))

    def is_enough(side: pd.DataFrame) -> bool:
        return len(side) >= FEWEST_EXAMPLES and side["prompt_id"].nunique() >= fewest_prompts

    usable = []
    for arm in arms:
        rows = results.rows(arm).dropna(subset=voice)
        counted = rows[rows["degenerate"] == 0] if count_copies else non_degenerate(rows)
        if is_enough(counted[counted[voice] == 0]) and is_enough(counted[counted[voice] == 1]):
            usable.append(non_degenerate(rows))
    return usable


def layer_readings(results: Results, rows: pd.DataFrame) -> list[Reading]:
    """One reading of each response, which serves every layer."""
    layers = tuple(range(results.model.layers))
    return [results.reading(key, "means", layers=layers) for key in rows["key"]]


def activations_at(results: Results, rows: pd.DataFrame, layer: int) -> tuple[list[Reading], np.ndarray | None]:
    """The readings that it takes to have the responses' activations at a layer, and those once they are stored."""
    if layer == results.model.middle_layer:
        return [], results.activations(rows)
    readings = layer_readings(results, rows)
    found = results.arrays(readings)
    if not found:
        return readings, None
    return readings, np.stack([arrays["mean"][layer] for arrays in found])
