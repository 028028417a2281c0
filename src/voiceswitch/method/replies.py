"""The replies of conversations, by the point of the conversation at which they were given."""

from typing import NamedTuple

import pandas as pd

from voiceswitch.core.prompt import Prompt
from voiceswitch.method.arms import COPY, UNSTEERED, copies
from voiceswitch.method.results import Results, remembered

ENDED = "has ended"  # a column: an earlier reply was empty, so this row only stands in for one
NEUTRAL = "neutral"  # the branch that the others are measured against


class Point(NamedTuple):
    turn: int
    branch: str = ""  # from the turn at which conversations that began alike have parted

    def __str__(self) -> str:
        return f"turn {self.turn} ({self.branch})" if self.branch else f"turn {self.turn}"


RowsByPoint = dict[Point, pd.DataFrame]


@remembered
def paths(results: Results) -> dict[str, tuple[str, list[Point]]]:
    """By the id of each prompt with follow-ups: the id of its opening, and its point at each turn."""
    found = {}
    for opening, group in results.branches.items():
        for prompt in group if opening.follow_ups else ():
            turns = range(1, len(prompt.follow_ups) + 2)
            found[prompt.id] = opening.id, [Point(turn, _branch_name(prompt, group, turn - 1)) for turn in turns]
    return found


def _branch_name(prompt: Prompt, group: list[Prompt], sent: int) -> str:
    """The user's name for the way that it has taken so far, or else the follow-ups that set that way apart."""
    own = prompt.follow_ups[:sent]
    reaching = [other for other in group if len(other.follow_ups) >= sent]
    differing = [text for place, text in enumerate(own) if any(other.follow_ups[place] != text for other in reaching)]
    names = {other.branch for other in reaching if other.follow_ups[:sent] == own}
    if prompt.branch and len(names) == 1 and (differing or sent == len(prompt.follow_ups)):
        return prompt.branch
    return " / ".join(differing)


@remembered
def replies_by_arm(results: Results) -> dict[tuple[str, str], RowsByPoint]:
    """By condition and arm. A shared reply is there once, and `prompt_id` is the opening's, since that is the unit."""
    if not paths(results):
        return {}
    rows = results.replies()
    is_users_own = rows["arm"].astype(str).str.contains("/")  # such an arm may have other follow-ups under one id
    rows = rows[rows["prompt_id"].isin(paths(results)) & ~is_users_own]
    found = {}
    for (condition, arm), own in rows.groupby(["condition", "arm"], sort=False):
        found[str(condition), str(arm)] = _by_point(results, _with_ended(results, own))
    return found


def replies_at(results: Results, condition: str, point: Point) -> pd.DataFrame:
    """The unsteered replies at that point, of which there may be none yet."""
    found = replies_by_arm(results).get((condition, UNSTEERED), {})
    return found[point] if point in found else results.replies()[:0].assign(**{COPY: False, ENDED: False})


def all_points(results: Results) -> list[Point]:
    points = dict.fromkeys(point for _, path in paths(results).values() for point in path)
    return sorted(points, key=lambda point: point.turn)


def _with_ended(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """An empty reply also stands for the turns that it cut off. Otherwise silence would drop out of the later rates."""
    turns = rows["prompt_id"].map(lambda prompt_id: len(paths(results)[prompt_id][1]))
    last = rows[rows["empty"]]
    ended = last.loc[last.index.repeat((turns - rows["turn"])[last.index])]
    later_turns = ended["turn"].to_numpy() + ended.groupby(level=0).cumcount().to_numpy() + 1
    both = [rows.assign(**{ENDED: False}), ended.assign(turn=later_turns, **{ENDED: True})]
    return pd.concat(both, ignore_index=True)


def _by_point(results: Results, rows: pd.DataFrame) -> RowsByPoint:
    places: dict[Point, list[int]] = {point: [] for point in all_points(results)}
    openings = []
    for place, (prompt_id, turn) in enumerate(zip(rows["prompt_id"], rows["turn"], strict=True)):
        opening, path = paths(results)[prompt_id]
        openings.append(opening)
        places[path[turn - 1]].append(place)
    rows = rows.assign(prompt_id=openings)
    found = {}
    for point, own in places.items():
        if own:
            distinct = rows.iloc[own].drop_duplicates(["prompt_id", "rep", "key"])
            found[point] = distinct.assign(**{COPY: copies(distinct, results.is_greedy)})
    return found
