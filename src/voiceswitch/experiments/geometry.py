"""Where does the instruct model without its template lie, between base and template? The paper's figure 4a."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Panel
from voiceswitch.method.arms import Need, answers
from voiceswitch.method.claims import Statement, Value
from voiceswitch.method.effects import number
from voiceswitch.method.presentation import INTERVALS, figure, table, tell
from voiceswitch.method.results import Results
from voiceswitch.stats import Estimate

_BETWEEN = Statement(
    "plain_lies_between", "Without the template, activations lie between base (0) and template (1)", "0.38", (0, 1)
)


def plan(results: Results) -> Iterator[Need]:
    if results.has_base:
        yield from (results.arm(condition, needs_activations=True) for condition in results.conditions)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Where does the model without its template lie?")
    values: dict[str, Value | str] = {}
    for pair in pairs:
        place = _place(pair)
        if isinstance(place, str):
            values[pair.name], sentence = place, f"There is no line from base to template: {place}."
        else:
            values[pair.name], (along, off) = Value(place[0], len(pair.focus)), map(number, place)
            finding.data[pair.name] = {"along": along, "off": off}
            sentence = f"Plain lies {along} of the way from base to template, and {off} of that distance off the line."
        tell(finding, pairs, pair, [sentence])
    finding.claims = _BETWEEN.judge_values(values)
    cells: dict[str, list[list[Cell]]] = {name: [[*place.values()]] for name, place in finding.data.items()}
    title = "Position of plain, from base to template"
    note = f"A point far off the line is between them in a weak sense only. {INTERVALS}"
    finding.tables += table("geometry", title, ["Along the line", "Off the line"], cells, note=note)
    series = {f"{way} the line": [place[way] for place in finding.data.values()] for way in ("along", "off")}
    panel = Panel(x=list(finding.data), series=series, references={"base": 0, "template": 1})
    finding.figures += figure(
        "figure4a", f"Figure 4a. {title}", "points", [panel], y_label="Share of the line's length"
    )
    return finding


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
