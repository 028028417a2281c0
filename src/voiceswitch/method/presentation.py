"""Sentences, tables and figures that several experiments make alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from voiceswitch.core.finding import Cell, Example, Figure, Finding, Panel, Table
from voiceswitch.core.label import NOT_HUMAN, NOT_HUMAN_NOTE, PAPER_LABELS
from voiceswitch.method.arms import Arm, span_of
from voiceswitch.method.effects import EFFECT_COLUMNS, Effect, losses, rate, steering_effect
from voiceswitch.method.parameters import built_in_labels
from voiceswitch.method.results import Results
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

STEERING_COLUMNS = ["Rate", *EFFECT_COLUMNS, "Empty", "Degenerate", "Unjudged"]
INTERVALS = "Brackets are 95% intervals over prompts, or over repetitions where fewer than five prompts were asked."

CellsByPair = dict[str, list[list[Cell]]]  # each pair's rows of a table


def tell(finding: Finding, pairs: Sequence[Results], pair: Results, sentences: Iterable[str]) -> None:
    """Add one pair's sentences to the summary. The pair is named only among others."""
    prefix = f"{pair.name}: " if len(pairs) > 1 else ""
    finding.summary += [prefix + sentence for sentence in sentences]


def further_rates(pair: Results, frames: Iterable[pd.DataFrame]) -> list[str]:
    """What is reported after the paper's labels, as far as the judge gave it in any of these rows."""
    frames = list(frames)
    further = []
    for label in built_in_labels(pair.settings):
        if label not in PAPER_LABELS and any(rows[label].notna().any() for rows in frames):
            further.append(label)
    if "claims_human" in further and NOT_HUMAN not in pair.settings.labels:
        further.append(NOT_HUMAN)
    return further


def rates_note(further: Sequence[str]) -> str:
    """The note of a table that holds these further rates."""
    if NOT_HUMAN in further:
        return f"{NOT_HUMAN_NOTE} {INTERVALS}"
    return INTERVALS


def listed(items: Iterable[object]) -> str:
    """The items in words: "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def strength_cell(strength: float) -> int | float:
    """A strength as a table holds it: a number, so that a spreadsheet can sort by it, and whole where it is."""
    return int(strength) if strength == int(strength) else strength


def table(
    name: str, title: str, columns: Sequence[str], rows: Mapping[str, list[list[Cell]]], **more: Any
) -> list[Table]:
    """A table of each pair's rows, or none if there are no rows. One pair needs no column for its name."""
    if not any(rows.values()):
        return []
    if len(rows) == 1:
        (pair,) = rows
        return [Table(name=name, title=f"{title}: {pair}", columns=list(columns), rows=rows[pair], **more)]
    named: list[list[Cell]] = []
    for pair, own in rows.items():
        named += [[pair, *row] for row in own]
    return [Table(name=name, title=title, columns=["Pair", *columns], rows=named, **more)]


def only_columns(rows: CellsByPair, columns: Sequence[str], wanted: Sequence[str]) -> CellsByPair:
    """The rows of a wide table, cut down to the wanted columns so that they fit a terminal."""
    places = [columns.index(column) for column in wanted]

    def cut(row: list[Cell]) -> list[Cell]:
        return [row[place] for place in places]

    return {pair: list(map(cut, own)) for pair, own in rows.items()}


def figure(name: str, title: str, kind: Any, panels: Sequence[Panel], **more: Any) -> list[Figure]:
    """A figure of the panels that have something to draw, or none if none has."""
    drawn = [panel for panel in panels if _has_values(panel)]
    if not drawn:
        return []
    return [Figure(name=name, title=title, kind=kind, panels=drawn, **more)]


def _has_values(panel: Panel) -> bool:
    return any(any(values) for values in panel.series.values())


def arm_effect(results: Results, arm: Arm, label: str = "disclaimer") -> Effect:
    """A steered arm's effect, against the unsteered one with the same condition, prompts and random streams."""
    unsteered = Arm(arm.condition, arm.prompts, arm.reps, purpose=arm.purpose)
    return steering_effect(results.rows(arm), results.rows(unsteered), label)


def steering_cells(results: Results, arm: Arm, label: str = "disclaimer") -> list[Cell]:
    """An arm's cells under `STEERING_COLUMNS`. An unsteered one has no change."""
    rows = results.rows(arm)
    change: list[Cell] = [None, None]
    if arm.steers:
        change = arm_effect(results, arm, label).cells
    return [rate(rows, label), *change, *losses(rows)]


def ready_setups(pairs: Sequence[Results], finding: Finding) -> list[SteeringSetup]:
    """The setups of the steered pairs that have a direction. For the others, the finding says why not."""
    ready = []
    for pair in pairs:
        if not pair.steered:
            continue
        setup = disclaimer_setup(pair)
        if setup:
            ready.append(setup)
        else:
            tell(finding, pairs, pair, [f"There is no disclaimer direction: {setup.fit.why}."])
    return ready


def example(caption: str, row: pd.Series, voice: str = "disclaimer", **more: Any) -> Example:
    """A response as a gallery shows it, with the sentence that decided the voice."""
    span = span_of(row, voice)
    return Example(caption=caption, prompt=row["prompt"], response=row["response"], key=row["key"], span=span, **more)
