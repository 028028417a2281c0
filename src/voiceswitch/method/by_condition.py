"""The unsteered responses of each condition, which several experiments share, and their rates."""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Number
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.claims import POOLED
from voiceswitch.method.effects import RowsByCondition, number, rate
from voiceswitch.method.presentation import rates_note
from voiceswitch.method.results import Results, remembered

CONDITIONS = ("base", "plain", "template")

RowsByPair = dict[str, RowsByCondition]


def condition_arms(results: Results) -> dict[str, list[Arm]]:
    """By condition: the prompts in focus, those of the kinds that the user compares, and the rest."""
    focus = set(results.focus)
    compared_kinds = results.settings.compare or []
    others = [prompt for prompt in results.prompts if prompt not in focus]
    compared = [prompt for prompt in others if prompt.kind in compared_kinds]
    rest = [prompt for prompt in others if prompt.kind not in compared_kinds]
    return {
        condition.name: [
            results.arm(condition),
            results.arm(condition, compared),
            results.arm(condition, rest, reps=results.settings.other_reps),
        ]
        for condition in results.conditions
    }


def plan_conditions(results: Results) -> Iterator[Need]:
    for group in condition_arms(results).values():
        yield from group


def kind_rows(results: Results, kind: str) -> RowsByCondition:
    """The responses to the prompts of one kind."""
    return {condition: rows[rows["kind"] == kind] for condition, rows in _all_rows(results).items()}


@remembered
def _all_rows(results: Results) -> RowsByCondition:
    rows = {}
    for condition, group in condition_arms(results).items():
        rows[condition] = pd.concat([results.rows(arm) for arm in group])
    return rows


def are_pooled(pairs: Sequence[Results]) -> bool:
    return len(pairs) >= stats.MIN_MODELS and not pairs[0].is_in_series


def rates_by_condition(rows: RowsByPair, label: str, pooled: bool) -> dict[str, list[Number | None]]:
    """For each pair, and first for all if they are pooled, a rate in each of `CONDITIONS`."""
    by_pair = {}
    for pair, own in rows.items():
        by_pair[pair] = [rate(own[condition], label) if condition in own else None for condition in CONDITIONS]
    if not pooled:
        return by_pair
    means = []
    for over_pairs in zip(*by_pair.values(), strict=True):
        values = [each.value for each in over_pairs if each]
        means.append(number(stats.pool(values)))
    return {POOLED: means, **by_pair}


def intervals_note(pooled: bool, further: Sequence[str] = ()) -> str:
    if pooled:
        return f"{rates_note(further)} Pooled ones are over pairs."
    return rates_note(further)
