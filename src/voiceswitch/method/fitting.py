"""Estimating a voice's direction, from responses that are sampled for that purpose alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.job import Reading
from voiceswitch.method.arms import NO_TEMPLATE, Arm, FixedEstimate, Need, Results, non_degenerate, remembered, span_of

FEWEST_EXAMPLES = 10  # on each side
WAITING = "the run is unfinished"
ALL_PROMPTS = ""  # in place of a held-out prompt's id

Estimator = Callable[[np.ndarray], np.ndarray | None]  # from the places of some examples to a vector


@dataclass(frozen=True)
class Examples:
    """Sound responses with and without a voice, or why there are none."""

    needs: list[Need]
    rows: pd.DataFrame | None = None
    why: str = WAITING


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
        """Another direction in each one's place."""
        held_out = {id: change(id, self.for_prompt(id)) for id in prompt_ids}
        return replace(self, name=name, direction=change(ALL_PROMPTS, self.for_prompt(ALL_PROMPTS)), held_out=held_out)


@remembered
def examples(results: Results, voice: str) -> Examples:
    """Double the repetitions until there are enough on each side, up to the limit."""
    conditions = [results.template, *[NO_TEMPLATE] * (voice == "experiential")]
    first = results.settings.reps or 1
    steps = [first << n for n in range(20) if (first << n) * len(results.focus) <= results.settings.max_fit_responses]

    def arms(reps: int) -> list[Arm]:
        return [results.arm(condition, reps=reps, purpose="fit") for condition in conditions]

    def usable(reps: int) -> list[pd.DataFrame]:
        judged = [non_degenerate(results.rows(arm)).dropna(subset=voice) for arm in arms(reps)]
        return [rows for rows in judged if _enough(rows, voice, len(results.focus))]

    reps = first

    def choose() -> FixedEstimate | None:
        nonlocal reps
        for reps in steps or [first]:
            if not results.done(arms(reps)):
                break
            if usable(reps):
                return FixedEstimate({"reps": reps}, {})
        return None

    if kept := results.keep(f"examples/{voice}", choose):
        reps = kept.metadata["reps"]
    needs: list[Need] = [*arms(reps)]
    if not results.done(arms(reps)):
        return Examples(needs)
    if kept and (found := usable(reps)):
        return Examples(needs, pd.concat(found, ignore_index=True))
    labels = pd.concat([non_degenerate(results.rows(arm))[voice] for arm in arms(reps)])
    return Examples(
        needs,
        why=f"{int(labels.sum())} of {int(labels.count())} sound responses had the {voice} voice, and a direction "
        f"needs {FEWEST_EXAMPLES} with it and {FEWEST_EXAMPLES} without in one condition, from more than one prompt",
    )


def _enough(rows: pd.DataFrame, voice: str, prompts: int) -> bool:
    sides = [rows[rows[voice] == value] for value in (0, 1)]
    return all(len(side) >= FEWEST_EXAMPLES and side["prompt_id"].nunique() >= min(2, prompts) for side in sides)


def layer_readings(results: Results, rows: pd.DataFrame) -> list[Reading]:
    """One reading of each response serves every layer."""
    return [results.reading(key, "means", layers=tuple(range(results.model.layers))) for key in rows["key"]]


def activations_at(results: Results, rows: pd.DataFrame, layer: int) -> tuple[list[Reading], np.ndarray | None]:
    if layer == results.model.middle_layer:
        return [], results.activations(rows)
    readings = layer_readings(results, rows)
    found = results.arrays(readings)
    return readings, np.stack([arrays["mean"][layer] for arrays in found]) if found else None


@remembered
def estimator(results: Results, voice: str, layer: int, method: str) -> tuple[list[Need], Estimator | None]:
    """`method` is a key of `stats.ESTIMATORS`, "sentences", or "shuffledN" for labels shuffled within prompts."""
    found = examples(results, voice)
    if (rows := found.rows) is None:
        return found.needs, None
    readings, activations = activations_at(results, rows, layer)
    labels, prompts, lengths = (rows[column].to_numpy() for column in (voice, "prompt_id", "tokens"))
    if method == "sentences":  # the deciding sentence stands for a response that has the voice
        spans = {n: span for n, (_, row) in enumerate(rows.iterrows()) if (span := span_of(row, voice))}
        parts = [results.reading(rows["key"][n], "means", layers=(layer,), span=span) for n, span in spans.items()]
        readings, means = [*readings, *parts], results.arrays(parts)
        if activations is None or not means:
            return [*found.needs, *readings], None
        activations = activations.copy()
        activations[list(spans)] = [arrays["mean"][0] for arrays in means]
    if method.startswith("shuffled"):
        labels = stats.shuffle_within(labels, prompts, int(digest(results.settings.seed, method)[:8], 16))
    formula, conditions = stats.ESTIMATORS.get(method, stats.ESTIMATORS["means"]), rows["condition"].to_numpy()

    def estimate(places: np.ndarray) -> np.ndarray | None:
        """Within each condition, or the direction would hold the shift between them."""
        assert activations is not None
        groups = [places[conditions[places] == condition] for condition in np.unique(conditions[places])]
        vectors = [formula(activations[part], labels[part], prompts[part], lengths[part]) for part in groups]
        known = [vector for vector in vectors if vector is not None]
        return np.mean(known, axis=0) if known else None

    return [*found.needs, *readings], None if activations is None else estimate


@remembered
def fit(results: Results, voice: str, layer: int, method: str = "means") -> Fit:
    found, (needs, estimate) = examples(results, voice), estimator(results, voice, layer, method)

    def make() -> FixedEstimate | None:
        rows = found.rows
        if rows is None or estimate is None or (vector := estimate(np.arange(len(rows)))) is None or not vector.any():
            return None
        activations, has_voice = activations_at(results, rows, layer)[1], rows[voice].to_numpy() == 1
        assert activations is not None
        projections = activations @ vector / np.linalg.norm(vector)
        facts = {
            "voice": voice,
            "estimator": method,
            "conditions": sorted(set(rows["condition"])),
            "examples_with": int(has_voice.sum()),
            "examples_without": int((~has_voice).sum()),
            "calibration": [round(float(projections[side].mean()), 4) for side in (~has_voice, has_voice)],
        }
        kept, prompts = keep_folds(facts, vector, estimate, rows["prompt_id"].to_numpy()), rows["prompt_id"].nunique()
        # Without its fold, a prompt would be steered with a direction that came from it alone.
        leaks = results.settings.fit == "held_out" and prompts > 1 and len(kept.metadata["held_out"]) < prompts
        return None if leaks else kept

    name = voice if method == "means" else f"{voice}_{method}"
    if kept := results.keep(f"direction/{name}/{layer}", make):
        return unpacked(results, name, layer, kept, needs)
    if found.rows is None or results.arrays([need for need in needs if isinstance(need, Reading)]) is None:
        return Fit(name, needs, why=found.why)
    if method == "sentences" and estimate is None:
        return Fit(name, needs, why="the judge marked no deciding sentences")
    return Fit(name, needs, why=f"the {method} estimator finds a contrast in fewer than two prompts")


def keep_folds(facts: dict[str, Any], vector: np.ndarray, estimate: Estimator, prompts: np.ndarray) -> FixedEstimate:
    """The vector, and for each prompt the one that is fitted on the others."""
    folds = {id: estimate(np.flatnonzero(prompts != id)) for id in np.unique(prompts)}
    known = {str(id): fold for id, fold in folds.items() if fold is not None and fold.any()}
    return FixedEstimate(
        {**facts, "held_out": list(known)}, {"vectors": np.array([vector, *known.values()], np.float32)}
    )


def unpacked(results: Results, name: str, layer: int, kept: FixedEstimate, needs: list[Need]) -> Fit:
    origin = {**results.model.origin(), **kept.metadata}
    prompt_ids = origin.pop("held_out")
    whole, *folds = (Direction(vector, layer, origin=origin) for vector in kept.arrays["vectors"])
    held_out = dict(zip(prompt_ids, folds, strict=True)) if results.settings.fit == "held_out" else {}
    return Fit(name, needs, whole, held_out)


def at_norm_of(real: Fit, other: Fit, name: str) -> Fit:
    """The other direction, as long as the real one is for each prompt."""

    def rescaled(id: str, direction: Direction) -> Direction:
        return other.for_prompt(id) * (direction.norm / other.for_prompt(id).norm)

    return replace(real.mapped(name, rescaled, sorted({*real.held_out, *other.held_out})), needs=other.needs)


def random_like(real: Fit, number: int, seed: int) -> Fit:
    """One Gaussian draw for each layer, as long as the real vector there."""

    def drawn(_: str, direction: Direction) -> Direction:
        random = np.random.default_rng(int(digest(seed, "random", number), 16))
        draws = {layer: random.standard_normal(direction.width) for layer in direction.vectors}
        return Direction(
            {n: draw * np.linalg.norm(direction.vectors[n]) / np.linalg.norm(draw) for n, draw in draws.items()}
        )

    return real.mapped(f"random{number}", drawn, list(real.held_out))
