"""The arms and claims that lead a report. Trusted labels are spent on these, and correct them."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from voiceswitch.method.claims import Statement


class Comparison(NamedTuple):
    """A claim about one arm's rate minus another's."""

    statement: Statement
    label: str
    arm: str
    reference: str
    premise: Statement | None = None  # an earlier claim, without which this one could hold for an empty reason


class Headlines(NamedTuple):
    """Those of one pair."""

    arms: dict[str, pd.DataFrame]  # each one's rows, by a name that is the same in every pair
    comparisons: list[Comparison]
    titles: Mapping[str, str] = {}  # what the report's other tables call an arm, where that is not its name here
    is_in_series: bool = False  # then nothing is pooled over pairs


def all_rows(pairs: Mapping[str, Headlines]) -> pd.DataFrame:
    """The rows of every headline arm, each once, with its headline's name as `arm`."""
    arms = []
    for pair, own in pairs.items():
        arms += [rows.assign(pair=pair, arm=name) for name, rows in own.arms.items()]
    return pd.concat(arms, ignore_index=True).drop_duplicates(["pair", "key"])
