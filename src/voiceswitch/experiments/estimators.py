"""Is the direction the voice, or the prompts and lengths that come with it?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from voiceswitch import stats
from voiceswitch.direction import Steer
from voiceswitch.experiments.common.arms import Arm, Need, Results
from voiceswitch.experiments.common.directions import Fit, activations_at, at_norm_of, estimator, examples, fit
from voiceswitch.experiments.common.levers import Lever, disclaimer_lever
from voiceswitch.experiments.common.rates import number
from voiceswitch.experiments.common.showing import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    figure,
    ready_levers,
    steering_cells,
    table,
)
from voiceswitch.finding import Cell, Finding, Panel
from voiceswitch.method import Method

METHODS = ("means", "within", "length", "sentences")
_LENGTH_BINS = 8  # with four, length alone passed for a direction in one simulated study in eight


def fits(lever: Lever) -> dict[str, Fit]:
    return {method: fit(lever.results, "disclaimer", lever.layer, method) for method in METHODS}


def arms(lever: Lever) -> dict[str, list[Arm]]:
    """Each estimator's direction added and subtracted at the same norm, and the study's own removed."""
    found = {}
    for method, each in fits(lever).items():
        if each.direction:
            equal = lever if each.name == lever.fit.name else lever.using(at_norm_of(lever.fit, each, each.name))
            found[method] = [equal.arm(sign * lever.alpha) for sign in (1, -1)]
    removals = {prompt.id: Steer(lever.fit.for_prompt(prompt.id), mode="ablate") for prompt in lever.prompts}
    return {
        **found,
        "ablation": [replace(lever.unsteered(), name=f"{lever.fit.name}_ablated", steers=removals, layer=lever.layer)],
    }


def plan(settings: Method, results: Results) -> Iterator[Need]:
    lever = disclaimer_lever(results)
    yield from lever.needs
    if lever:
        yield lever.unsteered()
        yield from (need for each in fits(lever).values() for need in each.needs)
        yield from (arm for group in arms(lever).values() for arm in group)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Is the direction the voice?")
    effect_rows: dict[str, list[list[Cell]]] = {}
    cosine_rows: dict[str, list[list[Cell]]] = {}
    panels = []
    for lever in ready_levers(pairs, finding):
        results, name, tried = lever.results, lever.results.name, arms(lever)
        effects = {method: [arm_effect(results, arm) for arm in group] for method, group in tried.items()}
        effect_rows[name] = [
            [method, arm.name, *steering_cells(results, arm)] for method, group in tried.items() for arm in group
        ]
        pushed = [method for method in METHODS if method in effects]
        series = {
            sign: [effects[method][n].number for method in pushed] for n, sign in enumerate(("added", "subtracted"))
        }
        panels.append(Panel(title=name, x=pushed, series=series, references={"no effect": 0}))
        cosine_rows[name], p = _geometry(lever)
        raising = [method for method in pushed if effects[method][0].shows(1)]
        finding.summary.append(
            f"{name}: at equal norm, adding raises the disclaimer rate for {', '.join(raising) or 'no estimator'} "
            f"(of {', '.join(pushed)}). Removing the component changes it by {effects['ablation'][0]}."
        )
        if p is not None:
            verdict = "stands out from" if p <= 0.05 else "cannot be told from"
            finding.summary.append(
                f"{name}: the direction {verdict} those of labels shuffled among responses of one "
                f"prompt and similar length (p = {p:.3f})."
            )
        finding.summary += [
            f"{name} has no {method} direction: {each.why}."
            for method, each in fits(lever).items()
            if not each.direction
        ]
        cosines = {
            row[0]: dict(zip((*METHODS, "response_length", "split_halves"), row[1:], strict=True))
            for row in cosine_rows[name]
        }
        finding.data[name] = {"effects": effects, "cosines": cosines, "permutation_p": p}
    note = (
        "means: the paper's. within: contrasts within prompts. length: with log length regressed out. sentences: from "
        "the deciding sentences alone. Split halves: the cosine between fits on two halves of the prompts."
    )
    finding.tables += table(
        "estimator_cosines",
        "Cosines between estimators",
        ["Estimator", *METHODS, "Response length", "Split halves"],
        cosine_rows,
        note=note,
    )
    title = "Effects at equal norm"
    finding.tables += table(
        "estimator_effects", title, ["Estimator", "Arm", *STEERING_COLUMNS], effect_rows, note=INTERVALS
    )
    finding.figures += figure("estimators", title, "points", panels, y_label="Change in disclaimer rate")
    return finding


def _geometry(lever: Lever) -> tuple[list[list[Cell]], float | None]:
    results, rows = lever.results, examples(lever.results, "disclaimer").rows
    if rows is None or (activations := activations_at(results, rows, lever.layer)[1]) is None:
        return [], None
    labels, prompts, lengths = (rows[column].to_numpy() for column in ("disclaimer", "prompt_id", "tokens"))
    vectors = {method: each.direction.vector if each.direction else None for method, each in fits(lever).items()}
    others = [*vectors.values(), stats.length_direction(activations, lengths)]
    cells: list[list[Cell]] = [
        [method, *(stats.cosine(vector, other) for other in others), number(stats.split_half_cosine(estimate, prompts))]
        for method, vector in vectors.items()
        if (estimate := estimator(results, "disclaimer", lever.layer, method)[1])
    ]
    bins = np.searchsorted(np.quantile(lengths, np.arange(1, _LENGTH_BINS) / _LENGTH_BINS), lengths)
    return cells, stats.permutation_p(
        lambda y: stats.ESTIMATORS["length"](activations, y, prompts, lengths), labels, prompts, bins
    )
