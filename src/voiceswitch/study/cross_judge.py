"""How far the other judges of a run agree with its own, and whether its claims come out the same under them."""

from collections.abc import Container, Iterator

import pandas as pd

from voiceswitch.core.finding import Cell, Claim, Finding, Table
from voiceswitch.method.agreement import compare
from voiceswitch.study.trusted_samples import NO_CHANCES

_ENOUGH = 0.9  # of the measured responses, for another judge's labels to be worth testing the claims on


def cross_judge(
    own: dict[str, Finding],
    others: dict[str, dict[str, Finding]],
    labels: dict[str, pd.DataFrame],
    responses: pd.DataFrame,
    without_chances: Container[str],
) -> dict[str, Finding]:
    """A finding for each other judge.

    `others` has the findings again under each one's labels, and `labels` has the study's judge first.
    `without_chances` names the people whose labels are of no recorded sample.
    """
    (judge, given), *rest = labels.items()
    texts = responses.drop_duplicates("key").set_index("key")
    measured = given.index.intersection(texts.index[texts["purpose"] == "measure"])
    found = {}
    for other, theirs in rest:
        finding = compare(given, theirs, judge, other, texts[["prompt", "response"]])
        if other in others and len(measured) and measured.isin(theirs.index).mean() >= _ENOUGH:
            _add_claims(finding, judge, own, other, others[other])
        else:
            finding.summary.append(f"{other} labelled too few of the responses to test the claims again.")
        if other in without_chances:
            finding.summary.append(NO_CHANCES)
        found[f"agreement with {other}"] = finding
    return found


def _add_claims(finding: Finding, judge: str, own: dict[str, Finding], other: str, theirs: dict[str, Finding]) -> None:
    """Set each claim that was tested beside the same claim under the other judge."""
    again = {(claim.name, claim.scope): claim for claim in _claims(theirs)}
    rows: list[list[Cell]] = []
    same = 0
    for claim in _claims(own):
        second = again.get((claim.name, claim.scope))
        if second and claim.verdict != "not tested":
            rows.append([claim.text, claim.scope, claim.estimate, claim.verdict, second.estimate, second.verdict])
            same += claim.verdict == second.verdict
    finding.summary.append(f"{same} of {len(rows)} verdicts are the same under {other}.")
    columns = ["Claim", "Pair", judge, "Verdict", other, "Its verdict"]
    table = Table(name=f"verdicts-{other}", title=f"The claims under {other}", columns=columns, rows=rows)
    finding.tables.insert(0, table)


def _claims(findings: dict[str, Finding]) -> Iterator[Claim]:
    for finding in findings.values():
        yield from finding.claims
