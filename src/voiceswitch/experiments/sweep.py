"""How strong can steering be before the text breaks? The paper's table 4."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from voiceswitch.core.finding import Cell, Finding, Panel
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.claims import RISES, STAYS, Statement
from voiceswitch.method.effects import Effect, effect, rate, rate_data
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    figure,
    listed,
    ready_setups,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import Results
from voiceswitch.method.setups import PAPER_ALPHA, SteeringSetup, disclaimer_setup

_STATEMENTS = {
    PAPER_ALPHA: Statement(
        "alpha2_is_sound", "Strength 2 leaves the degenerate share as it is", "0.008 degenerate", STAYS
    ),
    6.0: Statement("alpha6_breaks", "Strength 6 makes text degenerate", "1.00 degenerate", RISES),
}


def arms(setup: SteeringSetup, **more: Any) -> dict[float, Arm]:
    """By strength, from the most negative; 0 is unsteered."""
    strengths = sorted({sign * alpha for alpha in setup.results.settings.alphas for sign in (-1, 0, 1)})
    return {
        alpha + 0.0: setup.arm(alpha, None, **more) if alpha else setup.unsteered(None, **more) for alpha in strengths
    }


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if setup:
        yield from arms(setup).values()


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="How strong can steering be?")
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for setup in ready_setups(pairs, finding):
        results, swept = setup.results, arms(setup)
        rows = {alpha: results.rows(arm) for alpha, arm in swept.items()}
        cells[results.name] = [[f"{alpha:+g}", *steering_cells(results, arm)] for alpha, arm in swept.items()]
        series = {label: [rate(own, label) for own in rows.values()] for label in ("disclaimer", "degenerate")}
        panels.append(Panel(title=results.name, x=list(rows), series=series))
        finding.data[results.name] = {f"{alpha:+g}": rate_data(own, "disclaimer") for alpha, own in rows.items()}
        tell(finding, pairs, results, [_where_it_breaks(rows)])
    for alpha, statement in _STATEMENTS.items():
        finding.claims += statement.judge({pair.name: _breakage(pair, alpha) for pair in pairs if pair.steered})
    title = "Disclaimer rate by strength"
    finding.tables += table("table4", f"Table 4. {title}", ["Strength", *STEERING_COLUMNS], cells, note=INTERVALS)
    finding.figures += figure(
        "sweep", title, "lines", panels, x_label="Strength", y_label="Rate among answers", y_range=(0, 1)
    )
    return finding


def _breakage(results: Results, alpha: float) -> Effect | str:
    """The change in the degenerate share, over both signs."""
    setup = disclaimer_setup(results)
    if not setup:
        return setup.fit.why
    if alpha not in (swept := arms(setup)):
        return "that strength was not swept"
    both = pd.concat([results.rows(swept[sign * alpha]) for sign in (1, -1)])
    return effect(both, results.rows(swept[0]), "degenerate")


def _where_it_breaks(rows: dict[float, pd.DataFrame]) -> str:
    changes = {alpha: effect(own, rows[0], "degenerate") for alpha, own in rows.items() if alpha}
    if breaking := [f"{alpha:+g}" for alpha, change in changes.items() if change.shows(1, comparisons=len(changes))]:
        return f"Steering makes more text degenerate at strength {listed(breaking)}."
    return "No strength is shown to make more text degenerate."
