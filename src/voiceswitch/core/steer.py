"""A direction and what to do with it, as users and experiments ask for it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest
from voiceswitch.core.interventions import MODES, Intervention
from voiceswitch.core.interventions.intervention import Positions
from voiceswitch.core.model_info import ModelInfo


@dataclass(frozen=True)
class Steer:
    """A direction and what to do with it.

    `mode="add"` adds it. `"relative"` adds it scaled by each token's norm over the layer's typical norm. `"ablate"`
    removes the component along it. `positions="response"` acts wherever a token is produced: at the last prompt
    position and all later ones. `"all"` acts on the whole prompt too. `force=True` accepts a direction that was
    estimated on another model.
    """

    direction: Direction
    mode: str = "add"
    positions: Positions = "response"
    force: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.direction, Direction):
            raise VoiceswitchError("Steering takes a Direction. Wrap a vector like this: Direction(vector, layer=14).")
        if self.mode not in list(MODES):
            raise VoiceswitchError(f"Unknown steering mode {self.mode!r}. {suggest(str(self.mode), MODES)}")
        if self.positions not in ("response", "all"):
            raise VoiceswitchError(f"Unknown positions {self.positions!r}. Use 'response' or 'all'.")


def needs_typical_norms(steer: Steer) -> bool:
    return MODES[steer.mode].per_typical_norm


def intervention_of(steer: Steer, typical_norms: Callable[[], np.ndarray]) -> Intervention:
    """What the engine applies. `typical_norms` gives the model's, by layer, and is called only if they are needed."""
    direction = steer.direction
    if needs_typical_norms(steer):
        norms = typical_norms()
        direction = Direction({layer: vector / norms[layer] for layer, vector in direction.vectors.items()})
    return MODES[steer.mode](direction, steer.positions)


def checked_steer(steer: Steer | Direction, model: ModelInfo) -> Steer:
    """Refuse a direction that does not belong on this model."""
    steer = steer if isinstance(steer, Steer) else Steer(steer)
    direction, origin = steer.direction, steer.direction.origin
    if direction.width != model.width or max(direction.vectors) >= model.layers:
        raise VoiceswitchError(
            f"{direction!r} does not fit {model.name}, which has width {model.width} and layers 0 to "
            f"{model.layers - 1}. Estimate a direction on this model with `voiceswitch run`."
        )
    if steer.force or "model" not in origin or model.has_commit(origin.get("commit")):
        return steer
    if origin["model"].lower() != model.name.lower():
        raise VoiceswitchError(
            f"This direction was estimated on {origin['model']}, not on {model.name or 'this unnamed model'}, and "
            "activations do not carry over between models. To use it anyway, pass Steer(direction, force=True), "
            "or --force on the command line."
        )
    if model.commit and origin.get("commit"):
        warnings.warn(f"This direction comes from another version of {model.name}.", VoiceswitchWarning, stacklevel=3)
    return steer
