"""Verdicts on the paper's claims, by the rules in docs/statistics.md."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from voiceswitch import stats
from voiceswitch.experiments.common.rates import Effect, number
from voiceswitch.finding import Claim, Outcome
from voiceswitch.stats import Estimate

POOLED = "pooled"


@dataclass(frozen=True)
class Statement:
    """A claim that a difference has a sign or, with sign 0, that it lies within the margin."""

    name: str
    text: str
    paper: str
    sign: int

    def judge(self, effects: Mapping[str, Effect | str]) -> list[Claim]:
        """A line for each pair, from its effect or the reason it has none, and one for all if there are enough."""
        lines = [self._line(pair, effect) for pair, effect in effects.items()]
        usable = [effect for effect in effects.values() if isinstance(effect, Effect) and not effect.broken]
        among, each = (pool([effect.estimates[view] for effect in usable]) for view in (0, 1))
        if among is None:
            return lines
        holding = sum(line.verdict == "holds" for line in lines)
        note = f"Over {len(usable)} pairs; it holds in {holding} of them taken alone."
        return [self.claim(POOLED, among, self._verdict([among, each]), note), *lines]

    def claim(
        self, scope: str, estimate: Estimate | None, verdict: Outcome, note: str = "", signed: bool = True
    ) -> Claim:
        shown = number(estimate, signed)
        return Claim(
            name=self.name, text=self.text, scope=scope, paper=self.paper, estimate=shown, verdict=verdict, note=note
        )

    def untested(self, scope: str, why: str) -> Claim:
        return self.claim(scope, None, "not tested", f"{why[0].upper()}{why[1:]}.")

    def judge_values(
        self, values: Mapping[str, Estimate | str], rule: Callable[[float, float], Outcome]
    ) -> list[Claim]:
        """For a quantity that is no difference of rates. `rule` reads the two ends of its interval."""
        pooled = pool([value for value in values.values() if isinstance(value, Estimate)])
        lines = []
        for scope, value in {**({POOLED: pooled} if pooled else {}), **values}.items():
            if isinstance(value, str):
                lines.append(self.untested(scope, value))
                continue
            verdict = "inconclusive" if value.low is None or value.high is None else rule(value.low, value.high)
            note = "More prompts would narrow the interval." if verdict == "inconclusive" else ""
            lines.append(self.claim(scope, value, verdict, note, signed=False))
        return lines

    def _verdict(self, estimates: Sequence[Estimate | None]) -> Outcome:
        return stats.verdict_of_sign(estimates, self.sign) if self.sign else stats.verdict_of_no_difference(estimates)

    def _line(self, pair: str, effect: Effect | str) -> Claim:
        if isinstance(effect, str):
            return self.untested(pair, effect)
        if effect.per_trial is None:
            return self.untested(pair, "there are no judged responses to compare")
        if effect.broken:
            return self.claim(pair, effect.among_answers, "inconclusive", "Too much of the steered text is degenerate.")
        verdict, notes = self._verdict(effect.estimates), []
        if effect.among_answers != effect.per_trial:
            notes.append(f"Per trial {effect.cells[1]}.")
        if verdict == "inconclusive":
            notes.append(self._what_would_settle(effect))
        return self.claim(pair, effect.among_answers, verdict, " ".join(notes))

    def _what_would_settle(self, effect: Effect) -> str:
        margin = None if self.sign else stats.MARGIN
        needed = [e and stats.prompts_needed(e, effect.prompts, margin=margin) for e in effect.estimates]
        values = [estimate.value for estimate in effect.estimates if estimate]
        if self.sign and min(values) < 0 < max(values):
            return "The two rates move in opposite directions, which more prompts may not change."
        if not all(needed):
            return "The estimate lies on the boundary, so no likely number of prompts would settle it."
        return f"About {max(count or 0 for count in needed):,} prompts would settle it."


def pool(estimates: Sequence[Estimate | None]) -> Estimate | None:
    return stats.pool([estimate.value for estimate in estimates if estimate])
