"""The rule that names a circuit, says that the effect is spread out, or says neither."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import pandas as pd

from voiceswitch import stats
from voiceswitch.method.effects import BROKEN, Effect, effect, losses, per_trial, steering_effect
from voiceswitch.stats import Estimate

MOST = 0.5  # a circuit carries at least this share of the template's effect
VOICE = "disclaimer"


class Rung(NamedTuple):
    """The responses with so many of the top heads knocked out, and with as many random ones."""

    top: pd.DataFrame
    random: pd.DataFrame


class Conclusion(NamedTuple):
    verdict: Literal["circuit", "spread out", "inconclusive"]
    size: int | None = None


def knockout_effect(rows: pd.DataFrame, reference: pd.DataFrame) -> Effect:
    """It counts as broken if it makes too many responses degenerate, or empty."""
    found = steering_effect(rows, reference, VOICE)
    silenced = round((losses(rows).empty or 0) - (losses(reference).empty or 0), 9)
    return replace(found, broken=found.broken or silenced >= BROKEN)


def share_carried(rows: pd.DataFrame, intact: pd.DataFrame, plain: pd.DataFrame) -> Estimate | None:
    """How much of the template's effect a knockout takes away, per trial. None if it is broken, or there is none."""
    with_template, without = per_trial(intact, VOICE), per_trial(plain, VOICE)
    if not effect(intact, plain, VOICE).shows(1) or knockout_effect(rows, intact).broken:
        return None
    return stats.share_of_difference(with_template, per_trial(rows, VOICE), with_template, without)


def conclude(
    intact: pd.DataFrame, plain: pd.DataFrame, whole: pd.DataFrame, rungs: Mapping[int, Rung], sees_the_span: bool
) -> Conclusion:
    """`whole` has the span knocked out of every head. `rungs` go from the fewest heads to the most."""

    def carries_most(rows: pd.DataFrame, comparisons: int) -> bool:
        share = share_carried(rows, intact, plain)
        return share is not None and share.value >= MOST and knockout_effect(rows, intact).shows(-1, comparisons)

    def beats_chance(rung: Rung) -> bool:
        return not knockout_effect(rung.random, intact).broken and effect(*rung, VOICE).shows(-1)

    for count, rung in rungs.items():
        if carries_most(rung.top, len(rungs)) and beats_chance(rung):
            return Conclusion("circuit", count)
    # A search that found nothing would also leave the top heads without effect.
    search_works = sees_the_span or beats_chance(rungs[max(rungs)])
    shares = [share_carried(top, intact, plain) for top, _ in rungs.values()]
    excludes_small = stats.outcome_of_range(shares, -float("inf"), MOST) == "holds"
    return Conclusion("spread out" if search_works and excludes_small and carries_most(whole, 1) else "inconclusive")
