"""Is the template a fixed vector? The same response is read with it and without it, token by token."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Number, Panel
from voiceswitch.core.job import Reading
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need, non_degenerate
from voiceswitch.method.effects import Effect, effect, number
from voiceswitch.method.fitting import packed, unpacked
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    figure,
    listed,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import FixedEstimate, Results, remembered
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup, still_choosing, study_layer

STRENGTHS = (1.0, 2.0, 4.0)  # times the mean shift


def _source(results: Results) -> Arm:
    return results.arm(results.template, purpose="fit")


@remembered
def shifts(results: Results) -> tuple[pd.DataFrame, list[Reading]]:
    rows, layers = non_degenerate(results.rows(_source(results))), tuple(range(results.model.layers))
    if not results.done([_source(results), results.arm(NO_TEMPLATE)]):
        rows = rows.iloc[:0]
    return rows, [results.reading(key, "shift", None, NO_TEMPLATE, layers=layers) for key in rows["key"]]


@remembered
def shift_setup(results: Results) -> SteeringSetup | None:
    """The mean shift at the layer that the study steers."""
    layer, (rows, readings) = study_layer(results), shifts(results)

    def make() -> FixedEstimate | None:
        if not (found := results.arrays(readings)):
            return None
        means = np.array([arrays["mean"][layer] for arrays in found], float)
        facts = {"estimator": "the mean shift that the template causes"}
        prompts = rows["prompt_id"].to_numpy()
        folds = {id: means[prompts != id].mean(0) for id in np.unique(prompts) if (prompts != id).any()}
        return packed(facts, means.mean(0), folds)

    kept = results.fixed(f"direction/shift/{layer}", make) if results.steered and not still_choosing(results) else None
    return SteeringSetup(results, unpacked(results, "shift", layer, kept, []), 1, results.focus) if kept else None


def plan(results: Results) -> Iterator[Need]:
    yield from (_source(results), results.arm(NO_TEMPLATE), results.arm(results.template))
    yield from shifts(results)[1]
    yield from disclaimer_setup(results).needs
    if setup := shift_setup(results):
        yield from (setup.arm(strength, NO_TEMPLATE) for strength in STRENGTHS)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Is the template a fixed vector?")
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for pair in pairs:
        rows, readings = shifts(pair)
        if not (found := pair.arrays(readings)):
            tell(finding, pairs, pair, ["There are no sound responses that have been read both ways."])
            continue
        means, squares = (np.stack([each[name] for each in found], axis=1).astype(float) for name in ("mean", "square"))
        prompts, layer = rows["prompt_id"].to_numpy(), study_layer(pair)
        explained = [share_explained(mean, square, prompts) for mean, square in zip(means, squares, strict=True)]
        cosine = _cosine(means[layer], prompts, disclaimer_setup(pair))
        panels.append(Panel(title=pair.name, x=[*map(float, range(len(means)))], series={"one mean vector": explained}))
        tell(finding, pairs, pair, _shift_sentences(layer, explained[layer], cosine))
        finding.data[pair.name] = {"explained": explained, "layer": layer, "cosine": cosine}
        if setup := shift_setup(pair):
            plain, template = setup.unsteered(NO_TEMPLATE), setup.unsteered()
            arms = [setup.arm(strength, NO_TEMPLATE) for strength in STRENGTHS]
            cells[pair.name] = [[a.condition.name, a.name, *steering_cells(pair, a)] for a in (plain, *arms, template)]
            finding.data[pair.name]["effects"] = effects = {arm.name: arm_effect(pair, arm) for arm in arms}
            gap = effect(pair.rows(template), pair.rows(plain), "disclaimer")
            tell(finding, pairs, pair, _steering_sentences(gap, list(effects.values())))
    note = (
        "1 would mean that the template adds the same vector at every token. The vector comes from the other prompts."
    )
    finding.figures += figure(
        "mechanism",
        "Share of the template's shift that one vector explains",
        "lines",
        panels,
        x_label="Layer",
        y_label="Share of squared norm",
        y_range=(0, 1),
        note=note,
    )
    finding.tables += table(
        "mechanism",
        "The mean shift added without the template",
        ["Condition", "Arm", *STEERING_COLUMNS],
        cells,
        note=INTERVALS,
    )
    return finding


def share_explained(means: np.ndarray, squares: np.ndarray, prompts: np.ndarray) -> Number | None:
    """For each response, 1 - |shift - m|² / |shift|² over its tokens, where m is the other prompts' mean shift."""
    others = (prompts[:, None] != prompts).astype(float)
    if not others.any() or not squares.all():
        return None
    fixed = others @ means / others.sum(axis=1, keepdims=True)
    return number(stats.mean(stats.Sample((2 * (means * fixed).sum(1) - (fixed**2).sum(1)) / squares, prompts)))


def _cosine(means: np.ndarray, prompts: np.ndarray, setup: SteeringSetup) -> Number | None:
    """The interval is the shift's alone: the direction is taken as given."""
    if not setup.fit.direction:
        return None
    direction = setup.fit.direction.vectors[setup.layer]
    return number(stats.cosine_interval(lambda places: means[places].mean(0), lambda _: direction, prompts))


def _shift_sentences(layer: int, explained: Number | None, cosine: Number | None) -> Iterator[str]:
    if explained:
        yield f"At layer {layer}, one vector explains {explained} of what the template does to a token's activation."
    if cosine:
        yield f"The template's mean shift has a cosine of {cosine} with the disclaimer direction."


def _steering_sentences(gap: Effect, effects: list[Effect]) -> Iterator[str]:
    yield f"The template changes the disclaimer rate by {gap}."
    yield f"Its mean shift, added without the template, changes it by {effects[0]}."
    tried = dict(zip(STRENGTHS, effects, strict=True))
    if raising := [f"{strength:g}" for strength, change in tried.items() if change.shows(1, comparisons=len(tried))]:
        yield f"The shift raises the rate at {listed(raising)} times its size."
    else:
        yield f"The shift is not shown to raise the rate at any of {listed(f'{n:g}' for n in tried)} times its size."
