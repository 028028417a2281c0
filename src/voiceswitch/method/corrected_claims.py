"""The headline claims once more, on effects that are corrected for the judge's errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Claim, Outcome
from voiceswitch.method.claims import POOLED, Statement
from voiceswitch.method.effects import effect, top_of
from voiceswitch.method.headlines import Comparison, Headlines, all_rows
from voiceswitch.method.trusted import TrustedLabels, distinct_answers
from voiceswitch.stats import Estimate


@dataclass
class CorrectedClaim:
    judged: Claim  # as the run's own judge has it
    estimates: list[Estimate | None]  # among answers, and per trial
    verdict: Outcome = "inconclusive"
    note: str = ""
    more_labels: int | None = None  # that would settle it, in a sample of all headline arms


def corrected_claims(
    pairs: Mapping[str, Headlines], claims: Sequence[Claim], trusted: TrustedLabels
) -> list[CorrectedClaim]:
    """One for each of the run's claims that is a headline and was tested, in the same order."""
    tested = {(claim.name, claim.scope): claim for claim in claims if claim.verdict != "not tested"}
    sampled = all_rows(pairs)
    found: dict[tuple[str, str], CorrectedClaim] = {}
    poolable: dict[Comparison, list[CorrectedClaim]] = {}
    for pair, own in pairs.items():
        for comparison in own.comparisons:
            if judged := tested.get((comparison.statement.name, pair)):
                corrected = _corrected(judged, comparison, own, trusted, sampled)
                _require_premise(corrected, comparison.premise, found)
                found[judged.name, pair] = corrected
                if judged.estimate:
                    poolable.setdefault(comparison._replace(arm="", reference=""), []).append(corrected)
    for comparison, over_pairs in poolable.items():
        if judged := tested.get((comparison.statement.name, POOLED)):
            corrected = _pooled(judged, comparison, over_pairs)
            _require_premise(corrected, comparison.premise, found)
            found[judged.name, POOLED] = corrected
    for claim in found.values():
        if claim.verdict in ("holds", "contradicted") and claim.judged.with_line_break not in (None, claim.verdict):
            claim.verdict, claim.note = "inconclusive", "The arm with a line break, which is not corrected, disagrees."
    return [found[key] for key in tested if key in found]


def _corrected(
    judged: Claim, comparison: Comparison, own: Headlines, trusted: TrustedLabels, sampled: pd.DataFrame
) -> CorrectedClaim:
    if judged.estimate is None:  # the text is broken, or an arm has no answers
        return CorrectedClaim(judged, [None, None], note=judged.note)
    rows, reference, label = own.arms[comparison.arm], own.arms[comparison.reference], comparison.label
    within = comparison.statement.within
    estimates = trusted.differences(rows, reference, label)
    if not all(estimates):
        return CorrectedClaim(judged, [None, None], "not tested", f"An arm has no trusted {label} label.")

    uncorrected = effect(rows, reference, label).estimates
    verdict = stats.outcome_of_range(estimates, *within)
    is_doubted = judged.verdict != stats.outcome_of_range(uncorrected, *within)
    if verdict == "holds" and is_doubted and not comparison.premise:  # for a reason that no interval shows
        return CorrectedClaim(judged, estimates, note=judged.note)
    if verdict != "inconclusive":
        return CorrectedClaim(judged, estimates, verdict)

    both = pd.concat([rows, reference])
    labelled = trusted.count(both, label)
    needed = _labels_needed(estimates, uncorrected, labelled, distinct_answers(both), within)
    if needed is None:
        return CorrectedClaim(judged, estimates, note="More labels alone are unlikely to settle it.")
    # A sample is spread over all headline arms, of which these two get their present share.
    in_all = trusted.count(sampled, label)
    more = min(ceil(in_all * (needed / labelled - 1)), distinct_answers(sampled) - in_all)
    return CorrectedClaim(judged, estimates, note=f"About {more:,} more labels would settle it.", more_labels=more)


def _labels_needed(
    corrected: Sequence[Estimate | None],
    judged: Sequence[Estimate | None],
    labelled: int,
    responses: int,
    within: tuple[float, float],
) -> int | None:
    """How many labels in the two arms would settle both rates, and the same way."""
    values = [estimate.value for estimate in corrected if estimate]
    if any(min(values) < end < max(values) for end in within):
        return None
    needed = []
    for estimate, uncorrected in zip(corrected, judged, strict=True):
        if estimate and uncorrected and stats.outcome_of_range([estimate], *within) == "inconclusive":
            needed.append(stats.labels_needed(estimate, uncorrected, labelled, responses, *within))
    return None if None in needed else max(filter(None, needed), default=None)


def _pooled(judged: Claim, comparison: Comparison, over_pairs: list[CorrectedClaim]) -> CorrectedClaim:
    top = top_of(comparison.label)
    by_rate = zip(*(each.estimates for each in over_pairs), strict=True)
    estimates = [stats.corrected_pool(own, -top, top) for own in by_rate]
    if not all(estimates):
        return CorrectedClaim(judged, [None, None], "not tested", "Some pair has no corrected effect.")
    return CorrectedClaim(judged, estimates, stats.outcome_of_range(estimates, *comparison.statement.within))


def _require_premise(
    claim: CorrectedClaim, premise: Statement | None, earlier: Mapping[tuple[str, str], CorrectedClaim]
) -> None:
    if premise is None or claim.verdict != "holds":
        return
    found = earlier.get((premise.name, claim.judged.scope))
    if found is None or found.verdict != "holds":
        claim.verdict = "inconclusive"
        claim.note = f'It rests on "{premise.text}", which is not shown.'
