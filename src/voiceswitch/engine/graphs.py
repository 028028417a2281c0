"""Whether a model's steps are replayed as CUDA graphs: only if that is asked for, and shown to change nothing."""

import os
from typing import Any

import numpy as np

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import Rendered
from voiceswitch.core.interventions.relative import Relative
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine.batch import Listener
from voiceswitch.engine.caches.captured import CannotCapture
from voiceswitch.engine.fast_path import sample_fast
from voiceswitch.engine.hooks import evaluating
from voiceswitch.engine.scheduler import Capacity, Row
from voiceswitch.models.hardware import runs_on_one_cuda_device

SWITCH = "VOICESWITCH_CUDA_GRAPHS"
_PROMPT = (11, 12, 13, 14, 15)
_STEPS = 3
_PUSH = 0.5  # of a token's norm, which no replay could leave out unnoticed
_TOLERANCE = 0.01  # relative error of the activations; both sides run the same kernels


def graphs_asked_for() -> bool:
    asked = os.environ.get(SWITCH, "").strip()
    if asked not in ("", "0", "1"):
        raise VoiceswitchError(f"{SWITCH} is {asked!r}. Set it to 1 to use CUDA graphs, or to 0.")
    return asked == "1"


def objection_to_graphs(network: Any, info: ModelInfo) -> str | None:
    """Why a model of the fast path must do without graphs, if it must.

    Two rows with different vectors are captured and replayed. Two more then take their slots, with vectors that the
    capture never saw.
    """
    if not runs_on_one_cuda_device(network):
        return "it does not lie on one CUDA device"
    trials = [_trial(info, seed) for seed in range(4)]
    expected = _sampled(network, trials, graphs=False)
    try:
        replayed = _sampled(network, trials, graphs=True)
    except CannotCapture as reason:
        return str(reason)
    except VoiceswitchError:  # logits that are not finite
        return "a replay fails where the uncaptured step does not"
    if not all(_are_alike(replayed[trial], expected[trial]) for trial in trials):
        return "a replay differs from the uncaptured step"
    return None


def _trial(info: ModelInfo, seed: int) -> Trial:
    vector = np.random.default_rng(seed).standard_normal(info.width)
    steering = Relative(Direction(_PUSH * vector / np.linalg.norm(vector), layer=0))
    return Trial(info, Rendered("", _PROMPT, ()), Sampling(_STEPS, temperature=0, top_p=1), seed, steering)


def _sampled(network: Any, trials: list[Trial], graphs: bool) -> dict[Trial, Row]:
    rows: list[Row] = []
    last_layer = trials[0].model.layers - 1
    listener = Listener(last_layer, decode=str, stepped=lambda finished, _: rows.extend(finished))
    with evaluating(network):
        sample_fast(network, trials, Capacity(rows=2, positions=1024), listener, graphs=graphs)
    return {row.trial: row for row in rows}


def _are_alike(row: Row, expected: Row) -> bool:
    assert row.activation is not None and expected.activation is not None
    error = np.linalg.norm(row.activation - expected.activation) / np.linalg.norm(expected.activation)
    return row.tokens == expected.tokens and bool(error <= _TOLERANCE)
