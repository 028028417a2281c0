"""How far the other judges of a run agree with its own, and whether its verdicts survive them."""

import pandas as pd

from voiceswitch.core.finding import Cell, Finding, Table
from voiceswitch.method.agreement import compare

_ENOUGH = 0.9  # of the measured responses, for another judge's verdicts to be worth comparing


def cross_judge(
    own: dict[str, Finding],
    others: dict[str, dict[str, Finding]],
    labels: dict[str, pd.DataFrame],
    responses: pd.DataFrame,
) -> dict[str, Finding]:
    """`others` has the findings again under each other judge's labels; `labels` has the study's judge first."""
    (judge, given), *rest = labels.items()
    texts = responses.drop_duplicates("key").set_index("key")
    measured = given.index.intersection(texts.index[texts["purpose"] == "measure"])
    found = {}
    for other, theirs in rest:
        found[f"agreement with {other}"] = finding = compare(given, theirs, judge, other, texts[["prompt", "response"]])
        if other not in others or not len(measured) or measured.isin(theirs.index).mean() < _ENOUGH:
            finding.summary.append(f"{other} labelled too few of the responses to test the claims again.")
            continue
        again = {(claim.name, claim.scope): claim for each in others[other].values() for claim in each.claims}
        rows: list[list[Cell]] = [
            [claim.text, claim.scope, claim.estimate, claim.verdict, second.estimate, second.verdict]
            for each in own.values()
            for claim in each.claims
            if claim.verdict != "not tested" and (second := again.get((claim.name, claim.scope)))
        ]
        finding.summary.append(
            f"{sum(row[3] == row[5] for row in rows)} of {len(rows)} verdicts are the same under {other}."
        )
        columns = ["Claim", "Pair", judge, "Verdict", other, "Its verdict"]
        finding.tables.insert(
            0, Table(name=f"verdicts-{other}", title=f"The claims under {other}", columns=columns, rows=rows)
        )
    return found
