"""How strong can steering be before the text breaks? The paper's table 4."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from voiceswitch.core.finding import Finding, Panel
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.claims import RISES, STAYS, Statement
from voiceswitch.method.effects import Effect, effect, rate, rate_data
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    CellsByPair,
    figure,
    listed,
    ready_setups,
    steering_cells,
    strength_cell,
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


def strengths(results: Results) -> list[float]:
    """Each of the study's `alphas` in both signs, and 0, from the most negative."""
    added = set(results.settings.alphas)
    subtracted = {-alpha for alpha in added}
    return sorted({*subtracted, 0.0, *added})


def arm_at(setup: SteeringSetup, alpha: float, **more: Any) -> Arm:
    """The arm at a strength, where 0 is unsteered."""
    return setup.arm(alpha, **more) if alpha else setup.unsteered(**more)


def arms(setup: SteeringSetup) -> dict[float, Arm]:
    return {alpha: arm_at(setup, alpha) for alpha in strengths(setup.results)}


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if setup:
        yield from arms(setup).values()


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="How strong can steering be?")
    cells: CellsByPair = {}
    panels = []
    for setup in ready_setups(pairs, finding):
        results = setup.results
        swept = arms(setup)
        rows = {alpha: results.rows(arm) for alpha, arm in swept.items()}

        tell(finding, pairs, results, [_where_it_breaks(rows)])
        cells[results.name] = [[strength_cell(alpha), *steering_cells(results, arm)] for alpha, arm in swept.items()]
        panels.append(_panel(results.name, rows))
        finding.data[results.name] = {f"{alpha:+g}": rate_data(own, "disclaimer") for alpha, own in rows.items()}
    for alpha, statement in _STATEMENTS.items():
        finding.claims += statement.judge({pair.name: _breakage(pair, alpha) for pair in pairs if pair.steered})
    title = "Disclaimer rate by strength"
    finding.tables = table(
        "table4", f"{title} (the paper's table 4)", ["Strength", *STEERING_COLUMNS], cells, note=INTERVALS
    )
    finding.figures = figure(
        "sweep", title, "lines", panels, x_label="Strength", y_label="Rate among answers", y_range=(0, 1)
    )
    return finding


def _breakage(results: Results, alpha: float) -> Effect | str:
    """The change in the degenerate share over both signs of a strength, or why it is unknown."""
    setup = disclaimer_setup(results)
    if not setup:
        return setup.fit.why
    if alpha not in results.settings.alphas:
        return "that strength was not swept"
    both_signs = pd.concat([results.rows(setup.arm(alpha)), results.rows(setup.arm(-alpha))])
    return effect(both_signs, results.rows(setup.unsteered()), "degenerate")


def _where_it_breaks(rows: dict[float, pd.DataFrame]) -> str:
    unsteered = rows[0]
    changes = {alpha: effect(own, unsteered, "degenerate") for alpha, own in rows.items() if alpha != 0}
    breaking = [f"{alpha:+g}" for alpha, change in changes.items() if change.shows(1, comparisons=len(changes))]
    if breaking:
        return f"Steering makes more text degenerate at strength {listed(breaking)}."
    return "No strength is shown to make more text degenerate."


def _panel(title: str, rows: dict[float, pd.DataFrame]) -> Panel:
    series = {
        "disclaimer": [rate(own, "disclaimer") for own in rows.values()],
        "degenerate": [rate(own, "degenerate") for own in rows.values()],
    }
    return Panel(title=title, x=list(rows), series=series)
