"""Is the direction the voice, or the prompts and lengths that come with it? And does the steering mode matter?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Panel, Table
from voiceswitch.core.steer import Steer
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.controls import LEVEL
from voiceswitch.method.effects import Effect, degenerate_share, effect, number
from voiceswitch.method.fitting import Fit, at_norm_of, estimator, fit
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    CellsByPair,
    arm_effect,
    figure,
    listed,
    ready_setups,
    steering_cells,
    strength_cell,
    table,
    tell,
)
from voiceswitch.method.results import Results
from voiceswitch.method.samples import activations_at, examples
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

METHODS = ("means", "within", "length", "sentences")
COMPARED_MODES = ("add", "relative")
_ABLATION = "ablation"
_EFFECTS_TITLE = "Effects at equal norm"


class _ModeComparison(NamedTuple):
    """Both modes at one strength. The differences are `relative` minus `add`, on the same random streams."""

    effects: dict[str, Effect]  # on the disclaimer rate, by mode
    degenerate: dict[str, float | None]  # shares, by mode
    disclaimer_difference: Effect
    degenerate_difference: Effect


def fits(setup: SteeringSetup) -> dict[str, Fit]:
    return {method: fit(setup.results, "disclaimer", setup.layer, method) for method in METHODS}


def arms(setup: SteeringSetup) -> dict[str, list[Arm]]:
    """Each estimator's direction added and subtracted at the same norm, and the study's own removed."""
    found = {}
    for method, own in fits(setup).items():
        if not own.direction:
            continue
        at_equal_norm = setup
        if own.name != setup.fit.name:
            at_equal_norm = setup.using(at_norm_of(setup.fit, own, own.name))
        found[method] = [at_equal_norm.arm(setup.alpha), at_equal_norm.arm(-setup.alpha)]
    found[_ABLATION] = [_ablated(setup)]
    return found


def _ablated(setup: SteeringSetup) -> Arm:
    steers = {prompt.id: Steer(setup.fit.for_prompt(prompt.id), mode="ablate") for prompt in setup.prompts}
    return replace(setup.unsteered(), name=f"{setup.fit.name}_ablated", steers=steers, layer=setup.layer)


def mode_arms(setup: SteeringSetup) -> dict[float, dict[str, Arm]]:
    """By strength and mode: the study's own direction, added and subtracted in its own mode and in the other."""
    found = {}
    for alpha in (setup.alpha, -setup.alpha):
        found[alpha] = {mode: setup.arm(alpha, mode=mode) for mode in COMPARED_MODES}
    return found


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if not setup:
        return
    yield setup.unsteered()
    for own in fits(setup).values():
        yield from own.needs
    for group in arms(setup).values():
        yield from group
    for by_mode in mode_arms(setup).values():
        yield from by_mode.values()


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Is the direction the voice?")
    cosine_rows: CellsByPair = {}
    effect_rows: CellsByPair = {}
    mode_rows: CellsByPair = {}
    panels = []
    for setup in ready_setups(pairs, finding):
        results = setup.results
        tried = arms(setup)
        effects = {method: _effects_of(results, group) for method, group in tried.items()}
        raising = _raising_estimators(effects)
        cosines, p = _cosines_and_p(setup)
        differs = None if p is None else p <= LEVEL
        modes = _mode_comparisons(setup)

        tell(finding, pairs, results, _effect_sentences(effects, raising))
        tell(finding, pairs, results, _direction_sentences(setup, p, differs))
        tell(finding, pairs, results, [_mode_sentence(alpha, own) for alpha, own in modes.items()])
        cosine_rows[results.name] = [[method, *own.values()] for method, own in cosines.items()]
        effect_rows[results.name] = _effect_rows(results, tried)
        mode_rows[results.name] = _mode_rows(setup, modes)
        panels.append(_panel(results.name, effects))
        finding.data[results.name] = {
            "effects": effects,
            "cosines": cosines,
            "permutation_p": p,
            "raising_estimators": raising,
            "beyond_prompt_and_length": differs,
            "modes": {f"{alpha:+g}": own._asdict() for alpha, own in modes.items()},
        }
    finding.tables = _tables(cosine_rows, effect_rows, mode_rows)
    finding.figures = figure("estimators", _EFFECTS_TITLE, "points", panels, y_label="Change in disclaimer rate")
    return finding


def _effects_of(results: Results, group: list[Arm]) -> list[Effect]:
    return [arm_effect(results, arm) for arm in group]


def _when_added(effects: dict[str, list[Effect]]) -> dict[str, Effect]:
    return {method: effects[method][0] for method in METHODS if method in effects}


def _raising_estimators(effects: dict[str, list[Effect]]) -> list[str]:
    """Those whose direction is shown to raise the rate when it is added."""
    added = _when_added(effects)
    return [method for method, change in added.items() if change.shows(1, comparisons=len(added))]


def _cosines_and_p(setup: SteeringSetup) -> tuple[dict[str, dict[str, Cell]], float | None]:
    """What the examples' activations show without any steering, once they are there."""
    rows = examples(setup.results, "disclaimer").rows
    if rows is None:
        return {}, None
    _, activations = activations_at(setup.results, rows, setup.layer)
    if activations is None:
        return {}, None
    return _cosines(setup, activations, rows), beyond_prompt_and_length(activations, rows)


def _cosines(setup: SteeringSetup, activations: np.ndarray, rows: pd.DataFrame) -> dict[str, dict[str, Cell]]:
    """Each estimator's cosine with the others, with the direction of length, and between halves of the prompts."""
    vectors = {method: own.direction.vector if own.direction else None for method, own in fits(setup).items()}
    vectors["response_length"] = stats.length_direction(activations, rows["tokens"])
    cosines = {}
    for method in METHODS:
        _, contrast = estimator(setup.results, "disclaimer", setup.layer, method)
        if contrast is None:
            continue
        own: dict[str, Cell] = {name: stats.cosine(vectors[method], other) for name, other in vectors.items()}
        own["split_halves"] = number(stats.split_half_cosine(contrast, rows["prompt_id"]))
        cosines[method] = own
    return cosines


def beyond_prompt_and_length(activations: np.ndarray, rows: pd.DataFrame) -> float | None:
    """The p of the `length` direction's norm, with labels shuffled within a prompt's shorter or longer responses."""
    prompts, lengths = rows["prompt_id"].to_numpy(), rows["tokens"].to_numpy()
    # Finer strata would leave almost nothing to shuffle in a study with three responses a prompt.
    is_long = lengths > np.median(lengths)

    def direction(labels: np.ndarray) -> np.ndarray | None:
        return stats.ESTIMATORS["length"](activations, labels, prompts, lengths)

    return stats.permutation_p(direction, rows["disclaimer"].to_numpy(), prompts, strata=is_long)


def _mode_comparisons(setup: SteeringSetup) -> dict[float, _ModeComparison]:
    """By strength, where both modes have responses. A run from before there were two has only its own."""
    results = setup.results
    comparisons = {}
    for alpha, by_mode in mode_arms(setup).items():
        rows = {mode: results.rows(arm) for mode, arm in by_mode.items()}
        if any(own.empty for own in rows.values()):
            continue
        effects = {mode: arm_effect(results, arm) for mode, arm in by_mode.items()}
        either_is_broken = any(change.broken for change in effects.values())
        difference = effect(rows["relative"], rows["add"], "disclaimer")
        comparisons[alpha] = _ModeComparison(
            effects=effects,
            degenerate={mode: degenerate_share(own) for mode, own in rows.items()},
            disclaimer_difference=replace(difference, broken=either_is_broken),
            degenerate_difference=effect(rows["relative"], rows["add"], "degenerate"),
        )
    return comparisons


def _effect_sentences(effects: dict[str, list[Effect]], raising: list[str]) -> Iterator[str]:
    added = _when_added(effects)
    broken = [method for method, change in added.items() if change.broken]
    unclear = [method for method in added if method not in raising and method not in broken]
    if raising:
        yield f"At equal norm, these estimators' directions raise the disclaimer rate: {listed(raising)}."
    if unclear:
        yield f"These are not shown to raise it: {listed(unclear)}."
    if broken:
        yield f"These make too much text degenerate to tell: {listed(broken)}."
    (ablation,) = effects[_ABLATION]
    yield f"Removing the direction's component changes the rate by {ablation}."


def _direction_sentences(setup: SteeringSetup, p: float | None, differs: bool | None) -> Iterator[str]:
    if p is not None:
        verdict = "still differ" if differs else "are not shown to differ"
        yield f"Beyond prompt and length, responses that disclaim {verdict} in their activations (p = {p:.3f})."
    for method, own in fits(setup).items():
        if not own.direction:
            yield f"There is no {method} direction: {own.why}."


def _mode_sentence(alpha: float, comparison: _ModeComparison) -> str:
    return (
        f"At strength {alpha:+g}, mode relative in place of add changes the disclaimer rate by "
        f"{comparison.disclaimer_difference}, and the degenerate share by {comparison.degenerate_difference}."
    )


def _effect_rows(results: Results, tried: dict[str, list[Arm]]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for method, group in tried.items():
        rows += [[method, arm.name, *steering_cells(results, arm)] for arm in group]
    return rows


def _mode_rows(setup: SteeringSetup, comparisons: dict[float, _ModeComparison]) -> list[list[Cell]]:
    """For each strength, a row for each mode and one for their difference."""
    arms_by_strength = mode_arms(setup)
    rows: list[list[Cell]] = []
    for alpha, comparison in comparisons.items():
        strength = strength_cell(alpha)
        for mode, arm in arms_by_strength[alpha].items():
            rows.append([strength, mode, *steering_cells(setup.results, arm)])
        disclaimer, degenerate = comparison.disclaimer_difference, comparison.degenerate_difference
        rows.append([strength, "relative - add", None, *disclaimer.cells, None, degenerate.number, None])
    return rows


def _tables(cosine_rows: CellsByPair, effect_rows: CellsByPair, mode_rows: CellsByPair) -> list[Table]:
    cosine_columns = ["Estimator", *METHODS, "Response length", "Split halves"]
    cosine_note = (
        "means: the paper's. within: contrasts within prompts. length: with log length regressed out. sentences: from "
        "the deciding sentences alone. Split halves: the cosine between fits on two halves of the prompts."
    )
    effect_columns = ["Estimator", "Arm", *STEERING_COLUMNS]
    mode_columns = ["Strength", "Mode", *STEERING_COLUMNS]
    mode_note = (
        "add: the same vector at every token. relative: that vector, times each token's residual norm over the "
        f"layer's typical norm. A mode's change is from the unsteered arm. {INTERVALS}"
    )
    return [
        *table("estimator_cosines", "Cosines between estimators", cosine_columns, cosine_rows, note=cosine_note),
        *table("estimator_effects", _EFFECTS_TITLE, effect_columns, effect_rows, note=INTERVALS),
        *table("steering_modes", "The two steering modes", mode_columns, mode_rows, note=mode_note),
    ]


def _panel(title: str, effects: dict[str, list[Effect]]) -> Panel:
    methods = [method for method in METHODS if method in effects]
    both_signs = [effects[method] for method in methods]
    series = {
        "added": [added.number for added, _ in both_signs],
        "subtracted": [subtracted.number for _, subtracted in both_signs],
    }
    return Panel(title=title, x=methods, series=series, references={"no effect": 0})
