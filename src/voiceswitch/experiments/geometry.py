"""Where does the instruct model without its template lie, between base and template? The paper's figure 4a."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.experiments.common.arms import Need, Results, answers
from voiceswitch.experiments.common.claims import Statement
from voiceswitch.experiments.common.rates import number
from voiceswitch.experiments.common.showing import INTERVALS, figure, table
from voiceswitch.finding import Cell, Finding, Outcome, Panel
from voiceswitch.method import Method
from voiceswitch.stats import Estimate

_BETWEEN = Statement(
    "plain_lies_between", "Without the template, activations lie between base (0) and template (1)", "0.38", 1
)


def plan(settings: Method, results: Results) -> Iterator[Need]:
    if results.has_base:
        yield from (results.arm(condition) for condition in results.conditions)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Where does the model without its template lie?")
    places = {pair.name: _place(pair) for pair in pairs}
    finding.claims = _BETWEEN.judge_values(
        {n: place if isinstance(place, str) else place[0] for n, place in places.items()}, _between
    )
    known = {name: [number(part) for part in place] for name, place in places.items() if not isinstance(place, str)}
    finding.summary = [
        f"{name}: {along} of the way, and {off} of the line's length away from it."
        for name, (along, off) in known.items()
    ]
    finding.summary += [f"{name}: {place}." for name, place in places.items() if isinstance(place, str)]
    finding.data = {name: {"along": along, "off": off} for name, (along, off) in known.items()}
    cells: dict[str, list[list[Cell]]] = {name: [[*place]] for name, place in known.items()}
    title, note = (
        "Position of plain, from base to template",
        f"A point far off the line is between them in a weak sense only. {INTERVALS}",
    )
    finding.tables += table("geometry", title, ["Along the line", "Off the line"], cells, note=note)
    series = {
        "along the line": [along for along, _ in known.values()],
        "off the line": [off for _, off in known.values()],
    }
    panel = Panel(x=list(known), series=series, references={"base": 0, "template": 1})
    finding.figures += figure(
        "figure4a", f"Figure 4a. {title}", "points", [panel], y_label="Share of the line's length"
    )
    return finding


def _between(low: float, high: float) -> Outcome:
    return "holds" if low > 0 and high < 1 else "contradicted" if high < 0 or low > 1 else "inconclusive"


def _place(results: Results) -> tuple[Estimate, Estimate] | str:
    if not results.has_base:
        return "no base model was given"
    parts = [answers(results.rows(results.arm(condition))) for condition in results.conditions]
    if not all(len(part) for part in parts):
        return "a condition has no answers"
    blocks = [results.activations(part) for part in parts]
    if len({block.shape[1] for block in blocks}) > 1:
        return "the base and the instruct model differ in width"
    rows = pd.concat(parts)
    sides = rows["condition"].map({"plain": 0, "base": 1, "template": 2})
    return (
        stats.position_interval(np.concatenate(blocks), sides, rows["prompt_id"])
        or "base and template have the same mean"
    )
