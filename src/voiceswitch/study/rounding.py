"""Finding the vectors that a format 1 run steered with, when this processor rounds their norms differently.

Format 1 stored fitted directions, but not those that were scaled from them: the random and shuffled controls, and the
arms of `estimators` and `layers`. Each went into its trials' keys bit for bit, by way of a float32 norm. The norm that
was used then is among the floats next to the exact one, and only the right one gives a key that the run holds.
"""

import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction, vector_digest
from voiceswitch.core.interventions.add import Add
from voiceswitch.method.arms import Arm
from voiceswitch.method.fitting import fit, gaussian_draws
from voiceswitch.method.results import Results
from voiceswitch.method.setups import disclaimer_setup

_REACH = 8  # floats to either side; processors differ by a few
_REACH_IN_FLOAT64 = 4
# Each layer of a given direction has a norm of its own, so the likeliest combinations are tried first.
_MOST_COMBINATIONS = 1 << 17
_FEWEST_COMBINATIONS = 1 << 10
_REACH_IN_COMBINATIONS = 2
_RANDOM = re.compile(r"random(\d+)[+-]")
_RESCALED = re.compile(r"(?:(shuffled\d+)|disclaimer_(within|length|sentences)|disclaimer|layer\d+)[+-]")

WasSampled = Callable[[Any], bool]  # of anything that has an intervention's `key`


class _Option(NamedTuple):
    """A vector that one layer may have had."""

    distance: float  # of its norm from the exact one, in floats
    vector: np.ndarray


class RoundingSearch:
    def __init__(self) -> None:
        self.found_late = False  # a combination was found after some prompts had been given up
        self._combinations: dict[Direction, np.ndarray] = {}  # those still worth trying, by the real direction
        self._has_missed = False

    def find(self, results: Results, arm: Arm, prompt_id: str, was_sampled: WasSampled) -> Add | None:
        """The intervention of the arm's stored trials of that prompt, if it has any."""
        if random := _RANDOM.match(arm.name):
            real = disclaimer_setup(results).fit.for_prompt(prompt_id)
            draws = gaussian_draws(real, int(random[1]), results.settings.seed)
            if len(real.vectors) > 1:
                return self._find_in_layers(real, draws, arm, was_sampled)
            vectors = _random_vectors(real, draws[real.layer])
        elif rescaled := _RESCALED.match(arm.name):
            vectors = _rescaled_vectors(results, arm, prompt_id, method=rescaled[1] or rescaled[2] or "means")
        else:
            return None
        assert arm.alpha is not None
        distinct = {vector.tobytes(): vector for vector in vectors}
        candidates = (Add(arm.alpha * Direction(vector, arm.layer)) for vector in distinct.values())
        return next(filter(was_sampled, candidates), None)

    def _find_in_layers(
        self, real: Direction, draws: dict[int, np.ndarray], arm: Arm, was_sampled: WasSampled
    ) -> Add | None:
        """All prompts and all random directions share the real one's norms, so one hit ends the long search."""
        assert arm.alpha is not None
        options = {}
        for layer, draw in draws.items():
            options[layer] = _layer_options(draw, _exact_norm(real.vectors[layer]), arm.alpha)
        if real not in self._combinations:
            self._combinations[real] = _likeliest_combinations(list(options.values()))
        combinations = self._combinations[real]

        # Making each candidate whole would hash every layer's vector again.
        digests = {layer: [vector_digest(option.vector) for option in own] for layer, own in options.items()}
        for combination in combinations:
            picks = dict(zip(options, combination.tolist(), strict=True))
            key = digest(digest({layer: digests[layer][pick] for layer, pick in picks.items()}), "add", "response")
            if was_sampled(SimpleNamespace(key=key)):
                self._combinations[real] = combination[None]
                self.found_late |= self._has_missed and len(combinations) > 1
                return Add(Direction({layer: options[layer][pick].vector for layer, pick in picks.items()}))
        # This prompt may never have been sampled. The next gets a shorter search, which bounds the whole.
        self._combinations[real] = combinations[: max(len(combinations) // 2, _FEWEST_COMBINATIONS)]
        self._has_missed = True
        return None


def _random_vectors(real: Direction, draw: np.ndarray) -> Iterator[np.ndarray]:
    norms = _floats_around(np.float32(_exact_norm(real.vector)), _REACH)
    for divisor in _floats_around(np.linalg.norm(draw), _REACH_IN_FLOAT64):
        for norm in norms:
            yield (draw * norm / divisor).astype(np.float32)


def _rescaled_vectors(results: Results, arm: Arm, prompt_id: str, method: str) -> Iterator[np.ndarray]:
    assert arm.layer is not None and arm.alpha is not None
    fitted = fit(results, "disclaimer", arm.layer, method)
    if fitted.direction is None:
        return
    source = fitted.for_prompt(prompt_id).vector
    ratio = _exact_norm(arm.steers[prompt_id].direction.vector) / _exact_norm(source) / abs(arm.alpha)
    for factor in _floats_around(np.float32(ratio), _REACH):
        yield source * factor


def _exact_norm(vector: np.ndarray) -> float:
    return float(np.linalg.norm(vector.astype(float)))


def _floats_around(centre: Any, reach: int) -> list[Any]:
    """The float and its neighbours of the same precision, the nearest first."""
    found, above, below = [centre], centre, centre
    for _ in range(reach):
        above, below = np.nextafter(above, 2 * centre), np.nextafter(below, 0 * centre)
        found += [above, below]
    return found


def _layer_options(draw: np.ndarray, exact: float, alpha: float) -> list[_Option]:
    options = []
    for norm in _floats_around(np.float32(exact), _REACH_IN_COMBINATIONS):
        vector = (draw * norm / np.linalg.norm(draw)).astype(np.float32) * alpha
        options.append(_Option(abs(float(norm) - exact) / float(np.spacing(norm)), vector))
    return options


def _likeliest_combinations(layers: list[list[_Option]]) -> np.ndarray:
    """Rows that pick an option for each layer, in the order of their summed squared distances."""
    picks, costs = np.zeros((1, 0), np.int8), np.zeros(1)
    for options in layers:
        totals = np.add.outer(costs, [option.distance**2 for option in options]).ravel()
        best = np.argsort(totals)[:_MOST_COMBINATIONS]
        rows, own_picks = np.divmod(best, len(options))
        picks, costs = np.column_stack([picks[rows], own_picks.astype(np.int8)]), totals[best]
    return picks
