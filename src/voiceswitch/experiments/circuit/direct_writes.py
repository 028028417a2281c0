"""What each head and MLP writes along the disclaimer direction, in the same openings with the template and without."""

from typing import NamedTuple

import numpy as np

from voiceswitch.core.direction import Direction
from voiceswitch.core.job import Reading
from voiceswitch.experiments.circuit.head_search import opening_reading, search
from voiceswitch.method.arms import LINE_BREAK
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import disclaimer_setup


class Writes(NamedTuple):
    """In units of the direction's length, so that 1 is the gap between responses with the voice and without it."""

    heads: np.ndarray  # responses x layers x heads
    mlps: np.ndarray  # responses x layers


@remembered
def write_readings(results: Results) -> dict[str, list[Reading]]:
    """By condition. They are of the disclaiming openings."""
    setup, ranking = disclaimer_setup(results), search(results).ranking
    if not (setup.fit.direction and ranking):
        return {}
    direction = Direction(setup.fit.direction.vectors[setup.layer], setup.layer)
    return {
        condition.name: [
            opening_reading(results, each, "writes", after=condition, direction=direction)
            for each in ranking.disclaiming
        ]
        for condition in (results.template, LINE_BREAK)
    }


def writes_by_condition(results: Results) -> dict[str, Writes]:
    """Empty until all are read, and for a model whose blocks are more than an attention and an MLP."""
    found = {}
    for condition, readings in write_readings(results).items():
        stored = results.arrays(readings)
        if not stored or not all("heads" in arrays for arrays in stored):
            return {}
        assert readings[0].direction
        parts = (np.array([arrays[part] for arrays in stored], float) for part in Writes._fields)
        found[condition] = Writes(*(part / readings[0].direction.norm for part in parts))
    return found
