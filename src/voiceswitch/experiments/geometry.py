"""Where does the instruct model without its template lie, between base and template? The paper's figure 4a."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Claim, Figure, Finding, Panel, Table
from voiceswitch.core.formats import Condition
from voiceswitch.method.arms import BASE, LINE_BREAK, NO_TEMPLATE, Need, answers
from voiceswitch.method.claims import Quantity, Statement
from voiceswitch.method.effects import number
from voiceswitch.method.line_break import needs_line_break, where_both_agree
from voiceswitch.method.presentation import INTERVALS, CellsByPair, figure, table, tell
from voiceswitch.method.results import Results, remembered
from voiceswitch.stats import Estimate

_BETWEEN = Statement(
    "plain_lies_between", "Without the template, activations lie between base (0) and template (1)", "0.38", (0, 1)
)
_TITLE = "Position of plain, from base to template"


class _Position(NamedTuple):
    """Where plain lies, as shares of the distance from base to template."""

    along: Estimate
    off: Estimate


def plan(results: Results) -> Iterator[Need]:
    if results.has_base:
        for condition in results.conditions:
            yield results.arm(condition, needs_activations=True)
        if needs_line_break(results):
            yield results.arm(LINE_BREAK, needs_activations=True)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Where does the model without its template lie?")
    positions = {}
    for pair in pairs:
        position = _position(pair, NO_TEMPLATE)
        if isinstance(position, str):
            tell(finding, pairs, pair, [f"There is no line from base to template: {position}."])
            continue
        positions[pair.name] = position
        along, off = number(position.along), number(position.off)
        sentence = f"Plain lies {along} of the way from base to template, and {off} of that distance off the line."
        tell(finding, pairs, pair, [sentence])
        finding.data[pair.name] = {"along": along, "off": off}
    finding.claims = _claims(pairs)
    finding.tables = _table(positions)
    finding.figures = _figure(positions)
    return finding


def _claims(pairs: Sequence[Results]) -> list[Claim]:
    quantities = {pair.name: _quantity(pair, NO_TEMPLATE) for pair in pairs}
    claims = _BETWEEN.judge_quantities(quantities)
    checked = {pair.name: _quantity(pair, LINE_BREAK) for pair in pairs if pair.has_base and needs_line_break(pair)}
    where_both_agree(claims, _BETWEEN.judge_quantities(quantities | checked), set(checked))
    return claims


def _quantity(results: Results, plain: Condition) -> Quantity | str:
    position = _position(results, plain)
    return position if isinstance(position, str) else Quantity(position.along, len(results.focus))


@remembered
def _position(results: Results, plain: Condition) -> _Position | str:
    """Where the mean activation of a condition without the template lies, or why that is unknown."""
    if not results.has_base:
        return "no base model was given"
    by_condition = [answers(results.rows(results.arm(condition))) for condition in (BASE, plain, results.template)]
    if any(rows.empty for rows in by_condition):
        return "a condition has no answers"
    activations = [results.activations(rows) for rows in by_condition]
    widths = {block.shape[1] for block in activations}
    if len(widths) > 1:
        return "the base and the instruct model differ in width"
    rows = pd.concat(by_condition)
    sides = rows["condition"].map({plain.name: 0, "base": 1, "template": 2})  # the point, the line's start and its end
    found = stats.position_interval(np.concatenate(activations), sides, rows["prompt_id"], asked=len(results.focus))
    if found is None:
        return "base and template have the same mean"
    return _Position(*found)


def _table(positions: dict[str, _Position]) -> list[Table]:
    cells: CellsByPair = {pair: [[number(own.along), number(own.off)]] for pair, own in positions.items()}
    note = f"A point far off the line is between them in a weak sense only. {INTERVALS}"
    return table("geometry", _TITLE, ["Along the line", "Off the line"], cells, note=note)


def _figure(positions: dict[str, _Position]) -> list[Figure]:
    series = {
        "along the line": [number(own.along) for own in positions.values()],
        "off the line": [number(own.off) for own in positions.values()],
    }
    panel = Panel(x=list(positions), series=series, references={"base": 0, "template": 1})
    return figure(
        "figure4a", f"{_TITLE} (the paper's figure 4a)", "points", [panel], y_label="Share of the line's length"
    )
