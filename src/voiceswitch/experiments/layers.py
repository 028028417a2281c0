"""Where in the model is the voice read, and where can it be steered?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from voiceswitch import stats
from voiceswitch.experiments.common.arms import Arm, Kept, Need, Results, remembered
from voiceswitch.experiments.common.directions import examples, fit, layer_readings
from voiceswitch.experiments.common.levers import Lever, spread_layers
from voiceswitch.experiments.common.rates import number
from voiceswitch.experiments.common.showing import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    figure,
    steering_cells,
    table,
)
from voiceswitch.finding import Cell, Finding, Panel
from voiceswitch.job import Arrays
from voiceswitch.method import Method

STRENGTHS = (-0.4, -0.2, 0.2, 0.4)  # the added vector's norm, as a share of the residual stream's at that layer
_MAPPED_LAYERS = 4


def _read(results: Results) -> tuple[list[Need], list[Arrays] | None]:
    found = examples(results, "disclaimer")
    readings = [] if found.rows is None else layer_readings(results, found.rows)
    return [*found.needs, *readings], results.arrays(readings)


@remembered
def arms(results: Results) -> dict[int, list[Arm]]:
    """By layer, an arm for each strength."""
    read = _read(results)[1]
    kept = results.keep(
        "residual_norms", lambda: Kept({}, {"norms": np.median([a["norm"] for a in read], axis=0)}) if read else None
    )
    grid = {}
    for layer in spread_layers(results, _MAPPED_LAYERS) if kept and results.steered else ():
        found = fit(results, "disclaimer", layer)
        if kept and found.direction:
            norm = float(kept.arrays["norms"][layer])
            scaled = found.mapped(f"layer{layer}", lambda _, d, norm=norm: d * (norm / d.norm), list(found.held_out))  # type: ignore[misc]
            lever = Lever(results, replace(scaled, needs=[]), 1, results.focus)
            grid[layer] = [lever.arm(strength) for strength in STRENGTHS]
    return grid


def plan(settings: Method, results: Results) -> Iterator[Need]:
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
            finding.summary.append(f"{pair.name}: {found.why}.")
            continue
        means, labels, prompts = (
            np.stack([a["mean"] for a in read], axis=1),
            found.rows["disclaimer"],
            found.rows["prompt_id"],
        )
        scores = [number(stats.probe_auc(layer, labels, prompts)) for layer in means]
        curves.append(
            Panel(
                title=pair.name,
                x=[float(n) for n in range(len(scores))],
                series={"AUC": scores},
                references={"chance": 0.5},
            )
        )
        if known := {layer: score.value for layer, score in enumerate(scores) if score}:
            best = max(known, key=known.__getitem__)
            finding.summary.append(
                f"{pair.name}: a probe reads disclaimers at AUC {scores[pair.model.middle_layer]} in the middle layer. "
                f"Layers range from {min(known.values()):.2f} to {known[best]:.2f} (layer {best}; "
                "the best of many flatters)."
            )
        effects = {layer: [arm_effect(pair, arm) for arm in row] for layer, row in arms(pair).items()}
        grid = {
            f"layer {layer}": [None if change.broken else change.number for change in row]
            for layer, row in effects.items()
        }
        maps.append(Panel(title=pair.name, x=[f"{strength:+g}" for strength in STRENGTHS], series=grid))
        cells[pair.name] = [
            [layer, f"{arm.alpha:+g}", *steering_cells(pair, arm)] for layer, row in arms(pair).items() for arm in row
        ]
        # Both signs must work, since one of many cells will move by chance.
        working = [
            str(n)
            for n, row in effects.items()
            if any(e.shows(-1) for e in row[:2]) and any(e.shows(1) for e in row[2:])
        ]
        if effects:
            finding.summary.append(
                f"{pair.name}: of layers {', '.join(map(str, effects))}, steering works both ways "
                f"at {', '.join(working) or 'none'}."
            )
        finding.data[pair.name] = {"auc": scores, "strengths": STRENGTHS, "effects": effects}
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
