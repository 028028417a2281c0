"""How strong can steering be before the text breaks? The paper's table 4."""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.experiments.common.arms import Arm, Need, Results
from voiceswitch.experiments.common.claims import Statement
from voiceswitch.experiments.common.levers import PAPER_ALPHA, Lever, disclaimer_lever
from voiceswitch.experiments.common.rates import Effect, effect, rate, rate_data
from voiceswitch.experiments.common.showing import (
    INTERVALS,
    STEERING_COLUMNS,
    figure,
    ready_levers,
    steering_cells,
    table,
)
from voiceswitch.finding import Cell, Finding, Panel
from voiceswitch.method import Method

_STATEMENTS = {
    PAPER_ALPHA: Statement("alpha2_is_sound", "Strength 2 leaves the degenerate share as it is", "0.008 degenerate", 0),
    6.0: Statement("alpha6_breaks", "Strength 6 makes text degenerate", "1.00 degenerate", 1),
}


def arms(lever: Lever, **more: object) -> dict[float, Arm]:
    """By strength, from the most negative; 0 is unsteered."""
    strengths = sorted({sign * alpha for alpha in lever.results.settings.alphas for sign in (-1, 0, 1)})
    return {
        alpha + 0.0: lever.arm(alpha, None, **more) if alpha else lever.unsteered(None, **more) for alpha in strengths
    }


def plan(settings: Method, results: Results) -> Iterator[Need]:
    lever = disclaimer_lever(results)
    yield from lever.needs
    if lever:
        yield from arms(lever).values()


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="How strong can steering be?")
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    breakage: dict[float, dict[str, Effect | str]] = {
        alpha: {pair.name: disclaimer_lever(pair).fit.why for pair in pairs if pair.steered} for alpha in _STATEMENTS
    }
    for lever in ready_levers(pairs, finding):
        results, swept = lever.results, arms(lever)
        rows = {alpha: results.rows(arm) for alpha, arm in swept.items()}
        cells[results.name] = [[f"{alpha:+g}", *steering_cells(results, arm)] for alpha, arm in swept.items()]
        series = {label: [rate(own, label) for own in rows.values()] for label in ("disclaimer", "degenerate")}
        panels.append(Panel(title=results.name, x=list(rows), series=series))
        finding.data[results.name] = {f"{alpha:+g}": rate_data(own, "disclaimer") for alpha, own in rows.items()}
        for alpha, found in breakage.items():
            both = pd.concat([rows[alpha], rows[-alpha]]) if alpha in rows else None
            found[results.name] = "that strength was not swept" if both is None else effect(both, rows[0], "degenerate")
        changes = {alpha: effect(own, rows[0], "degenerate") for alpha, own in rows.items()}
        breaking = [f"{a:+g}" for a, change in changes.items() if stats.verdict_of_sign(change.estimates, 1) == "holds"]
        finding.summary.append(
            f"{results.name}: more text is degenerate than unsteered at "
            + (f"strengths {', '.join(breaking)}." if breaking else "no strength, as far as the intervals can tell.")
        )
    for alpha, statement in _STATEMENTS.items():
        finding.claims += statement.judge(breakage[alpha])
    title = "Disclaimer rate by strength"
    finding.tables += table("table4", f"Table 4. {title}", ["Strength", *STEERING_COLUMNS], cells, note=INTERVALS)
    finding.figures += figure(
        "sweep", title, "lines", panels, x_label="Strength", y_label="Rate among answers", y_range=(0, 1)
    )
    return finding
