"""Verdicts on the paper's claims, by the rules in docs/method.md."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from voiceswitch import stats
from voiceswitch.core.finding import Claim, Outcome
from voiceswitch.method.effects import Effect, number
from voiceswitch.stats import Estimate

POOLED = "pooled"
SMALLER, LARGER = "Smaller than the paper's.", "Larger than the paper's."
RISES = (0, inf)
FALLS = (-inf, 0)
STAYS = (-stats.MARGIN, stats.MARGIN)


class Quantity(NamedTuple):
    """An estimate that is no difference of rates, and the number of prompts behind it."""

    estimate: Estimate
    prompts: int


@dataclass(frozen=True)
class Statement:
    """A claim that a quantity lies within a range."""

    name: str
    text: str
    paper: str
    within: tuple[float, float]
    shown_in: str = ""  # the name of a figure or a table

    def judge(self, effects: Mapping[str, Effect | str]) -> list[Claim]:
        """A claim for each pair, from its effect or the reason it has none, after one for all if they are enough."""
        claims = []
        poolable = []
        for pair, effect in effects.items():
            if isinstance(effect, str):
                claims.append(self.untested(pair, effect))
                continue
            claims.append(self._of_effect(pair, effect))
            if all(effect.estimates) and not effect.broken:
                poolable.append(effect.estimates)
        return [*self._pooled(poolable, claims, signed=True), *claims]

    def judge_quantities(self, quantities: Mapping[str, Quantity | str]) -> list[Claim]:
        """The same for an AUC, a cosine or a position."""
        claims = []
        poolable = []
        for pair, quantity in quantities.items():
            if isinstance(quantity, str):
                claims.append(self.untested(pair, quantity))
                continue
            claims.append(self._of_estimates(pair, [quantity.estimate], quantity.prompts, signed=False))
            poolable.append([quantity.estimate])
        return [*self._pooled(poolable, claims, signed=False), *claims]

    def claim(
        self, scope: str, estimate: Estimate | None, verdict: Outcome, note: str = "", signed: bool = True
    ) -> Claim:
        """This statement with a verdict, for one pair or for all."""
        claim = Claim(name=self.name, text=self.text, scope=scope, paper=self.paper, shown_in=self.shown_in)
        claim.estimate, claim.verdict, claim.note = number(estimate, signed), verdict, note
        return claim

    def untested(self, scope: str, why: str) -> Claim:
        """This statement as not tested. The reason is a clause, and becomes a sentence."""
        return self.claim(scope, None, "not tested", f"{why[0].upper()}{why[1:]}.")

    def _pooled(self, pairs: Sequence[Sequence[Estimate | None]], claims: list[Claim], signed: bool) -> list[Claim]:
        """One claim about the mean over pairs, or none if they are too few. Each pair has the same estimates."""
        if len(pairs) < stats.MIN_MODELS:
            return []
        pooled = []
        for over_pairs in zip(*pairs, strict=True):
            pooled.append(stats.pool([estimate.value for estimate in over_pairs if estimate]))
        verdict = stats.outcome_of_range(pooled, *self.within)
        holding = [claim.verdict for claim in claims].count("holds")
        note = f"Over {len(pairs)} pairs; it holds in {holding} of them taken alone."
        if verdict == "inconclusive":
            note += " This interval is over pairs, so it would take more pairs to settle it."
        return [self.claim(POOLED, pooled[0], verdict, note, signed)]

    def _of_effect(self, pair: str, effect: Effect) -> Claim:
        if effect.per_trial is None:
            return self.untested(pair, "there are no judged responses to compare")
        if effect.broken:
            note = (
                "Too much of the steered text is degenerate. Try a lower --alpha, or --mode relative in place of add."
            )
            return self.claim(pair, None, "inconclusive", note)
        among_answers, per_trial = effect.cells
        if among_answers is None:
            return self.claim(pair, None, "inconclusive", f"One arm has no judged answers. Per trial {per_trial}.")
        claim = self._of_estimates(pair, effect.estimates, effect.prompts, signed=True)
        if str(among_answers) != str(per_trial):
            claim.note = f"Per trial {per_trial}. {claim.note}".strip()
        return claim

    def _of_estimates(self, pair: str, estimates: Sequence[Estimate | None], prompts: int, signed: bool) -> Claim:
        """All the estimates decide the verdict, and the first is shown."""
        verdict = stats.outcome_of_range(estimates, *self.within)
        note = "" if verdict == "contradicted" else self._beside_paper(estimates)
        if verdict == "inconclusive" and not note:
            note = self._what_would_settle(estimates, prompts)
        return self.claim(pair, estimates[0], verdict, note, signed)

    def _beside_paper(self, estimates: Sequence[Estimate | None]) -> str:
        """Whether the intervals exclude the paper's effect. More prompts could then find only a smaller one."""
        if self.within not in (RISES, FALLS) or self.paper[:1] not in ("+", "-"):
            return ""
        effect = float(self.paper.split()[0])
        nearer_zero = (-inf, effect) if self.within == RISES else (effect, inf)
        outcome = stats.outcome_of_range(estimates, *nearer_zero)
        return {"holds": SMALLER, "contradicted": LARGER}.get(outcome, "")

    def _what_would_settle(self, estimates: Sequence[Estimate | None], prompts: int) -> str:
        """How many prompts would settle an inconclusive claim, or why more would not."""
        known = [estimate for estimate in estimates if estimate]
        if any(estimate.low is None for estimate in known):
            return f"Too few of the {prompts} prompts contribute to give an interval. Try {3 * prompts} or more."
        values = [estimate.value for estimate in known]
        if any(min(values) < end < max(values) for end in self.within):
            return "The two rates point to different verdicts, which more prompts may not change."
        unsettled = [each for each in known if stats.outcome_of_range([each], *self.within) == "inconclusive"]
        needed = [stats.prompts_needed(estimate, prompts, *self.within) for estimate in unsettled]
        if not needed or None in needed:
            return "The estimate lies on the boundary, so more prompts would hardly give a verdict."
        roughly = float(f"{max(filter(None, needed)):.2g}")
        return f"A run with about {roughly:,.0f} prompts, in place of {prompts}, would probably give a verdict."


def add_caveat(claims: Sequence[Claim], pair: str, names: Container[str], caveat: str) -> None:
    """Put one pair's caveat on the tested claims of these names, and on the pooled ones that it is part of."""
    for claim in claims:
        if claim.name in names and claim.scope in (pair, POOLED) and claim.verdict != "not tested":
            claim.caveats.append(caveat)


def only_if(claims: list[Claim], premises: list[Claim], why: str) -> list[Claim]:
    """Make each claim that holds inconclusive unless its premise holds too, since it could hold for an empty reason."""
    by_scope = {premise.scope: premise for premise in premises}
    for claim in claims:
        premise = by_scope.get(claim.scope)
        premise_holds = premise is not None and premise.verdict == "holds"
        if claim.verdict != "holds" or premise_holds:
            continue
        claim.verdict = "inconclusive"
        claim.note = why
        if premise and premise.note and premise.scope != POOLED:
            claim.note += f" For that: {premise.note}"
    return claims
