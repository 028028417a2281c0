"""Is the direction the voice, or the prompts and lengths that come with it?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Panel
from voiceswitch.core.steer import Steer
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.controls import LEVEL
from voiceswitch.method.effects import Effect, number
from voiceswitch.method.fitting import Fit, at_norm_of, estimator, fit
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    figure,
    listed,
    ready_setups,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import Results
from voiceswitch.method.samples import activations_at, examples
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

METHODS = ("means", "within", "length", "sentences")


def fits(setup: SteeringSetup) -> dict[str, Fit]:
    return {method: fit(setup.results, "disclaimer", setup.layer, method) for method in METHODS}


def arms(setup: SteeringSetup) -> dict[str, list[Arm]]:
    """Each estimator's direction added and subtracted at the same norm, and the study's own removed."""
    found = {}
    for method, each in fits(setup).items():
        if each.direction:
            equal = setup if each.name == setup.fit.name else setup.using(at_norm_of(setup.fit, each, each.name))
            found[method] = [equal.arm(sign * setup.alpha) for sign in (1, -1)]
    removals = {prompt.id: Steer(setup.fit.for_prompt(prompt.id), mode="ablate") for prompt in setup.prompts}
    return {
        **found,
        "ablation": [replace(setup.unsteered(), name=f"{setup.fit.name}_ablated", steers=removals, layer=setup.layer)],
    }


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if setup:
        yield setup.unsteered()
        yield from (need for each in fits(setup).values() for need in each.needs)
        yield from (arm for group in arms(setup).values() for arm in group)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Is the direction the voice?")
    effect_rows: dict[str, list[list[Cell]]] = {}
    cosine_rows: dict[str, list[list[Cell]]] = {}
    panels = []
    for setup in ready_setups(pairs, finding):
        results, name, tried = setup.results, setup.results.name, arms(setup)
        effects = {method: [arm_effect(results, arm) for arm in group] for method, group in tried.items()}
        effect_rows[name] = [
            [method, arm.name, *steering_cells(results, arm)] for method, group in tried.items() for arm in group
        ]
        pushed = [method for method in METHODS if method in effects]
        series = {
            sign: [effects[method][n].number for method in pushed] for n, sign in enumerate(("added", "subtracted"))
        }
        panels.append(Panel(title=name, x=pushed, series=series, references={"no effect": 0}))
        cosines, p = _geometry(setup)
        cosine_rows[name] = [[method, *own.values()] for method, own in cosines.items()]
        tell(finding, pairs, results, _sentences(setup, effects, p))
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


def _sentences(setup: SteeringSetup, effects: dict[str, list[Effect]], p: float | None) -> Iterator[str]:
    added = {method: effects[method][0] for method in METHODS if method in effects}
    raising = [method for method, change in added.items() if change.shows(1, comparisons=len(added))]
    broken = [method for method, change in added.items() if change.broken]
    if raising:
        yield f"At equal norm, these estimators' directions raise the disclaimer rate: {listed(raising)}."
    if unclear := [method for method in added if method not in (*raising, *broken)]:
        yield f"These are not shown to raise it: {listed(unclear)}."
    if broken:
        yield f"These make too much text degenerate to tell: {listed(broken)}."
    yield f"Removing the direction's component changes the rate by {effects['ablation'][0]}."
    if p is not None:
        verdict = "still differ in their activations" if p <= LEVEL else "are not shown to differ in their activations"
        yield f"Beyond prompt and length, responses that disclaim {verdict} (p = {p:.3f})."
    yield from (
        f"There is no {method} direction: {each.why}." for method, each in fits(setup).items() if not each.direction
    )


def _geometry(setup: SteeringSetup) -> tuple[dict[str, dict[str, Cell]], float | None]:
    results, rows = setup.results, examples(setup.results, "disclaimer").rows
    if rows is None or (activations := activations_at(results, rows, setup.layer)[1]) is None:
        return {}, None
    vectors = {method: each.direction.vector if each.direction else None for method, each in fits(setup).items()}
    others = {**vectors, "response_length": stats.length_direction(activations, rows["tokens"])}
    cosines: dict[str, dict[str, Cell]] = {
        method: {
            **{name: stats.cosine(vector, other) for name, other in others.items()},
            "split_halves": number(stats.split_half_cosine(estimate, rows["prompt_id"])),
        }
        for method, vector in vectors.items()
        if (estimate := estimator(results, "disclaimer", setup.layer, method)[1])
    }
    return cosines, beyond_prompt_and_length(activations, rows)


def beyond_prompt_and_length(activations: np.ndarray, rows: pd.DataFrame) -> float | None:
    """The p of the `length` direction's norm, with labels shuffled within a prompt's shorter or longer responses.

    Finer strata would leave almost nothing to shuffle in a study with three responses a prompt.
    """
    labels, prompts, lengths = (rows[column].to_numpy() for column in ("disclaimer", "prompt_id", "tokens"))
    return stats.permutation_p(
        lambda shuffled: stats.ESTIMATORS["length"](activations, shuffled, prompts, lengths),
        labels,
        prompts,
        lengths > np.median(lengths),
    )
