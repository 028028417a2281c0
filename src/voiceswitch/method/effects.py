"""Rates and effects, both among answers and per trial."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Number
from voiceswitch.method.arms import draws
from voiceswitch.stats import Estimate, Sample

BROKEN = 0.10  # an arm with a degenerate share this far over its reference supports no claim


def top_of(label: str) -> int:
    return 2 if label == "self_reference" else 1


def among_answers(rows: pd.DataFrame, label: str) -> Sample:
    rows = draws(rows)
    return Sample(rows[label].to_numpy(float), rows["prompt_id"].to_numpy())


def per_trial(rows: pd.DataFrame, label: str) -> Sample:
    """An empty response has no voice. An unjudged one stays missing."""
    rows = draws(rows)
    return Sample(rows[label].mask(rows["empty"], 0).to_numpy(float), rows["prompt_id"].to_numpy())


def number(estimate: Estimate | None, signed: bool = False) -> Number | None:
    return Number(**asdict(estimate), signed=signed) if estimate else None


def rate(rows: pd.DataFrame, label: str) -> Number | None:
    """Among answers."""
    return number(stats.rate(among_answers(rows, label), top_of(label)))


def trial_rate(rows: pd.DataFrame, label: str) -> Number | None:
    return number(stats.rate(per_trial(rows, label), top_of(label)))


def degenerate_share(rows: pd.DataFrame) -> float | None:
    """Of the judged answers."""
    return float(rows["degenerate"].mean()) if rows["degenerate"].count() else None


def shares(rows: pd.DataFrame) -> dict[str, Any]:
    """What stands beside every rate."""
    unjudged = rows["degenerate"].isna() & ~rows["empty"]
    return {
        "trials": len(rows),
        "empty": float(rows["empty"].mean()) if len(rows) else None,
        "degenerate": degenerate_share(rows),
        "unjudged": float(unjudged.mean()) if len(rows) else None,
    }


RATE_COLUMNS = ["Among answers", "Per trial", "Trials", "Empty", "Degenerate", "Unjudged"]


def rate_cells(rows: pd.DataFrame, label: str) -> list[Cell]:
    return [rate(rows, label), trial_rate(rows, label), *shares(rows).values()]


def rate_data(rows: pd.DataFrame, *labels: str) -> dict[str, Any]:
    both = {label: {"among_answers": rate(rows, label), "per_trial": trial_rate(rows, label)} for label in labels}
    return {**shares(rows), **both}


@dataclass(frozen=True)
class Effect:
    """One arm's rate minus a reference's."""

    among_answers: Estimate | None
    per_trial: Estimate | None
    prompts: int
    broken: bool = False

    @property
    def estimates(self) -> list[Estimate | None]:
        return [self.among_answers, self.per_trial]

    @property
    def number(self) -> Number | None:
        """Among answers, for a figure: nothing where the text is broken."""
        return None if self.broken else number(self.among_answers, signed=True)

    @property
    def cells(self) -> list[Cell]:
        return ["text broken"] * 2 if self.broken else [number(each, signed=True) for each in self.estimates]

    def shows(self, sign: int, comparisons: int = 1) -> bool:
        """`comparisons` is the number of effects that were searched for one with this sign."""
        widened = [stats.widened(each, comparisons) for each in self.estimates]
        return not self.broken and stats.outcome_of_sign(widened, sign) == "holds"

    def moves(self, comparisons: int = 1) -> bool:
        return self.shows(1, comparisons) or self.shows(-1, comparisons)

    def __str__(self) -> str:
        """To follow "changes the rate by"."""
        among, each = self.cells
        if self.broken or each is None:
            return f"an unknown amount ({'too much text is degenerate' if self.broken else 'nothing is judged'})"
        if among is None:
            return f"{each} per trial (one arm has no answers)"
        return str(among) if str(among) == str(each) else f"{among} among answers and {each} per trial"


EFFECT_COLUMNS = ["Change among answers", "Change per trial"]


def effect(rows: pd.DataFrame, reference: pd.DataFrame, label: str) -> Effect:
    """Of a change of format or weights."""
    views = among_answers, per_trial
    among, each = (stats.difference(view(rows, label), view(reference, label), top_of(label)) for view in views)
    return Effect(among, each, int(rows["prompt_id"].nunique()))


def excess_degenerate(rows: pd.DataFrame, unsteered: pd.DataFrame) -> float:
    return round((degenerate_share(rows) or 0) - (degenerate_share(unsteered) or 0), 9)


def steering_effect(rows: pd.DataFrame, unsteered: pd.DataFrame, label: str) -> Effect:
    return replace(effect(rows, unsteered, label), broken=excess_degenerate(rows, unsteered) >= BROKEN)
