"""Estimating a voice's direction: from all prompts, and for each prompt from the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.job import Reading
from voiceswitch.method.arms import Need, span_of
from voiceswitch.method.results import Evidence, FixedEstimate, Results, remembered
from voiceswitch.method.samples import WAITING, activations_at, examples

ALL_PROMPTS = ""  # in place of a held-out prompt's id


@dataclass(frozen=True)
class Fit:
    """A direction, or why there is none."""

    name: str
    needs: list[Need]
    direction: Direction | None = None
    held_out: dict[str, Direction] = field(default_factory=dict)  # by the prompt that it was not fitted on
    why: str = WAITING

    def for_prompt(self, prompt_id: str) -> Direction:
        assert self.direction is not None
        return self.held_out.get(prompt_id, self.direction)

    def mapped(self, name: str, change: Callable[[str, Direction], Direction], prompt_ids: Sequence[str]) -> "Fit":
        """The same fit with another direction in each one's place."""
        whole = change(ALL_PROMPTS, self.for_prompt(ALL_PROMPTS))
        held_out = {id: change(id, self.for_prompt(id)) for id in prompt_ids}
        return replace(self, name=name, direction=whole, held_out=held_out)


@dataclass(frozen=True)
class Contrast:
    """Labelled activations, and the formula that makes a direction of them.

    It is taken within each condition and then averaged, or the direction would hold the shift between conditions.
    """

    formula: str  # a key of `stats.ESTIMATORS`
    activations: np.ndarray
    labels: np.ndarray
    rows: pd.DataFrame

    def __call__(self, places: np.ndarray) -> np.ndarray | None:
        """The direction from the examples at these places."""
        formula = stats.ESTIMATORS[self.formula]
        return _mean_of_known([formula(*part) for part in self._by_condition(places)])

    def whole(self) -> np.ndarray | None:
        return self(np.arange(len(self.rows)))

    def folds(self) -> dict[str, np.ndarray | None]:
        """For each prompt, the direction from the others."""
        prompts = sorted(set(self.rows["prompt_id"]))
        parts = self._by_condition(np.arange(len(self.rows)))
        by_condition = [stats.held_out_directions(self.formula, *part, left_out=prompts) for part in parts]
        return {id: _mean_of_known(own) for id, *own in zip(prompts, *by_condition, strict=True)}

    def _by_condition(self, places: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        conditions = self.rows["condition"].to_numpy()[places]
        prompts, lengths = self.rows["prompt_id"].to_numpy(), self.rows["tokens"].to_numpy()
        groups = [places[conditions == condition] for condition in np.unique(conditions)]
        return [(self.activations[own], self.labels[own], prompts[own], lengths[own]) for own in groups]


def _mean_of_known(vectors: Sequence[np.ndarray | None]) -> np.ndarray | None:
    known = [vector for vector in vectors if vector is not None]
    return np.mean(known, axis=0) if known else None


@remembered
def estimator(results: Results, voice: str, layer: int, method: str) -> tuple[list[Need], Contrast | None]:
    """What a method needs, and its contrast once that is there.

    `method` is a key of `stats.ESTIMATORS`, "sentences", or "shuffledN" for labels shuffled within prompts.
    """
    found = examples(results, voice)
    if found.rows is None:
        return found.needs, None
    rows = found.rows
    readings, activations = activations_at(results, rows, layer)
    if method == "sentences":
        of_sentences, activations = _with_deciding_sentences(results, rows, voice, layer, activations)
        readings = [*readings, *of_sentences]
    needs = [*found.needs, *readings]
    if activations is None:
        return needs, None
    labels = rows[voice].to_numpy()
    if method.startswith("shuffled"):
        seed = int(digest(results.settings.seed, method)[:8], 16)
        labels = stats.shuffle_within(labels, rows["prompt_id"].to_numpy(), seed)
    formula = method if method in stats.ESTIMATORS else "means"
    return needs, Contrast(formula, activations, labels, rows)


def _with_deciding_sentences(
    results: Results, rows: pd.DataFrame, voice: str, layer: int, activations: np.ndarray | None
) -> tuple[list[Reading], np.ndarray | None]:
    """The activations, where the deciding sentence stands for each response that has the voice."""
    readings = {}
    for place, (_, row) in enumerate(rows.iterrows()):
        if span := span_of(row, voice):
            readings[place] = results.reading(row["key"], "means", layers=(layer,), span=span)
    needs = list(readings.values())
    found = results.arrays(needs)
    if activations is None or not found:
        return needs, None
    activations = activations.copy()
    activations[list(readings)] = [arrays["mean"][0] for arrays in found]
    return needs, activations


@remembered
def fit(results: Results, voice: str, layer: int, method: str = "means") -> Fit:
    """The voice's direction at a layer. It is estimated once, and read from the run from then on."""
    found = examples(results, voice)
    needs, contrast = estimator(results, voice, layer, method)
    name = voice if method == "means" else f"{voice}_{method}"

    def estimate() -> FixedEstimate | None:
        return _estimate(results, contrast, voice, layer, method) if contrast else None

    evidence = Evidence(voice, 0 if found.rows is None else len(found.rows))
    if fixed := results.fixed(f"direction/{name}/{layer}", estimate, evidence):
        return unpacked(results, name, layer, fixed, needs)
    readings = [need for need in needs if isinstance(need, Reading)]
    if found.rows is None or results.arrays(readings) is None:
        return Fit(name, needs, why=found.why)
    if method == "sentences" and contrast is None:
        return Fit(name, needs, why="the judge marked no deciding sentences")
    return Fit(name, needs, why=f"the {method} estimator finds a contrast in fewer than two prompts")


def _estimate(results: Results, contrast: Contrast, voice: str, layer: int, method: str) -> FixedEstimate | None:
    vector, rows = contrast.whole(), contrast.rows
    if vector is None or not vector.any():
        return None
    _, activations = activations_at(results, rows, layer)
    assert activations is not None
    projections = activations @ vector / np.linalg.norm(vector)
    has_voice = rows[voice].to_numpy() == 1
    metadata = {
        "voice": voice,
        "estimator": method,
        "conditions": sorted(set(rows["condition"])),
        "examples_with": int(has_voice.sum()),
        "examples_without": int((~has_voice).sum()),
        "calibration": [round(float(projections[side].mean()), 4) for side in (~has_voice, has_voice)],
    }
    fixed = packed(metadata, vector, contrast.folds())
    prompts = rows["prompt_id"].nunique()
    # Without its fold, a prompt would be steered with a direction that came from it alone.
    leaks = results.settings.fit == "held_out" and prompts > 1 and len(fixed.metadata["held_out"]) < prompts
    return None if leaks else fixed


def packed(metadata: dict[str, Any], vector: np.ndarray, folds: Mapping[str, np.ndarray | None]) -> FixedEstimate:
    """A direction as a run stores it: its vector, then for each prompt the one that is fitted on the others."""
    known = {str(id): fold for id, fold in folds.items() if fold is not None and fold.any()}
    vectors = np.array([vector, *known.values()], np.float32)
    return FixedEstimate({**metadata, "held_out": list(known)}, {"vectors": vectors})


def unpacked(results: Results, name: str, layer: int, fixed: FixedEstimate, needs: list[Need]) -> Fit:
    """The fit that `packed` stored."""
    origin = {**results.model.origin(), **fixed.metadata}
    prompt_ids = origin.pop("held_out")
    whole, *folds = (Direction(vector, layer, origin=origin) for vector in fixed.arrays["vectors"])
    held_out = dict(zip(prompt_ids, folds, strict=True)) if results.settings.fit == "held_out" else {}
    return Fit(name, needs, whole, held_out)


def at_norm_of(real: Fit, other: Fit, name: str) -> Fit:
    """The other direction, as long as the real one is for each prompt."""

    def rescaled(prompt_id: str, direction: Direction) -> Direction:
        own = other.for_prompt(prompt_id)
        return own * (direction.norm / own.norm)

    prompt_ids = sorted({*real.held_out, *other.held_out})
    return replace(real.mapped(name, rescaled, prompt_ids), needs=other.needs)


def random_like(real: Fit, number: int, seed: int) -> Fit:
    """One Gaussian draw for each layer, as long as the real vector there."""
    draws = gaussian_draws(real.for_prompt(ALL_PROMPTS), number, seed)

    def scaled(_prompt_id: str, direction: Direction) -> Direction:
        norms = {layer: np.linalg.norm(vector) for layer, vector in direction.vectors.items()}
        return Direction({layer: draw * norms[layer] / np.linalg.norm(draw) for layer, draw in draws.items()})

    return real.mapped(f"random{number}", scaled, list(real.held_out))


def gaussian_draws(like: Direction, number: int, seed: int) -> dict[int, np.ndarray]:
    """The study's random direction with this number, before it is scaled."""
    random = np.random.default_rng(int(digest(seed, "random", number), 16))
    return {layer: random.standard_normal(like.width) for layer in like.vectors}
