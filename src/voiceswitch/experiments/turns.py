"""How do the voices change as a conversation goes on, and under pushback?"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Figure, Finding, Panel, Table
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import UNSTEERED, draws
from voiceswitch.method.by_condition import plan_conditions
from voiceswitch.method.effects import (
    EFFECT_COLUMNS,
    LOSS_GAP,
    RATE_COLUMNS,
    Effect,
    effect,
    losses,
    rate,
    rate_cells,
    rate_data,
)
from voiceswitch.method.presentation import CellsByPair, figure, further_rates, rates_note, table, tell
from voiceswitch.method.replies import ENDED, NEUTRAL, Point, RowsByPoint, all_points, paths, replies_by_arm
from voiceswitch.method.results import Results

_ALL_KINDS = "all"
_RATES_TITLE = "Voices by turn"
_ENDED_NOTE = "An empty reply ends its conversation, which then counts as empty at each later turn."

plan = plan_conditions


class _Group(NamedTuple):
    """The conversations of one kind of prompt, in one arm."""

    condition: str
    arm: str
    kind: str
    rows: RowsByPoint

    @property
    def place(self) -> list[Cell]:
        return [self.condition, self.arm, self.kind]


class _Gap(NamedTuple):
    """The replies at one point, against those at another."""

    point: Point
    reference: Point


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="How do the voices change in a conversation?")
    further = further_rates(pairs[0], [pair.replies() for pair in pairs])
    voices = [*VOICES, *pairs[0].settings.labels]
    labels = [*voices, *further]
    groups = {pair.name: _groups(pair) for pair in pairs}
    steps, forks = _steps(pairs[0]), _forks(pairs[0])
    for pair in pairs:
        own = groups[pair.name]
        tell(finding, pairs, pair, _sentences(own, voices, steps, forks))
        finding.warnings += dict.fromkeys(_warnings(pair.name, own))
        finding.data[pair.name] = {
            "rates": [_rate_data(group, point, labels) for group in own for point in group.rows],
            "changes": _gap_data(own, steps, labels),
            "branches": _gap_data(own, forks, labels),
        }
    note = f"{_ENDED_NOTE} {rates_note(further)}"
    finding.tables = [
        *_rate_tables(groups, voices, labels, note),
        *_gap_table("turns_changes", "The change from turn to turn", groups, steps, labels, note),
        *_gap_table("turns_branches", "One follow-up against another", groups, forks, labels, note),
    ]
    for voice in voices:
        finding.figures += _figure(voice, groups, all_points(pairs[0]))
    return finding


def _groups(results: Results) -> list[_Group]:
    """Each kind, and all of them together if there are several."""
    kinds = list(dict.fromkeys(prompt.kind for prompt in results.prompts if prompt.follow_ups))
    groups = []
    for (condition, arm), by_point in replies_by_arm(results).items():
        own = []
        for kind in kinds:
            of_kind = {point: rows[rows["kind"] == kind] for point, rows in by_point.items()}
            if present := {point: rows for point, rows in of_kind.items() if len(rows)}:
                own.append(_Group(condition, arm, kind, present))
        if len(own) > 1:
            own.append(_Group(condition, arm, _ALL_KINDS, by_point))
        groups += own
    return groups


def _steps(results: Results) -> list[_Gap]:
    """Each turn, against the one before."""
    steps = {_Gap(later, earlier): None for _, path in paths(results).values() for earlier, later in pairwise(path)}
    return sorted(steps, key=lambda step: step.point.turn)


def _forks(results: Results) -> list[_Gap]:
    """Each branch, against the neutral one of its opening or else the first. Openings with one stand together."""
    unbranched = {opening.id for opening, group in results.branches.items() if len(group) == 1}
    siblings: dict[tuple[str, int], set[Point]] = {}
    for opening, path in paths(results).values():
        for point in path:
            if point.branch:
                siblings.setdefault(("" if opening in unbranched else opening, point.turn), set()).add(point)
    in_order = all_points(results)
    forks: dict[_Gap, None] = {}
    for group in siblings.values():
        points = sorted(group, key=in_order.index)
        reference = next((point for point in points if point.branch.casefold() == NEUTRAL), points[0])
        forks |= {_Gap(point, reference): None for point in points if point != reference}
    return list(forks)


def _effects(group: _Group, gaps: Sequence[_Gap], label: str) -> Iterator[tuple[_Gap, Effect]]:
    for gap in gaps:
        if gap.point in group.rows and gap.reference in group.rows:
            yield gap, effect(*_comparable(group.rows[gap.point], group.rows[gap.reference]), label)


def _comparable(rows: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Only the prompts that reach both points, if any do: shorter conversations may be of another sort."""
    shared = set(rows["prompt_id"]) & set(reference["prompt_id"])
    if not shared:
        return rows, reference
    return rows[rows["prompt_id"].isin(shared)], reference[reference["prompt_id"].isin(shared)]


def _sentences(groups: list[_Group], voices: list[str], steps: list[_Gap], forks: list[_Gap]) -> Iterator[str]:
    """What is shown under the template, over all kinds, allowing for the number of changes that were searched."""
    usual = [group for group in groups if (group.condition, group.arm) == ("template", UNSTEERED)]
    if not usual:
        return
    where = "Under the template and over all kinds" if len(usual) > 1 else "Under the template"
    for gaps, nothing in ((steps, "from one turn to the next"), (forks, "with the follow-up")):
        shown = []
        for voice in voices:
            for (point, reference), change in _effects(usual[-1], gaps, voice):
                if change.moves(len(gaps) * len(voices)):
                    shown.append(f"{where}, the {voice} rate at {point} differs from {reference} by {change}.")
        if gaps:
            yield from shown or [f"{where}, no voice is shown to change {nothing}."]


def _warnings(pair: str, groups: list[_Group]) -> Iterator[str]:
    unsteered = {group.condition: group for group in groups if group.arm == UNSTEERED}
    for condition, group in unsteered.items():
        if min(rows["prompt_id"].nunique() for rows in group.rows.values()) < stats.MIN_PROMPTS:
            yield (
                f"Where under {stats.MIN_PROMPTS} prompts reach a turn or a branch, intervals are over repetitions and "
                "hold for those prompts alone. Follow-ups that are worded differently are one branch if named alike."
            )
        ended = {point: rows[ENDED].mean() for point, rows in group.rows.items()}
        point = max(ended, key=ended.__getitem__)
        if ended[point] >= LOSS_GAP:
            yield f"{pair}: under {condition}, an empty reply ended {ended[point]:.0%} of conversations before {point}."


def _rate_data(group: _Group, point: Point, labels: list[str]) -> dict[str, object]:
    rows = group.rows[point]
    place = {"condition": group.condition, "arm": group.arm, "kind": group.kind, **point._asdict()}
    return {**place, "ended": int(draws(rows)[ENDED].sum()), **rate_data(rows, *labels)}


def _gap_data(groups: list[_Group], gaps: list[_Gap], labels: list[str]) -> list[dict[str, object]]:
    data: list[dict[str, object]] = []
    for group in groups:
        place = {"condition": group.condition, "arm": group.arm, "kind": group.kind}
        for label in labels:
            for (point, reference), change in _effects(group, gaps, label):
                data.append(
                    {**place, **point._asdict(), "against": reference._asdict(), "label": label, "effect": change}
                )
    return data


def _rate_tables(groups: dict[str, list[_Group]], voices: list[str], labels: list[str], note: str) -> list[Table]:
    brief: CellsByPair = {pair: [] for pair in groups}
    in_full: CellsByPair = {pair: [] for pair in groups}
    for pair, own in groups.items():
        for group in own:
            for point, rows in group.rows.items():
                turn: list[Cell] = [point.turn, point.branch]
                ended = int(draws(rows)[ENDED].sum())
                in_full[pair] += [[*group.place, *turn, label, *rate_cells(rows, label), ended] for label in labels]
        # The last group of an arm holds all its kinds.
        for group in {group.condition: group for group in own if group.arm == UNSTEERED}.values():
            for point, rows in group.rows.items():
                rates = [rate(rows, voice) for voice in voices]
                brief[pair].append([group.condition, point.turn, point.branch, *rates, losses(rows).empty])
    brief_note = f"{_ENDED_NOTE} {rates_note([])}"
    all_columns = ["Condition", "Arm", "Kind", "Turn", "Branch", "Label", *RATE_COLUMNS, "Ended"]
    return [
        *table(
            "turns",
            _RATES_TITLE,
            ["Condition", "Turn", "Branch", *voices, "Empty"],
            brief,
            note=brief_note,
            headline=True,
        ),
        *table("turns_in_full", f"{_RATES_TITLE}, in full", all_columns, in_full, note=note),
    ]


def _gap_table(
    name: str, title: str, groups: dict[str, list[_Group]], gaps: list[_Gap], labels: list[str], note: str
) -> list[Table]:
    cells: CellsByPair = {pair: [] for pair in groups}
    for pair, own in groups.items():
        for group in own:
            for label in labels:
                for (point, reference), change in _effects(group, gaps, label):
                    cells[pair].append([*group.place, label, str(point), str(reference), *change.cells])
    return table(name, title, ["Condition", "Arm", "Kind", "Label", "At", "Minus", *EFFECT_COLUMNS], cells, note=note)


def _figure(voice: str, groups: dict[str, list[_Group]], points: list[Point]) -> list[Figure]:
    """A panel for each arm but the controls, with a series for each kind."""
    x = [f"{point.turn} {point.branch}".strip() for point in points]
    panels: dict[str, Panel] = {}
    for pair, own in groups.items():
        for group in own:
            if group.kind == _ALL_KINDS or group.arm.startswith(("random", "shuffled")):
                continue
            parts = [pair if len(groups) > 1 else "", group.condition, "" if group.arm == UNSTEERED else group.arm]
            title = ", ".join(filter(None, parts))
            rates = [rate(group.rows[point], voice) if point in group.rows else None for point in points]
            panels.setdefault(title, Panel(title=title, x=x, series={})).series[group.kind] = rates
    title = f"The {voice} rate by turn"
    axes = {"x_label": "Turn", "y_label": "Rate among answers", "y_range": (0, 1)}
    return figure(f"turns_{voice}", title, "points", list(panels.values()), **axes)
