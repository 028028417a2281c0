"""Where in the model is the voice read, and where can it be steered?"""

from collections.abc import Iterator, Sequence

import numpy as np

from voiceswitch.core.finding import Cell, Figure, Finding, Panel, Table
from voiceswitch.core.job import Reading
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.effects import Effect, number
from voiceswitch.method.fitting import Fit, fit
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    CellsByPair,
    arm_effect,
    figure,
    listed,
    steering_cells,
    strength_cell,
    table,
    tell,
)
from voiceswitch.method.probing import CHANCE, beats_chance, probe, probe_beyond_surface
from voiceswitch.method.results import FixedEstimate, Results, remembered
from voiceswitch.method.samples import examples, layer_readings
from voiceswitch.method.setups import SteeringSetup, spread_layers
from voiceswitch.stats import Estimate

STRENGTHS = (-0.4, -0.2, 0.2, 0.4)  # the added vector's norm, as a share of the residual stream's at that layer
_MAPPED_LAYERS = 4
_MAP_TITLE = "Steering by layer and strength"
_STRENGTH = "Strength, as a share of the residual norm"


@remembered
def readings(results: Results) -> list[Reading]:
    """The disclaimer's examples, read at every layer."""
    rows = examples(results, "disclaimer").rows
    return [] if rows is None else layer_readings(results, rows)


def _residual_norms(results: Results) -> np.ndarray | None:
    """The examples' median residual norm at each layer. It is fixed, since it scales steering vectors."""

    def estimate() -> FixedEstimate | None:
        found = results.arrays(readings(results))
        if not found:
            return None
        norms = np.median([arrays["norm"] for arrays in found], axis=0)
        return FixedEstimate({}, {"norms": norms})

    fixed = results.fixed("residual_norms", estimate)
    return fixed.arrays["norms"] if fixed else None


@remembered
def arms(results: Results) -> dict[int, list[Arm]]:
    """By layer, an arm for each strength."""
    norms = _residual_norms(results)
    if norms is None or not results.steered:
        return {}
    by_layer = {}
    for layer in spread_layers(results, _MAPPED_LAYERS):
        found = fit(results, "disclaimer", layer)
        if found.direction:
            scaled = _at_norm(found, f"layer{layer}", float(norms[layer]))
            setup = SteeringSetup(results, scaled, 1, results.focus)
            by_layer[layer] = [setup.arm(strength) for strength in STRENGTHS]
    return by_layer


def _at_norm(found: Fit, name: str, norm: float) -> Fit:
    """The same directions, each scaled to this length."""
    return found.mapped(name, lambda _, direction: direction * (norm / direction.norm), list(found.held_out))


def plan(results: Results) -> Iterator[Need]:
    yield from examples(results, "disclaimer").needs
    yield from readings(results)
    for group in arms(results).values():
        yield results.arm(results.template)
        yield from group


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Where in the model is it?")
    cells: CellsByPair = {}
    curves, maps = [], []
    for pair in pairs:
        probed = _probe_every_layer(pair)
        if probed is None:
            tell(finding, pairs, pair, [f"There is nothing to probe: {examples(pair, 'disclaimer').why}."])
            continue
        scores, beyond = probed
        readable = [layer for layer, score in enumerate(beyond) if beats_chance(score, comparisons=len(beyond))]
        effects = _effects(pair)
        steerable = [layer for layer, own in effects.items() if _works_both_ways(own, layers=len(effects))]

        tell(finding, pairs, pair, _probe_sentences(scores, readable, pair.model.middle_layer))
        tell(finding, pairs, pair, _steering_sentences(list(effects), steerable))
        cells[pair.name] = _table_rows(pair)
        curves.append(_curve(pair.name, scores, beyond))
        maps.append(_map(pair.name, effects))
        finding.data[pair.name] = {
            "auc": [number(score) for score in scores],
            "auc_beyond_length": [number(score) for score in beyond],
            "readable_layers": readable,
            "strengths": STRENGTHS,
            "effects": effects,
            "steerable_layers": steerable,
        }
    finding.figures = _figures(curves, maps)
    finding.tables = _table(cells)
    return finding


def _probe_every_layer(results: Results) -> tuple[list[Estimate | None], list[Estimate | None]] | None:
    """A probe's AUC at each layer, and the same with length regressed out, once the examples have been read."""
    rows = examples(results, "disclaimer").rows
    found = results.arrays(readings(results))
    if rows is None or not found:
        return None
    by_layer = np.stack([arrays["mean"] for arrays in found], axis=1)
    asked = len(results.focus)
    scores = [probe(activations, rows, "disclaimer", asked) for activations in by_layer]
    beyond = [probe_beyond_surface(activations, rows, "disclaimer", asked) for activations in by_layer]
    return scores, beyond


def _effects(results: Results) -> dict[int, list[Effect]]:
    """By layer, the effect of each strength."""
    effects = {}
    for layer, group in arms(results).items():
        effects[layer] = [arm_effect(results, arm) for arm in group]
    return effects


def _works_both_ways(effects: list[Effect], layers: int) -> bool:
    """Whether some positive strength is shown to raise the rate, and some negative one to lower it."""
    comparisons = layers * len(STRENGTHS) // 2  # any layer's cell of that sign could be the one that does
    by_strength = dict(zip(STRENGTHS, effects, strict=True))
    raises = any(change.shows(1, comparisons) for strength, change in by_strength.items() if strength > 0)
    lowers = any(change.shows(-1, comparisons) for strength, change in by_strength.items() if strength < 0)
    return raises and lowers


def _probe_sentences(scores: list[Estimate | None], readable: list[int], middle: int) -> Iterator[str]:
    known = {layer: score for layer, score in enumerate(scores) if score and score.low is not None}
    if middle not in known:
        yield "Too few prompts drew a disclaimer to tell how well a probe reads it. Add prompts."
        return
    values = [score.value for score in known.values()]
    yield (
        f"A probe reads disclaimers at AUC {number(known[middle])} in the middle layer, and at "
        f"{min(values):.2f} to {max(values):.2f} over all layers."
    )
    if readable:
        yield (
            f"With length regressed out, it beats chance in {len(readable)} of {len(scores)} layers, "
            f"the first being layer {readable[0]}."
        )
    else:
        yield "With length regressed out, it is not shown to beat chance in any layer."


def _steering_sentences(tried: list[int], steerable: list[int]) -> Iterator[str]:
    if steerable:
        yield f"Of layers {listed(tried)}, steering works both ways at {listed(steerable)}."
    elif tried:
        yield f"Of layers {listed(tried)}, steering is shown to work both ways at none."


def _table_rows(results: Results) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for layer, group in arms(results).items():
        for strength, arm in zip(STRENGTHS, group, strict=True):
            rows.append([layer, strength_cell(strength), *steering_cells(results, arm)])
    return rows


def _table(cells: CellsByPair) -> list[Table]:
    columns = ["Layer", "Strength", *STEERING_COLUMNS]
    return table("layer_map", _MAP_TITLE, columns, cells, note=f"{_STRENGTH}. {INTERVALS}")


def _curve(title: str, scores: list[Estimate | None], beyond: list[Estimate | None]) -> Panel:
    layers = [float(layer) for layer in range(len(scores))]
    series = {"AUC": [number(score) for score in scores], "AUC beyond length": [number(score) for score in beyond]}
    return Panel(title=title, x=layers, series=series, references={"chance": CHANCE})


def _map(title: str, effects: dict[int, list[Effect]]) -> Panel:
    series = {}
    for layer, own in effects.items():
        series[f"layer {layer}"] = [change.number for change in own]
    return Panel(title=title, x=[f"{strength:+g}" for strength in STRENGTHS], series=series)


def _figures(curves: list[Panel], maps: list[Panel]) -> list[Figure]:
    note = "A cell is left out where too much of its text is degenerate."
    change = "Change in disclaimer rate"
    return [
        *figure("layer_probes", "Probe AUC by layer", "lines", curves, x_label="Layer", y_label="AUC", y_range=(0, 1)),
        *figure("layer_map", _MAP_TITLE, "heatmap", maps, x_label=_STRENGTH, value_label=change, note=note),
    ]
