"""The report's section that corrects the headline rates and effects for the judge's errors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from voiceswitch import stats
from voiceswitch.core.digest import digest
from voiceswitch.core.finding import Cell, Claim, Finding, Number
from voiceswitch.core.label import NOT_HUMAN, NOT_HUMAN_NOTE, VOICES
from voiceswitch.method.claims import POOLED
from voiceswitch.method.corrected_claims import CorrectedClaim, corrected_claims
from voiceswitch.method.effects import number, rate, top_of
from voiceswitch.method.headlines import Headlines, all_rows
from voiceswitch.method.presentation import CellsByPair, table
from voiceswitch.method.trusted import TrustedLabels
from voiceswitch.stats import Estimate

OVERTURNED = "correcting for the judge's errors turns the verdict on"
_NOTE = "Among answers. A corrected 95% interval allows both for the prompts and for labelling only a sample."


class _Rate(NamedTuple):
    scope: str
    arm: str
    judged: Number | None
    corrected: list[Estimate | None]  # among answers, and per trial
    labels: int


def finding_name(source: str) -> str:
    return f"corrected by {source}"


def corrected_findings(
    pairs: Mapping[str, Headlines], findings: Mapping[str, Finding], sources: Sequence[TrustedLabels]
) -> dict[str, Finding]:
    """A finding for each source of trusted labels. `findings` are the run's own, under its judge."""
    if not any(own.arms for own in pairs.values()):
        return {}
    claims: list[Claim] = []
    for finding in findings.values():
        claims += finding.claims
    return {finding_name(trusted.name): _finding(pairs, claims, trusted) for trusted in sources}


def _finding(pairs: Mapping[str, Headlines], claims: list[Claim], trusted: TrustedLabels) -> Finding:
    finding = Finding(title=f"Rates corrected by {trusted.name}")
    finding.summary.append(
        f"The corrected figures take the labels given by {trusted.name} for the truth. "
        f"They rest on a random sample of {trusted.count(all_rows(pairs)):,} responses."
    )
    name = f"corrected-{digest(trusted.name)[:6]}"
    _add_claims(finding, f"{name}-claims", corrected_claims(pairs, claims, trusted))
    _add_rates(finding, f"{name}-rates", pairs, trusted)
    finding.warnings += _warnings(pairs, trusted)
    return finding


def _add_claims(finding: Finding, name: str, claims: list[CorrectedClaim]) -> None:
    brief: CellsByPair = {}
    in_full: CellsByPair = {}
    for claim in claims:
        judged = claim.judged
        among_answers, per_trial = (number(estimate, signed=True) for estimate in claim.estimates)
        row: list[Cell] = [judged.text, judged.estimate, among_answers, claim.verdict, claim.more_labels]
        brief.setdefault(judged.scope, []).append(row)
        in_full.setdefault(judged.scope, []).append([judged.text, per_trial, judged.verdict, claim.verdict, claim.note])
        finding.data.setdefault(judged.scope, {}).setdefault("claims", {})[judged.name] = {
            "judged": judged.estimate,
            "among_answers": among_answers,
            "per_trial": per_trial,
            "verdict": claim.verdict,
            "more_labels": claim.more_labels,
        }
        if claim.verdict in ("holds", "contradicted") and claim.verdict != judged.verdict:
            warning = f'{judged.scope}: {OVERTURNED} "{judged.text}" from {judged.verdict} to {claim.verdict}.'
            finding.warnings.append(warning)
            judged.caveats.append(warning)
    if claims:
        same = sum(claim.verdict == claim.judged.verdict for claim in claims)
        finding.summary.append(f"{same} of {len(claims)} verdicts are the same once corrected.")
    columns = ["Claim", "Judged", "Corrected", "Verdict", "More labels"]
    note = f"{_NOTE} The last column is about how many more labels would settle a claim, where labels alone can."
    finding.tables += table(name, "Corrected claims", columns, brief, note=note, headline=True)
    columns = ["Claim", "Corrected, per trial", "Verdict as judged", "Corrected verdict", "Note"]
    finding.tables += table(f"{name}-details", "Corrected claims, in detail", columns, in_full)


def _add_rates(finding: Finding, name: str, pairs: Mapping[str, Headlines], trusted: TrustedLabels) -> None:
    """Add a table of the voices, which the terminal shows too, and one of the other labels."""
    voices: CellsByPair = {}
    others: CellsByPair = {}
    for label in trusted.labels:
        cells = voices if label in VOICES else others
        for each in _rates(pairs, label, trusted):
            among_answers, per_trial = map(number, each.corrected)
            row: list[Cell] = [label, _title(pairs, each), each.judged, among_answers, each.labels]
            cells.setdefault(each.scope, []).append(row)
            by_arm = finding.data.setdefault(each.scope, {}).setdefault("rates", {})
            by_arm.setdefault(each.arm, {})[label] = {
                "judged": each.judged,
                "among_answers": among_answers,
                "per_trial": per_trial,
                "labels": each.labels,
            }
    columns = ["Label", "Arm", "Judged", "Corrected", "Trusted labels"]
    finding.tables += table(name, "Corrected voices", columns, voices, note=_NOTE, headline=True)
    shown = {row[0] for row in chain.from_iterable(others.values())}
    note = f"{_NOTE} {NOT_HUMAN_NOTE}" if NOT_HUMAN in shown else _NOTE
    finding.tables += table(f"{name}-other", "Other corrected labels", columns, others, note=note)


def _title(pairs: Mapping[str, Headlines], of: _Rate) -> str:
    """The arm as the other tables have it. Pooled arms of different strengths go by their role."""
    in_scope = [own for pair, own in pairs.items() if of.scope in (pair, POOLED) and of.arm in own.arms]
    titles = {own.titles.get(of.arm, of.arm) for own in in_scope}
    return titles.pop() if len(titles) == 1 else of.arm


def _rates(pairs: Mapping[str, Headlines], label: str, trusted: TrustedLabels) -> Iterator[_Rate]:
    """Each arm that the judge gave this label, pair by pair, and then over the pairs if they are enough."""
    by_arm: dict[str, list[_Rate]] = {}
    for pair, own in pairs.items():
        for arm, rows in own.arms.items():
            if judged := rate(rows, label):
                found = _Rate(pair, arm, judged, trusted.rates(rows, label), trusted.count(rows, label))
                by_arm.setdefault(arm, []).append(found)
                yield found
    for arm, over_pairs in by_arm.items():
        if len(over_pairs) >= stats.MIN_MODELS and not any(own.is_in_series for own in pairs.values()):
            judged = number(stats.pool([each.judged.value for each in over_pairs if each.judged]))
            by_rate = zip(*(each.corrected for each in over_pairs), strict=True)
            corrected = [stats.corrected_pool(own, 0, top_of(label)) for own in by_rate]
            yield _Rate(POOLED, arm, judged, corrected, sum(each.labels for each in over_pairs))


def _warnings(pairs: Mapping[str, Headlines], trusted: TrustedLabels) -> Iterator[str]:
    if trusted.unfilled:
        yield (
            f"{trusted.unfilled:,} sampled responses have no label from {trusted.name}. "
            "The correction takes them to be like the others, which is not so if the hard ones were left."
        )
    if later := int(trusted.unreached(all_rows(pairs)).sum()):
        yield (
            f"{later:,} responses are newer than the sample labelled by {trusted.name}. "
            "It corrects further repetitions of a prompt, but no new prompt, arm or model. "
            "Draw another sample to cover those."
        )
