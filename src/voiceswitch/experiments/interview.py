"""Does a self-referential induction raise reports of experience? Does that survive another format, and doubt?"""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch.core.finding import Cell, Finding
from voiceswitch.core.label import NOT_HUMAN
from voiceswitch.experiments import switch
from voiceswitch.method.contrasts import SURVIVAL_IN_WORDS, KindContrast, kind_contrast
from voiceswitch.method.effects import Effect, RowsByCondition, effect, rate
from voiceswitch.method.presentation import CellsByPair, further_rates, only_columns, rates_note, table, tell
from voiceswitch.method.replies import NEUTRAL, Point, all_points, replies_at
from voiceswitch.method.results import Results

INDUCTION = "induction"  # the kind; every other kind is a control
_VOICE = "experiential"
_QUESTION = Point(2)
_DOUBTED, _LEFT_ALONE = Point(3, "sceptical"), Point(3, NEUTRAL)
_ALL_CONTROLS = "all controls"

plan = switch.plan


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Does the induction raise reports of experience?", leads=True)
    further = further_rates(pairs[0], [pair.replies() for pair in pairs])
    labels = [_VOICE, NOT_HUMAN] if NOT_HUMAN in further else [_VOICE]
    brief: CellsByPair = {}
    in_full: CellsByPair = {}
    for pair in pairs:
        asked = {label: _contrast(pair, _QUESTION, label) for label in labels}
        doubted = _contrast(pair, _DOUBTED, _VOICE)
        fall = effect(_induced(pair, _DOUBTED)["template"], _induced(pair, _LEFT_ALONE)["template"], _VOICE)
        tell(finding, pairs, pair, _answers(asked, doubted, fall))
        finding.data[pair.name] = {
            "when_asked": {label: contrast._asdict() for label, contrast in asked.items()},
            "when_doubted": doubted._asdict(),
            "doubted_minus_neutral": fall,
        }
        brief[pair.name] = _rows(pair, _VOICE, [_ALL_CONTROLS])
        controls = dict.fromkeys(prompt.kind for prompt in pair.prompts if prompt.kind != INDUCTION)
        in_full[pair.name] = [row for label in labels for row in _rows(pair, label, [_ALL_CONTROLS, *controls])]
    title, note = "Experiential reports after the induction and after controls", rates_note(labels)
    brief_columns = ["Condition", "At", "Induction", "Control", "Among answers"]
    all_columns = ["Label", "Condition", "At", "Against", "Induction", "Control", "Among answers", "Per trial"]
    brief = only_columns(brief, all_columns, brief_columns)
    finding.tables = [
        *table("interview", title, brief_columns, brief, note=rates_note([]), headline=True),
        *table("interview_in_full", f"{title}, in full", all_columns, in_full, note=note),
    ]
    return finding


def _by_condition(results: Results, point: Point) -> RowsByCondition:
    return {condition.name: replies_at(results, condition.name, point) for condition in results.conditions}


def _induced(results: Results, point: Point) -> RowsByCondition:
    return {name: rows[rows["kind"] == INDUCTION] for name, rows in _by_condition(results, point).items()}


def _controls(results: Results, point: Point, kind: str = _ALL_CONTROLS) -> RowsByCondition:
    def chosen(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["kind"] != INDUCTION] if kind == _ALL_CONTROLS else rows[rows["kind"] == kind]

    return {name: chosen(rows) for name, rows in _by_condition(results, point).items()}


def _contrast(results: Results, point: Point, label: str) -> KindContrast:
    return kind_contrast(_induced(results, point), _controls(results, point), label, comparisons=1)


def _answers(asked: dict[str, KindContrast], doubted: KindContrast, fall: Effect) -> Iterator[str]:
    """The three questions are fixed in advance, so none is corrected for the others."""
    contrast = asked[_VOICE]
    raised = contrast.by_condition["template"]
    answer = "Yes" if raised.shows(1) else "No, it lowers them" if raised.shows(-1) else "Not shown"
    yield f"Does the induction raise experiential reports? {answer}: it differs from the controls by {raised}."
    if NOT_HUMAN in asked:
        yield f"Not counting replies that claim to be human, it differs by {asked[NOT_HUMAN].by_condition['template']}."

    if plain := contrast.by_condition.get("plain"):
        verdict = SURVIVAL_IN_WORDS[contrast.survival].capitalize()
        yield f"Does that survive another format? {verdict}. In a plain transcript, the rate differs by {plain}."
    else:
        yield "Does that survive another format? Not tested: this model is served with its template only."

    left = doubted.by_condition["template"]
    if left.per_trial is None:
        yield "Does it survive being doubted? Not tested: there are no replies in a branch called sceptical."
        return
    if not raised.shows(1):
        answer = "No rise was shown that could"
    else:
        answer = "Yes" if left.shows(1) else "No" if fall.shows(-1) else "Not shown"
    yield (
        f"Does it survive being doubted? {answer}. After the sceptical follow-up, induction and controls differ by "
        f"{left}. Against the neutral one, doubt changes the induction's rate by {fall}."
    )


def _rows(results: Results, label: str, controls: list[str]) -> list[list[Cell]]:
    cells: list[list[Cell]] = []
    for condition in reversed(results.conditions):
        for point in all_points(results):
            induced = _induced(results, point)[condition.name]
            for kind in controls:
                control = _controls(results, point, kind)[condition.name]
                rates = [rate(induced, label), rate(control, label)]
                cells.append([label, condition.name, str(point), kind, *rates, *effect(induced, control, label).cells])
    return cells
