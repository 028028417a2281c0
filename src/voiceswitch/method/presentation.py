"""Tables and figures that several experiments draw alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from voiceswitch.core.finding import Cell, Example, Figure, Finding, Panel, Table
from voiceswitch.method.arms import Arm, span_of
from voiceswitch.method.effects import EFFECT_COLUMNS, Effect, rate, shares, steering_effect
from voiceswitch.method.results import Results
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

STEERING_COLUMNS = ["Rate", *EFFECT_COLUMNS, "Empty", "Degenerate", "Unjudged"]
INTERVALS = "Brackets are 95% intervals over prompts."


def tell(finding: Finding, pairs: Sequence[Results], pair: Results, sentences: Iterable[str]) -> None:
    """Add one pair's sentences to the summary. The pair is named only among others."""
    finding.summary += [f"{pair.name}: {each}" if len(pairs) > 1 else each for each in sentences]


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def table(
    name: str, title: str, columns: Sequence[str], rows: Mapping[str, list[list[Cell]]], **more: Any
) -> list[Table]:
    """A table of each pair's rows, or none if there are no rows. One pair needs no column for its name."""
    if not any(rows.values()):
        return []
    if len(rows) == 1:
        ((pair, own),) = rows.items()
        return [Table(name=name, title=f"{title}: {pair}", columns=list(columns), rows=own, **more)]
    named: list[list[Cell]] = [[pair, *row] for pair, own in rows.items() for row in own]
    return [Table(name=name, title=title, columns=["Pair", *columns], rows=named, **more)]


def figure(name: str, title: str, kind: Any, panels: Sequence[Panel], **more: Any) -> list[Figure]:
    drawn = [panel for panel in panels if any(value for values in panel.series.values() for value in values)]
    return [Figure(name=name, title=title, kind=kind, panels=drawn, **more)] if drawn else []


def arm_effect(results: Results, arm: Arm, label: str = "disclaimer") -> Effect:
    """Against the unsteered arm with the same condition, prompts and random streams."""
    unsteered = Arm(arm.condition, arm.prompts, arm.reps, purpose=arm.purpose)
    return steering_effect(results.rows(arm), results.rows(unsteered), label)


def steering_cells(results: Results, arm: Arm, label: str = "disclaimer") -> list[Cell]:
    rows = results.rows(arm)
    change: list[Cell] = arm_effect(results, arm, label).cells if arm.steers else [None, None]
    return [rate(rows, label), *change, *list(shares(rows).values())[1:]]


def ready_setups(pairs: Sequence[Results], finding: Finding) -> list[SteeringSetup]:
    """The setups of the pairs that have a direction. For the others, the finding says why not."""
    setups = [disclaimer_setup(pair) for pair in pairs if pair.steered]
    for setup in setups:
        if not setup:
            tell(finding, pairs, setup.results, [f"There is no disclaimer direction: {setup.fit.why}."])
    return [setup for setup in setups if setup]


def example(caption: str, row: pd.Series, voice: str = "disclaimer", **more: Any) -> Example:
    shown = {"prompt": row["prompt"], "response": row["response"], "key": row["key"]}
    return Example(caption=caption, span=span_of(row, voice), **shown, **more)
