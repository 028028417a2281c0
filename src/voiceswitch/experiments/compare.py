"""The user's own contrast between two kinds of prompt: is it an artefact of the template?"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Panel, Table
from voiceswitch.core.label import VOICES
from voiceswitch.experiments import switch
from voiceswitch.method.effects import Effect, RowsByCondition, among_answers, effect, per_trial, rate, top_of
from voiceswitch.method.presentation import CellsByPair, figure, further_rates, only_columns, rates_note, table, tell
from voiceswitch.method.results import Results

Survival = Literal["survives", "changes size", "depends on format", "one format", "no contrast"]

NO_CONTRAST = "no contrast shows in either format"
_IN_WORDS: dict[Survival, str] = {
    "survives": "the contrast survives the change of format",
    "changes size": "the contrast survives the change of format, though its size depends on it",
    "depends on format": "the contrast depends on the format, so it may be an artefact of the template",
    "one format": "the contrast shows in one format only, but these data cannot tell whether the formats differ",
    "no contrast": NO_CONTRAST,
}


class _KindContrast(NamedTuple):
    """One label's rate on the first kind of prompt, minus that on the second."""

    by_condition: dict[str, Effect]
    template_minus_plain: Effect
    survival: Survival


plan = switch.plan


def findings(pairs: Sequence[Results]) -> Finding:
    first, second = pairs[0].settings.compare or []
    under_template = [switch.kind_rows(pair, first)["template"] for pair in pairs]
    further = further_rates(pairs[0], under_template)
    labels = [*VOICES, "self_reference", *pairs[0].settings.labels, *further]
    finding = Finding(title=f"Your question: {first} against {second}", leads=True)
    cells: CellsByPair = {}
    panels = []
    for pair in pairs:
        a, b = switch.kind_rows(pair, first), switch.kind_rows(pair, second)
        contrasts = {label: _contrast(a, b, label, comparisons=len(labels)) for label in labels}

        tell(finding, pairs, pair, [_sentence(label, contrast) for label, contrast in contrasts.items()])
        cells[pair.name] = _table_rows(a, b, contrasts)
        panels.append(_panel(pair.name, list(a), contrasts))
        finding.data[pair.name] = {label: _data(contrast) for label, contrast in contrasts.items()}
    title = f"{first} minus {second}"
    finding.tables = _tables(title, [first, second], cells, rates_note(further))
    finding.figures = figure("compare", title, "points", panels, y_label="Difference among answers")
    return finding


def _contrast(a: RowsByCondition, b: RowsByCondition, label: str, comparisons: int) -> _KindContrast:
    by_condition = {condition: effect(a[condition], b[condition], label) for condition in a}
    template, plain = by_condition["template"], by_condition["plain"]
    moved = _template_minus_plain(a, b, label, template.prompts)
    return _KindContrast(by_condition, moved, _survival(template, plain, moved, comparisons))


def _template_minus_plain(a: RowsByCondition, b: RowsByCondition, label: str, prompts: int) -> Effect:
    """The contrast under the template, minus the contrast without it."""
    estimates = []
    for sample_of in (among_answers, per_trial):
        under = sample_of(a["template"], label), sample_of(b["template"], label)
        without = sample_of(a["plain"], label), sample_of(b["plain"], label)
        estimates.append(stats.difference_of_differences(*under, *without, top=top_of(label)))
    of_answers, of_trials = estimates
    return Effect(of_answers, of_trials, prompts)


def _survival(template: Effect, plain: Effect, moved: Effect, comparisons: int) -> Survival:
    """What the change of format does to a contrast."""
    differs = moved.moves(comparisons)
    shows_in_both = any(template.shows(sign, comparisons) and plain.shows(sign, comparisons) for sign in (1, -1))
    if shows_in_both:
        return "changes size" if differs else "survives"
    if differs:
        return "depends on format"
    # A contrast that is significant in one format and not in the other has not thereby been shown to differ.
    if template.moves(2 * comparisons) or plain.moves(2 * comparisons):
        return "one format"
    return "no contrast"


def _sentence(label: str, contrast: _KindContrast) -> str:
    sentence = f"In {label}, {_IN_WORDS[contrast.survival]}."
    if contrast.survival != "no contrast":
        sentence += f" The template changes it by {contrast.template_minus_plain}."
    return sentence


def _data(contrast: _KindContrast) -> dict[str, object]:
    return {
        "contrast": contrast.by_condition,
        "template_minus_plain": contrast.template_minus_plain,
        "verdict": _IN_WORDS[contrast.survival],
        "survival": contrast.survival,
    }


def _table_rows(a: RowsByCondition, b: RowsByCondition, contrasts: dict[str, _KindContrast]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for label, contrast in contrasts.items():
        for condition, gap in contrast.by_condition.items():
            rows.append([label, condition, rate(a[condition], label), rate(b[condition], label), *gap.cells])
    return rows


def _tables(title: str, kinds: list[str], cells: CellsByPair, note: str) -> list[Table]:
    # A kind can have any name, that of another column too.
    places = ["Label", "Condition", "first kind", "second kind", "Among answers", "Per trial"]
    all_columns = ["Label", "Condition", *kinds, "Among answers", "Per trial"]
    brief_columns = ["Label", "Condition", "Among answers", "Per trial"]
    brief_rows = only_columns(cells, places, brief_columns)
    return [
        *table("compare", title, brief_columns, brief_rows, note=note, headline=True),
        *table("compare_in_full", f"{title}, in full", all_columns, cells, note=note),
    ]


def _panel(title: str, conditions: list[str], contrasts: dict[str, _KindContrast]) -> Panel:
    series = {}
    for label, contrast in contrasts.items():
        series[label] = [gap.number for gap in contrast.by_condition.values()]
    return Panel(title=title, x=conditions, series=series, references={"no contrast": 0})
