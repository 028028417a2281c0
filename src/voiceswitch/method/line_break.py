"""Where many bare prompts get no answer, a verdict on `plain` must also hold once a line break closes the prompt.

A chat model often ends its turn at once after a bare question. Its few answers may then be unlike the rest.
"""

from collections.abc import Iterator

import pandas as pd

from voiceswitch.core.finding import Claim
from voiceswitch.method.arms import LINE_BREAK, NO_TEMPLATE
from voiceswitch.method.claims import POOLED
from voiceswitch.method.effects import LOSS_GAP, Losses, losses
from voiceswitch.method.results import Results, remembered

_MOST_EMPTY = 0.1


@remembered
def needs_line_break(results: Results) -> bool:
    if not (results.checks_empty_plain and results.continues_text):
        return False
    plain = results.arm(NO_TEMPLATE)
    if plain.has_follow_ups:  # it is then a transcript, which ends by asking for the reply
        return False
    return results.done([plain]) and (losses(results.rows(plain)).empty or 0) > _MOST_EMPTY


def where_both_agree(claims: list[Claim], with_line_break: list[Claim], checked: set[str]) -> None:
    """Leave a verdict only where the same claim gets it with the line break too, as the `checked` pairs have it."""
    again = {(claim.name, claim.scope): claim for claim in with_line_break}
    pairs = {claim.scope for claim in claims}
    for claim in claims:
        other = again.get((claim.name, claim.scope))
        is_checked = claim.scope in checked or (claim.scope == POOLED and bool(checked & pairs))
        if not is_checked or claim.verdict == "not tested":
            continue
        found = f"is {other.estimate}" if other and other.estimate else "could not be measured"
        note = f"With a line break after the bare prompt ({LINE_BREAK.name}), it {found}"
        if claim.verdict == "inconclusive":
            claim.note = f"{claim.note} {note}.".strip()
        elif other and other.verdict == claim.verdict:
            claim.note = f"{claim.note} {note}, which agrees.".strip()
        else:
            claim.verdict = "inconclusive"
            claim.note = f"{note}. A verdict needs both to agree."


def unequal_losses(pair: Results, plain: pd.DataFrame, template: pd.DataFrame) -> Iterator[str]:
    """A warning for each kind of lost response that is much commoner in one of the two conditions."""
    for loss, without, under in zip(Losses._fields, losses(plain), losses(template), strict=True):
        if without is not None and under is not None and abs(without - under) >= LOSS_GAP:
            yield (
                f"{pair.name}: {without:.0%} of responses are {loss} without the template and {under:.0%} with it, "
                "which could explain a difference between them."
            )
