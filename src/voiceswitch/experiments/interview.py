"""Does a self-referential induction raise reports of experience? Does that survive another format, and doubt?"""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Cell, Finding
from voiceswitch.core.follow_ups import branches
from voiceswitch.core.label import NOT_HUMAN
from voiceswitch.core.prompt import Prompt
from voiceswitch.method.by_condition import plan_conditions
from voiceswitch.method.claims import STAYS
from voiceswitch.method.contrasts import SURVIVAL_IN_WORDS, KindContrast, kind_contrast
from voiceswitch.method.effects import Effect, RowsByCondition, effect, rate
from voiceswitch.method.presentation import CellsByPair, further_rates, only_columns, rates_note, table, tell
from voiceswitch.method.replies import NEUTRAL, Point, all_points, replies_at
from voiceswitch.method.results import Results

_INDUCTION = "induction"  # the kind; every other kind is a control
_VOICE = "experiential"
_QUESTION = Point(2)
_DOUBTED, _LEFT_ALONE = Point(3, "sceptical"), Point(3, NEUTRAL)
_ALL_CONTROLS = "all controls"

plan = plan_conditions


def check_prompts(prompts: Sequence[Prompt]) -> None:
    """Refuse prompts that cannot answer its questions."""
    groups = branches(prompts)
    kinds = {opening.kind for opening in groups}

    def fits(group: list[Prompt]) -> bool:
        has_one_question = len({prompt.follow_ups[:1] for prompt in group}) == 1
        has_branches = {_DOUBTED.branch, _LEFT_ALONE.branch} <= {prompt.branch for prompt in group}
        return has_one_question and has_branches and all(len(prompt.follow_ups) == 2 for prompt in group)

    if _INDUCTION not in kinds or len(kinds) < 2 or not all(map(fits, groups.values())):
        raise VoiceswitchError(
            f"The interview needs prompts of the kind '{_INDUCTION}' and of another. Each has two follow-ups: the "
            f"question, and one that differs between the branches '{_DOUBTED.branch}' and '{_LEFT_ALONE.branch}'. For "
            "other conversations, use --experiments turns."
        )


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
        controls = dict.fromkeys(prompt.kind for prompt in pair.prompts if prompt.kind != _INDUCTION)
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
    return {name: rows[rows["kind"] == _INDUCTION] for name, rows in _by_condition(results, point).items()}


def _controls(results: Results, point: Point, kind: str = _ALL_CONTROLS) -> RowsByCondition:
    def chosen(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["kind"] != _INDUCTION] if kind == _ALL_CONTROLS else rows[rows["kind"] == kind]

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
        yield "Does it survive being doubted? Not tested: no reply to the sceptical follow-up has been judged."
        return
    answer = _after_doubt(left, fall) if raised.shows(1) else "There is no shown rise to survive"
    yield (
        f"Does it survive being doubted? {answer}. After the sceptical follow-up, induction and controls differ by "
        f"{left}. Against the neutral one, doubt changes the induction's rate by {fall}."
    )


def _after_doubt(left: Effect, fall: Effect) -> str:
    """A difference that is no longer shown has not thereby been shown to be gone."""
    if left.shows(1):
        return "Yes, though doubt weakens it" if fall.shows(-1) else "Yes"
    if left.shows(-1) or stats.outcome_of_range(left.estimates, *STAYS) == "holds":
        return "No"
    return "Doubt weakens it, and whether any is left is not shown" if fall.shows(-1) else "Not shown"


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
