"""Is the template a fixed vector? The same response is read with it and without it, token by token."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Figure, Finding, Number, Panel, Table
from voiceswitch.core.job import Reading
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need, non_degenerate
from voiceswitch.method.effects import Effect, effect, number
from voiceswitch.method.fitting import packed, unpacked
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    CellsByPair,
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


class ShiftReadings(NamedTuple):
    """Readings of what the template does to each response's activations, and the prompt that each answered."""

    readings: list[Reading]
    prompts: np.ndarray


def _source(results: Results) -> Arm:
    """The responses that are read both ways. They are not those that the shift's effect is measured on."""
    return results.arm(results.template, purpose="fit")


@remembered
def shift_readings(results: Results) -> ShiftReadings:
    # Reading a response without the template takes the prompt as the plain arm puts it.
    if not results.done([_source(results), results.arm(NO_TEMPLATE)]):
        return ShiftReadings([], np.array([]))
    rows = non_degenerate(results.rows(_source(results)))
    layers = tuple(range(results.model.layers))
    readings = [results.reading(key, "shift", None, NO_TEMPLATE, layers=layers) for key in rows["key"]]
    return ShiftReadings(readings, rows["prompt_id"].to_numpy())


@remembered
def shift_setup(results: Results) -> SteeringSetup | None:
    """The mean shift at the layer that the study steers, as a direction to steer with."""
    if not results.steered or still_choosing(results):
        return None
    layer = study_layer(results)
    readings, prompts = shift_readings(results)

    def estimate() -> FixedEstimate | None:
        found = results.arrays(readings)
        if not found:
            return None
        means = np.array([arrays["mean"][layer] for arrays in found], float)
        metadata = {"estimator": "the mean shift that the template causes"}
        return packed(metadata, means.mean(axis=0), stats.held_out_means(means, prompts))

    fixed = results.fixed(f"direction/shift/{layer}", estimate)
    if not fixed:
        return None
    return SteeringSetup(results, unpacked(results, "shift", layer, fixed, []), 1, results.focus)


def arms(setup: SteeringSetup) -> list[Arm]:
    """The shift, added without the template at each strength."""
    return [setup.arm(strength, NO_TEMPLATE) for strength in STRENGTHS]


def plan(results: Results) -> Iterator[Need]:
    yield _source(results)
    yield results.arm(NO_TEMPLATE)
    yield results.arm(results.template)
    yield from shift_readings(results).readings
    yield from disclaimer_setup(results).needs
    if setup := shift_setup(results):
        yield from arms(setup)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Is the template a fixed vector?")
    cells: CellsByPair = {}
    panels = []
    for pair in pairs:
        # 1. How much of the shift is one vector, and is that vector the disclaimer's?
        readings, prompts = shift_readings(pair)
        found = pair.arrays(readings)
        if not found:
            tell(finding, pairs, pair, ["There are no non-degenerate responses that have been read both ways."])
            continue
        means = np.stack([arrays["mean"] for arrays in found], axis=1).astype(float)  # layers x responses x width
        squares = np.stack([arrays["square"] for arrays in found], axis=1).astype(float)
        explained = [share_explained(mean, square, prompts) for mean, square in zip(means, squares, strict=True)]
        layer = study_layer(pair)
        cosine = _cosine_with_disclaimer(pair, means[layer], prompts)
        tell(finding, pairs, pair, _shift_sentences(layer, explained[layer], cosine))
        panels.append(_panel(pair.name, explained))
        finding.data[pair.name] = {"explained": explained, "layer": layer, "cosine": cosine}

        # 2. Does adding that vector do what the template does?
        if setup := shift_setup(pair):
            effects = {arm.name: arm_effect(pair, arm) for arm in arms(setup)}
            by_strength = dict(zip(STRENGTHS, effects.values(), strict=True))
            raising = _raising_strengths(by_strength)
            tell(finding, pairs, pair, _steering_sentences(setup, by_strength, raising))
            cells[pair.name] = _table_rows(setup)
            finding.data[pair.name] |= {"effects": effects, "raising_strengths": raising}
    finding.figures = _figure(panels)
    finding.tables = _table(cells)
    return finding


def share_explained(means: np.ndarray, squares: np.ndarray, prompts: np.ndarray) -> Number | None:
    """How much of the tokens' shifts one vector explains: 1 - |shift - m|² / |shift|², as a mean over prompts.

    m is the other prompts' mean shift. `means` and `squares` hold each response's mean shift and mean |shift|².
    """
    held_out = stats.held_out_means(means, prompts)
    if not held_out or not squares.all():
        return None
    others = np.array([held_out[prompt] for prompt in prompts])
    # |shift|² - |shift - m|² = 2 shift·m - |m|², whose mean over tokens needs only their mean shift.
    explained = 2 * (means * others).sum(axis=1) - (others**2).sum(axis=1)
    return number(stats.mean(stats.Sample(explained / squares, prompts)))


def _cosine_with_disclaimer(results: Results, means: np.ndarray, prompts: np.ndarray) -> Number | None:
    """The mean shift's cosine with the direction. The interval is the shift's alone: the direction is held fixed."""
    setup = disclaimer_setup(results)
    if not setup.fit.direction:
        return None
    direction = setup.fit.direction.vectors[setup.layer]

    def mean_shift(places: np.ndarray) -> np.ndarray:
        return means[places].mean(axis=0)

    return number(stats.cosine_interval(mean_shift, lambda _: direction, prompts, asked=len(results.focus)))


def _raising_strengths(effects: dict[float, Effect]) -> list[float]:
    return [strength for strength, change in effects.items() if change.shows(1, comparisons=len(effects))]


def _shift_sentences(layer: int, explained: Number | None, cosine: Number | None) -> Iterator[str]:
    if explained:
        yield f"At layer {layer}, one vector explains {explained} of what the template does to a token's activation."
    if cosine:
        yield f"The template's mean shift has a cosine of {cosine} with the disclaimer direction."


def _steering_sentences(setup: SteeringSetup, effects: dict[float, Effect], raising: list[float]) -> Iterator[str]:
    template = setup.results.rows(setup.unsteered())
    plain = setup.results.rows(setup.unsteered(NO_TEMPLATE))
    yield f"The template changes the disclaimer rate by {effect(template, plain, 'disclaimer')}."
    yield f"Its mean shift, added without the template, changes it by {effects[1]}."
    if raising:
        yield f"The shift raises the rate at {_in_words(raising)} times its size."
    else:
        yield f"The shift is not shown to raise the rate at any of {_in_words(STRENGTHS)} times its size."


def _in_words(strengths: Sequence[float]) -> str:
    return listed(f"{strength:g}" for strength in strengths)


def _table_rows(setup: SteeringSetup) -> list[list[Cell]]:
    shown = [setup.unsteered(NO_TEMPLATE), *arms(setup), setup.unsteered()]
    return [[arm.condition.name, arm.name, *steering_cells(setup.results, arm)] for arm in shown]


def _table(cells: CellsByPair) -> list[Table]:
    title = "The mean shift added without the template"
    return table("mechanism", title, ["Condition", "Arm", *STEERING_COLUMNS], cells, note=INTERVALS)


def _panel(title: str, explained: list[Number | None]) -> Panel:
    layers = [float(layer) for layer in range(len(explained))]
    return Panel(title=title, x=layers, series={"one mean vector": explained})


def _figure(panels: list[Panel]) -> list[Figure]:
    title = "Share of the template's shift that one vector explains"
    note = (
        "1 would mean that the template adds the same vector at every token. The vector comes from the other prompts."
    )
    return figure(
        "mechanism", title, "lines", panels, x_label="Layer", y_label="Share of squared norm", y_range=(0, 1), note=note
    )
