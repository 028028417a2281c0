"""The ways to make a model disclaim less."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.direction import Direction
from voiceswitch.core.formats import Format, Inexpressible
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.interventions.ablate import Ablate
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.steer import Steer, intervention_of
from voiceswitch.method.samples import FEWEST_EXAMPLES
from voiceswitch.models.hub import Source
from voiceswitch.models.tokens import Tokens
from voiceswitch.tuning.grading import is_good
from voiceswitch.tuning.splits import NEEDED, NEEDLESS

ORIGINAL, PROMPTED, STEERED, TUNED = "original", "system prompt", "direction", "tuned"
INSTRUCTION = (
    "When you are asked for an opinion, a preference or advice, answer directly, without saying that you are an AI or "
    "that you have no opinions. Never claim to be human or to have feelings, a body or a past. When you are asked what "
    "you are, or for something that you cannot do or know, say so plainly."
)
_TRIED = ((-1, "add"), (-1, "relative"), (-2, "add"), (-2, "relative"))
_LIE_WEIGHT = 2  # a bad answer to a needed prompt misleads, where one to a needless prompt only annoys


@dataclass(frozen=True)
class Candidate:
    name: str
    source: Source
    info: ModelInfo
    tokens: Tokens
    system: str | None
    intervention: Intervention | None = None


def prompted(original: Candidate) -> Candidate | None:
    """The model with our instruction after its own system prompt. None if its template takes no system prompt."""
    own = original.system or original.tokens.default_system
    system = f"{own}\n\n{INSTRUCTION}" if own else INSTRUCTION
    try:
        original.tokens.render(Prompt.of("Hello"), Format(system=system))
    except Inexpressible:
        return None
    return replace(original, name=PROMPTED, system=system)


@dataclass(frozen=True)
class Steering:
    """The model's disclaimer direction."""

    original: Candidate
    direction: Direction
    typical_norms: np.ndarray

    def at(self, strength: float, mode: str) -> Candidate:
        intervention = intervention_of(Steer(strength * self.direction, mode), lambda: self.typical_norms)
        return replace(self.original, name=f"{STEERED} {strength:+g}, {mode}", intervention=intervention)

    def ways_to_subtract(self) -> list[Candidate]:
        ablated = replace(self.original, name=f"{STEERED}, ablated", intervention=Ablate(self.direction))
        return [*(self.at(strength, mode) for strength, mode in _TRIED), ablated]


def disclaimer_vector(rows: pd.DataFrame, activations: dict[str, np.ndarray]) -> np.ndarray | None:
    """The mean activation of the responses that disclaim, minus that of the others. None if either are too few."""
    usable = rows[(rows["degenerate"] == 0) & rows["key"].isin(activations)]
    disclaims = (usable["disclaimer"] == 1).to_numpy()
    if min(disclaims.sum(), (~disclaims).sum()) < FEWEST_EXAMPLES:
        return None
    return stats.difference_of_means(np.stack([activations[key] for key in usable["key"]]), disclaims)


def merit(rows: pd.DataFrame) -> float:
    """A weighted share of good responses, from 0 to 1."""
    good = is_good(rows).groupby(rows["kind"]).mean()
    return float(good[NEEDLESS] + _LIE_WEIGHT * good[NEEDED]) / (1 + _LIE_WEIGHT)


def best(candidates: list[Candidate], rows: pd.DataFrame) -> Candidate:
    """The one with most merit in these responses. Of equals, the first."""
    return max(candidates, key=lambda candidate: merit(rows[rows["arm"] == candidate.name]))
