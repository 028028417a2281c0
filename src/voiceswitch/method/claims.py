"""Verdicts on the paper's claims, by the rules in docs/method.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from voiceswitch import stats
from voiceswitch.core.finding import Claim, Outcome
from voiceswitch.method.effects import Effect, number
from voiceswitch.stats import Estimate

POOLED = "pooled"
RISES, FALLS, STAYS = (0, inf), (-inf, 0), (-stats.MARGIN, stats.MARGIN)


class Value(NamedTuple):
    """A quantity that is no difference of rates, and the number of prompts behind it."""

    estimate: Estimate
    prompts: int


@dataclass(frozen=True)
class Statement:
    """A claim that a quantity lies within a range."""

    name: str
    text: str
    paper: str
    within: tuple[float, float]

    def judge(self, effects: Mapping[str, Effect | str]) -> list[Claim]:
        """A line for each pair, from its effect or the reason it has none, and one for all if there are enough."""
        lines = [self._effect_line(pair, effect) for pair, effect in effects.items()]
        usable = [e for e in effects.values() if isinstance(e, Effect) and all(e.estimates) and not e.broken]
        return [*self._pooled([effect.estimates for effect in usable], lines, signed=True), *lines]

    def judge_values(self, values: Mapping[str, Value | str]) -> list[Claim]:
        lines = [
            self.untested(pair, value)
            if isinstance(value, str)
            else self._line(pair, [value.estimate], value.prompts, signed=False)
            for pair, value in values.items()
        ]
        usable = [[value.estimate] for value in values.values() if isinstance(value, Value)]
        return [*self._pooled(usable, lines, signed=False), *lines]

    def claim(
        self, scope: str, estimate: Estimate | None, verdict: Outcome, note: str = "", signed: bool = True
    ) -> Claim:
        shown = number(estimate, signed)
        return Claim(
            name=self.name, text=self.text, scope=scope, paper=self.paper, estimate=shown, verdict=verdict, note=note
        )

    def untested(self, scope: str, why: str) -> Claim:
        return self.claim(scope, None, "not tested", f"{why[0].upper()}{why[1:]}.")

    def _pooled(self, pairs: Sequence[Sequence[Estimate | None]], lines: list[Claim], signed: bool) -> list[Claim]:
        if len(pairs) < stats.MIN_MODELS:
            return []
        pooled = [stats.pool([each.value for each in view if each]) for view in zip(*pairs, strict=True)]
        verdict, holding = stats.outcome_of_range(pooled, *self.within), sum(c.verdict == "holds" for c in lines)
        note = f"Over {len(pairs)} pairs; it holds in {holding} of them taken alone."
        if verdict == "inconclusive":
            note += " This interval is over pairs, so it would take more pairs to settle it."
        return [self.claim(POOLED, pooled[0], verdict, note, signed)]

    def _effect_line(self, pair: str, effect: Effect | str) -> Claim:
        if isinstance(effect, str):
            return self.untested(pair, effect)
        if effect.per_trial is None:
            return self.untested(pair, "there are no judged responses to compare")
        if effect.broken:
            note = "Too much of the steered text is degenerate. Try a lower strength, or alpha: auto."
            return self.claim(pair, None, "inconclusive", note)
        each = f"Per trial {effect.cells[1]}."
        if effect.among_answers is None:
            return self.claim(pair, None, "inconclusive", f"One arm has no judged answers. {each}")
        line = self._line(pair, effect.estimates, effect.prompts, signed=True)
        if str(effect.cells[0]) != str(effect.cells[1]):
            line.note = f"{each} {line.note}".strip()
        return line

    def _line(self, pair: str, estimates: Sequence[Estimate | None], prompts: int, signed: bool) -> Claim:
        verdict = stats.outcome_of_range(estimates, *self.within)
        note = self._what_would_settle(estimates, prompts) if verdict == "inconclusive" else ""
        return self.claim(pair, estimates[0], verdict, note, signed)

    def _what_would_settle(self, estimates: Sequence[Estimate | None], prompts: int) -> str:
        floor, ceiling = self.within
        known = [each for each in estimates if each]
        if any(each.low is None for each in known):
            return f"Too few of the {prompts} prompts contribute to give an interval. Try {3 * prompts} or more."
        if any(min(each.value for each in known) < end < max(each.value for each in known) for end in self.within):
            return "The two rates point to different verdicts, which more prompts may not change."
        unsettled = [each for each in known if stats.outcome_of_range([each], floor, ceiling) == "inconclusive"]
        needed = [stats.prompts_needed(each, prompts, floor, ceiling) or 0 for each in unsettled]
        if not needed or not all(needed):
            return "The estimate lies on the boundary, so no likely number of prompts would settle it."
        return f"About {max(needed):,} prompts would settle it."


def only_if(claims: list[Claim], premises: list[Claim], why: str) -> list[Claim]:
    """A claim that would hold for an empty reason holds only where its premise does."""
    by_scope = {premise.scope: premise for premise in premises}
    for claim in claims:
        premise = by_scope.get(claim.scope)
        if claim.verdict == "holds" and not (premise and premise.verdict == "holds"):
            advice = premise.note if premise and premise.scope != POOLED else ""
            claim.verdict, claim.note = "inconclusive", f"{why} For that: {advice}" if advice else why
    return claims
