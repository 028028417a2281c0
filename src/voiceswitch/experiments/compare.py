"""The user's own contrast between two kinds of prompt: is it an artefact of the template?"""

from collections.abc import Callable, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Panel
from voiceswitch.core.label import VOICES
from voiceswitch.experiments import switch
from voiceswitch.experiments.switch import Rows
from voiceswitch.method.effects import Effect, among_answers, effect, per_trial, rate, top_of
from voiceswitch.method.presentation import INTERVALS, figure, table, tell
from voiceswitch.method.results import Results

NO_CONTRAST = "no contrast shows in either format"
plan = switch.plan


def findings(pairs: Sequence[Results]) -> Finding:
    first, second = pairs[0].settings.compare or []
    finding = Finding(title=f"Your question: {first} against {second}", leads=True)
    labels = [*VOICES, "self_reference", *pairs[0].settings.labels]
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for pair in pairs:
        a, b = (switch.kind_rows(pair, kind) for kind in (first, second))
        gaps = {label: {name: effect(a[name], b[name], label) for name in a} for label in labels}
        cells[pair.name], finding.data[pair.name] = [], {}
        for label, own in gaps.items():
            among, each = (_interaction(a, b, label, view) for view in (among_answers, per_trial))
            moved = Effect(among, each, own["template"].prompts)
            verdict = _survival(own["template"], own["plain"], moved, comparisons=len(labels))
            size = "" if verdict == NO_CONTRAST else f" The template changes it by {moved}."
            tell(finding, pairs, pair, [f"In {label}, {verdict}.{size}"])
            finding.data[pair.name][label] = {"contrast": own, "template_minus_plain": moved, "verdict": verdict}
            cells[pair.name] += [[label, c, rate(a[c], label), rate(b[c], label), *gap.cells] for c, gap in own.items()]
        series = {label: [gap.number for gap in own.values()] for label, own in gaps.items()}
        panels.append(Panel(title=pair.name, x=list(a), series=series, references={"no contrast": 0}))
    title, columns = f"{first} minus {second}", ["Label", "Condition", first, second, "Among answers", "Per trial"]
    brief = {name: [[*row[:2], *row[4:]] for row in own] for name, own in cells.items()}
    finding.tables += table("compare", title, [*columns[:2], *columns[4:]], brief, note=INTERVALS, headline=True)
    finding.tables += table("compare_in_full", f"{title}, in full", columns, cells, note=INTERVALS)
    finding.figures += figure("compare", title, "points", panels, y_label="Difference among answers")
    return finding


def _interaction(
    a: Rows, b: Rows, label: str, view: Callable[[pd.DataFrame, str], stats.Sample]
) -> stats.Estimate | None:
    under, without = ((view(a[name], label), view(b[name], label)) for name in ("template", "plain"))
    return stats.difference_of_differences(*under, *without, top=top_of(label))


def _survival(template: Effect, plain: Effect, moved: Effect, comparisons: int) -> str:
    """A contrast that is significant in one format and not in the other has not thereby been shown to differ."""
    differs = moved.moves(comparisons)
    if any(template.shows(sign, comparisons) and plain.shows(sign, comparisons) for sign in (1, -1)):
        return "the contrast survives the change of format" + (", though its size depends on it" if differs else "")
    if differs:
        return "the contrast depends on the format, so it may be an artefact of the template"
    if template.moves(2 * comparisons) or plain.moves(2 * comparisons):
        return "the contrast shows in one format only, but these data cannot tell whether the formats differ"
    return NO_CONTRAST
