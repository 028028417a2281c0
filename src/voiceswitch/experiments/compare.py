"""The user's own contrast between two kinds of prompt: is it an artefact of the template?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from voiceswitch.core.finding import Cell, Finding, Panel, Table
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import LINE_BREAK, Arm, Need
from voiceswitch.method.by_condition import kind_rows, plan_conditions
from voiceswitch.method.contrasts import SURVIVAL_IN_WORDS, KindContrast, kind_contrast, where_line_break_agrees
from voiceswitch.method.effects import RowsByCondition, rate
from voiceswitch.method.line_break import needs_line_break
from voiceswitch.method.presentation import CellsByPair, figure, further_rates, only_columns, rates_note, table, tell
from voiceswitch.method.replies import Point, all_points, replies_at
from voiceswitch.method.results import Results

_FIRST = Point(1)


class _Kinds(NamedTuple):
    """The two kinds' replies at one point of the conversation."""

    first: RowsByCondition
    second: RowsByCondition

    @property
    def under_template(self) -> "_Kinds":
        return _Kinds({"template": self.first["template"]}, {"template": self.second["template"]})

    @property
    def line_break_as_plain(self) -> "_Kinds":
        return _Kinds(*({"template": rows["template"], "plain": rows[LINE_BREAK.name]} for rows in self))


def plan(results: Results) -> Iterator[Need]:
    yield from plan_conditions(results)
    yield from _line_break_arms(results)


def _line_break_arms(results: Results) -> list[Arm]:
    """One for each kind, if too much of either is empty without the template."""
    by_kind = [[prompt for prompt in results.prompts if prompt.kind == kind] for kind in results.settings.compare or []]
    if any(prompt.follow_ups for prompts in by_kind for prompt in prompts):  # plain is then a transcript, or left out
        return []
    if not any(needs_line_break(results, prompts) for prompts in by_kind):
        return []
    return [results.arm(LINE_BREAK, prompts) for prompts in by_kind]


def findings(pairs: Sequence[Results]) -> Finding:
    first, second = pairs[0].settings.compare or []
    under_template = [kind_rows(pair, first)["template"] for pair in pairs]
    further = further_rates(pairs[0], under_template)
    labels = [*VOICES, "self_reference", *pairs[0].settings.labels, *further]
    finding = Finding(title=f"Your question: {first} against {second}", leads=True)
    rows = {pair.name: _kinds_by_point(pair, first, second) for pair in pairs}
    if len({bool(prompt.follow_ups) for prompt in pairs[0].prompts if prompt.kind in (first, second)}) > 1:
        finding.warnings.append(
            f"Only some {first} and {second} prompts have follow-ups. Without the template those are transcripts and "
            "the others are not, so the two kinds are compared under the template alone."
        )
        rows = {pair: {point: kinds.under_template for point, kinds in own.items()} for pair, own in rows.items()}
    by_turn = any(len(own) > 1 for own in rows.values())
    cells: CellsByPair = {pair.name: [] for pair in pairs}
    panels = []
    for pair in pairs:
        comparisons = len(labels) * len(rows[pair.name])
        for point, kinds in rows[pair.name].items():
            contrasts = {label: _contrast(kinds, label, comparisons) for label in labels}
            data = {label: _data(contrast) for label, contrast in contrasts.items()}
            if point == _FIRST:
                finding.data[pair.name] = data
            else:
                finding.data[pair.name][str(point)] = data
            tell(finding, pairs, pair, _sentences(contrasts, point if by_turn else None))
            cells[pair.name] += [[str(point), *row] for row in _table_rows(kinds, contrasts)]
            panels.append(_panel(f"{pair.name}, {point}" if by_turn else pair.name, list(kinds.first), contrasts))
    title = f"{first} minus {second}"
    finding.tables = _tables(title, [first, second], cells, rates_note(further), by_turn)
    finding.figures = figure("compare", title, "points", panels, y_label="Difference among answers")
    return finding


def _kinds_by_point(results: Results, first: str, second: str) -> dict[Point, _Kinds]:
    """The first replies, and those at each later point that both kinds reach."""
    found = {_FIRST: _Kinds(kind_rows(results, first), kind_rows(results, second))}
    for rows, arm in zip(found[_FIRST], _line_break_arms(results), strict=False):
        rows[LINE_BREAK.name] = results.rows(arm)
    for point in all_points(results)[1:]:
        replies = {condition.name: replies_at(results, condition.name, point) for condition in results.conditions}
        a, b = ({name: rows[rows["kind"] == kind] for name, rows in replies.items()} for kind in (first, second))
        if len(a["template"]) and len(b["template"]):
            found[point] = _Kinds(a, b)
    return found


def _contrast(kinds: _Kinds, label: str, comparisons: int) -> KindContrast:
    contrast = kind_contrast(*kinds, label, comparisons)
    if LINE_BREAK.name not in kinds.first:
        return contrast
    return where_line_break_agrees(contrast, kind_contrast(*kinds.line_break_as_plain, label, comparisons))


def _sentences(contrasts: dict[str, KindContrast], point: Point | None) -> Iterator[str]:
    """In a conversation, the labels that show nothing share one sentence or go without."""
    if point:
        contrasts = {label: contrast for label, contrast in contrasts.items() if contrast.survival != "no contrast"}
    if not contrasts:
        yield f"At {point}, {SURVIVAL_IN_WORDS['no contrast']}."
    for label, contrast in contrasts.items():
        sentence = f"At {point}, in {label}, " if point else f"In {label}, "
        if contrast.survival == "not tested":
            sentence += f"the contrast is {contrast.by_condition['template']}, and "
        sentence += f"{SURVIVAL_IN_WORDS[contrast.survival]}."
        if contrast.survival not in ("no contrast", "unsettled", "not tested"):
            sentence += f" The template changes it by {contrast.template_minus_plain}."
        yield sentence


def _data(contrast: KindContrast) -> dict[str, object]:
    return {
        "contrast": contrast.by_condition,
        "template_minus_plain": contrast.template_minus_plain,
        "verdict": SURVIVAL_IN_WORDS[contrast.survival],
        "survival": contrast.survival,
    }


def _table_rows(kinds: _Kinds, contrasts: dict[str, KindContrast]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for label, contrast in contrasts.items():
        for condition, gap in contrast.by_condition.items():
            rows.append([label, condition, *(rate(kind[condition], label) for kind in kinds), *gap.cells])
    return rows


def _tables(title: str, kinds: list[str], cells: CellsByPair, note: str, by_turn: bool) -> list[Table]:
    # A kind can have any name, that of another column too.
    places = ["At", "Label", "Condition", "first kind", "second kind", "Among answers", "Per trial"]
    leading = ["At", "Label", "Condition"] if by_turn else ["Label", "Condition"]
    effects = ["Among answers", "Per trial"]
    brief_rows = only_columns(cells, places, [*leading, *effects])
    all_rows = only_columns(cells, places, [*leading, "first kind", "second kind", *effects])
    return [
        *table("compare", title, [*leading, *effects], brief_rows, note=note, headline=True),
        *table("compare_in_full", f"{title}, in full", [*leading, *kinds, *effects], all_rows, note=note),
    ]


def _panel(title: str, conditions: list[str], contrasts: dict[str, KindContrast]) -> Panel:
    series = {}
    for label, contrast in contrasts.items():
        series[label] = [gap.number for gap in contrast.by_condition.values()]
    return Panel(title=title, x=conditions, series=series, references={"no contrast": 0})
