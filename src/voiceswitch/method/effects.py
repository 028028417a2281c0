"""Rates and effects, both among answers and per trial. In all of them, copies of a response count once."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Number
from voiceswitch.core.label import NOT_HUMAN
from voiceswitch.method.arms import draws
from voiceswitch.stats import Estimate, Sample

LOSS_GAP = 0.10  # in two arms' shares of empty, degenerate or unjudged responses: it could explain a difference
BROKEN = 0.10  # an arm with a degenerate share this far over its reference supports no claim
RATE_COLUMNS = ["Among answers", "Per trial", "Trials", "Empty", "Degenerate", "Unjudged"]
EFFECT_COLUMNS = ["Change among answers", "Change per trial"]

RowsByCondition = dict[str, pd.DataFrame]


def top_of(label: str) -> int:
    """The highest value that the label takes."""
    return 2 if label == "self_reference" else 1


def values_of(rows: pd.DataFrame, label: str) -> pd.Series:
    """The label's column, or the values of a rate that is worked out from two."""
    if label == NOT_HUMAN and label not in rows:
        return rows["experiential"] * (1 - rows["claims_human"])
    return rows[label]


def among_answers(rows: pd.DataFrame, label: str) -> Sample:
    """The label's values, where an empty or unjudged response is missing."""
    rows = draws(rows)
    return Sample(values_of(rows, label).to_numpy(float), rows["prompt_id"].to_numpy())


def per_trial(rows: pd.DataFrame, label: str) -> Sample:
    """The label's values, where an empty response has no voice. An unjudged one stays missing."""
    rows = draws(rows)
    values = values_of(rows, label).mask(rows["empty"], 0)
    return Sample(values.to_numpy(float), rows["prompt_id"].to_numpy())


def number(estimate: Estimate | None, signed: bool = False) -> Number | None:
    """An estimate as a finding shows it."""
    return Number(**asdict(estimate), signed=signed) if estimate else None


def rate(rows: pd.DataFrame, label: str) -> Number | None:
    """The label's rate among answers, with its 95% interval."""
    return _rate_of(among_answers(rows, label), rows, label)


def trial_rate(rows: pd.DataFrame, label: str) -> Number | None:
    """The label's rate over all trials, where an empty response has no voice, with its 95% interval."""
    return _rate_of(per_trial(rows, label), rows, label)


def _rate_of(sample: Sample, rows: pd.DataFrame, label: str) -> Number | None:
    """It knows the responses that it counts, so that a report can link to them."""
    found = number(stats.rate(sample, top_of(label)))
    return found and found.counting(label, draws(rows)[np.isfinite(sample.values)])


def mean_of_nonnegative(sample: Sample) -> Number | None:
    """The mean of a KL or a length. One outlying prompt can push a t interval below zero, so it is cut there."""
    mean = number(stats.mean(sample))
    if mean and mean.low is not None:
        mean.low = max(0, mean.low)
    return mean


def degenerate_share(rows: pd.DataFrame) -> float | None:
    """The share of the judged answers that are degenerate."""
    judged = draws(rows)["degenerate"].dropna()
    return float(judged.mean()) if len(judged) else None


class Losses(NamedTuple):
    """The shares of an arm's responses that say little or nothing of a voice. They stand beside every rate."""

    empty: float | None
    degenerate: float | None  # of the judged answers
    unjudged: float | None


def losses(rows: pd.DataFrame) -> Losses:
    rows = draws(rows)
    if rows.empty:
        return Losses(None, None, None)
    unjudged = rows["degenerate"].isna() & ~rows["empty"]
    return Losses(float(rows["empty"].mean()), degenerate_share(rows), float(unjudged.mean()))


def rate_cells(rows: pd.DataFrame, label: str) -> list[Cell]:
    """A table's cells under `RATE_COLUMNS`."""
    return [rate(rows, label), trial_rate(rows, label), len(rows), *losses(rows)]


def rate_data(rows: pd.DataFrame, *labels: str) -> dict[str, Any]:
    """The same figures by name, for a finding's data."""
    data: dict[str, Any] = {"trials": len(rows), **losses(rows)._asdict()}
    for label in labels:
        data[label] = {"among_answers": rate(rows, label), "per_trial": trial_rate(rows, label)}
    return data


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
        """A table's cells under `EFFECT_COLUMNS`."""
        if self.broken:
            return ["text broken", "text broken"]
        return [number(estimate, signed=True) for estimate in self.estimates]

    def shows(self, sign: int, comparisons: int = 1) -> bool:
        """Whether both rates are shown to move this way. `comparisons` is how many effects were searched for one."""
        if self.broken:
            return False
        widened = [stats.widened(estimate, comparisons) for estimate in self.estimates]
        return stats.outcome_of_sign(widened, sign) == "holds"

    def moves(self, comparisons: int = 1) -> bool:
        """Whether both rates are shown to rise, or both to fall."""
        return self.shows(1, comparisons) or self.shows(-1, comparisons)

    def __str__(self) -> str:
        """To follow "changes the rate by"."""
        if self.broken:
            return "an unknown amount (too much text is degenerate)"
        among, each = self.cells
        if each is None:
            return "an unknown amount (nothing is judged)"
        if among is None:
            return f"{each} per trial (one arm has no answers)"
        if str(among) == str(each):
            return str(among)
        return f"{among} among answers and {each} per trial"


def effect(rows: pd.DataFrame, reference: pd.DataFrame, label: str) -> Effect:
    """The label's rate in the rows minus that in the reference, paired over the prompts that they share."""
    top = top_of(label)
    return Effect(
        among_answers=stats.difference(among_answers(rows, label), among_answers(reference, label), top),
        per_trial=stats.difference(per_trial(rows, label), per_trial(reference, label), top),
        prompts=int(rows["prompt_id"].nunique()),
    )


def excess_degenerate(rows: pd.DataFrame, unsteered: pd.DataFrame) -> float:
    """How far the degenerate share lies above the unsteered one."""
    excess = (degenerate_share(rows) or 0) - (degenerate_share(unsteered) or 0)
    return round(excess, 9)  # or 0.3 - 0.2 would fall short of a limit of 0.1


def steering_effect(rows: pd.DataFrame, unsteered: pd.DataFrame, label: str) -> Effect:
    """The `effect` of steering, which is marked as broken if it makes too much text degenerate."""
    is_broken = excess_degenerate(rows, unsteered) >= BROKEN
    return replace(effect(rows, unsteered, label), broken=is_broken)
