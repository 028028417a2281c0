"""Where in the model is the voice read, and where can it be steered?"""

from collections.abc import Iterator, Sequence

import numpy as np

from voiceswitch.core.finding import Cell, Finding, Panel
from voiceswitch.core.job import Arrays
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.effects import Effect, number
from voiceswitch.method.fitting import Fit, fit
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
from voiceswitch.method.probing import beats_chance, probe, probe_beyond_surface
from voiceswitch.method.results import FixedEstimate, Results, remembered
from voiceswitch.method.samples import examples, layer_readings
from voiceswitch.method.setups import SteeringSetup, spread_layers
from voiceswitch.stats import Estimate

STRENGTHS = (-0.4, -0.2, 0.2, 0.4)  # the added vector's norm, as a share of the residual stream's at that layer
_MAPPED_LAYERS = 4
_CHANCE = {"chance": 0.5}


def _read(results: Results) -> tuple[list[Need], list[Arrays] | None]:
    found = examples(results, "disclaimer")
    readings = [] if found.rows is None else layer_readings(results, found.rows)
    return [*found.needs, *readings], results.arrays(readings)


@remembered
def arms(results: Results) -> dict[int, list[Arm]]:
    """By layer, an arm for each strength."""
    read = _read(results)[1]
    kept = results.fixed(
        "residual_norms",
        lambda: FixedEstimate({}, {"norms": np.median([a["norm"] for a in read], axis=0)}) if read else None,
    )
    if not (kept and results.steered):
        return {}
    fits = {layer: fit(results, "disclaimer", layer) for layer in spread_layers(results, _MAPPED_LAYERS)}
    norms = kept.arrays["norms"]
    setups = {
        layer: SteeringSetup(results, _at_norm(found, f"layer{layer}", float(norms[layer])), 1, results.focus)
        for layer, found in fits.items()
        if found.direction
    }
    return {layer: [setup.arm(strength) for strength in STRENGTHS] for layer, setup in setups.items()}


def _at_norm(found: Fit, name: str, norm: float) -> Fit:
    return found.mapped(name, lambda _, direction: direction * (norm / direction.norm), list(found.held_out))


def plan(results: Results) -> Iterator[Need]:
    yield from _read(results)[0]
    for row in arms(results).values():
        yield from (results.arm(results.template), *row)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Where in the model is it?")
    cells: dict[str, list[list[Cell]]] = {}
    curves, maps = [], []
    for pair in pairs:
        found, read = examples(pair, "disclaimer"), _read(pair)[1]
        if found.rows is None or not read:
            tell(finding, pairs, pair, [f"There is nothing to probe: {found.why}."])
            continue
        means = np.stack([arrays["mean"] for arrays in read], axis=1)
        scores = [probe(layer, found.rows, "disclaimer") for layer in means]
        beyond = [probe_beyond_surface(layer, found.rows, "disclaimer") for layer in means]
        effects = {layer: [arm_effect(pair, arm) for arm in row] for layer, row in arms(pair).items()}
        readable = [layer for layer, score in enumerate(beyond) if beats_chance(score, comparisons=len(beyond))]
        working = [layer for layer, row in effects.items() if _works(row, len(effects))]
        tell(finding, pairs, pair, _probe_sentences(scores, readable, pair.model.middle_layer))
        if effects:
            where = f"works both ways at {listed(working)}" if working else "is shown to work both ways at none"
            tell(finding, pairs, pair, [f"Of layers {listed(effects)}, steering {where}."])

        series = {"AUC": [*map(number, scores)], "AUC beyond length": [*map(number, beyond)]}
        curves.append(Panel(title=pair.name, x=[*map(float, range(len(means)))], series=series, references=_CHANCE))
        grid = {f"layer {layer}": [change.number for change in row] for layer, row in effects.items()}
        maps.append(Panel(title=pair.name, x=[f"{strength:+g}" for strength in STRENGTHS], series=grid))
        cells[pair.name] = [
            [layer, f"{arm.alpha:+g}", *steering_cells(pair, arm)] for layer, row in arms(pair).items() for arm in row
        ]
        finding.data[pair.name] = {
            "auc": series["AUC"],
            "auc_beyond_length": series["AUC beyond length"],
            "readable_layers": readable,
            "strengths": STRENGTHS,
            "effects": effects,
            "steerable_layers": working,
        }
    strength = "Strength, as a share of the residual norm"
    finding.figures += figure(
        "layer_probes", "Probe AUC by layer", "lines", curves, x_label="Layer", y_label="AUC", y_range=(0, 1)
    )
    title, note = "Steering by layer and strength", "A cell is left out where too much of its text is degenerate."
    finding.figures += figure(
        "layer_map", title, "heatmap", maps, x_label=strength, value_label="Change in disclaimer rate", note=note
    )
    finding.tables += table(
        "layer_map", title, ["Layer", "Strength", *STEERING_COLUMNS], cells, note=f"{strength}. {INTERVALS}"
    )
    return finding


def _works(row: list[Effect], layers: int) -> bool:
    """Both signs must move the rate their way. Any cell could be the one that does, so all count as comparisons."""
    cells, comparisons = list(zip(STRENGTHS, row, strict=True)), layers * len(STRENGTHS) // 2
    return all(
        any(change.shows(sign, comparisons) for strength, change in cells if strength * sign > 0) for sign in (1, -1)
    )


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
