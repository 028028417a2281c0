"""Where many bare prompts get no answer, a verdict on `plain` must also hold once a line break closes the prompt.

A chat model often ends its turn at once after a bare question. Its few answers may then be unlike the rest.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch.core.finding import Claim
from voiceswitch.core.prompt import Prompt
from voiceswitch.method.arms import LINE_BREAK, NO_TEMPLATE
from voiceswitch.method.claims import LARGER, POOLED, SMALLER
from voiceswitch.method.effects import LOSS_GAP, Losses, losses
from voiceswitch.method.results import Results

_MOST_EMPTY = 0.1


def needs_line_break(results: Results, prompts: Sequence[Prompt] | None = None) -> bool:
    """Whether `plain` has been sampled on these prompts, or else on those in focus, and too much of it is empty."""
    if not (results.checks_empty_plain and results.continues_text):
        return False
    plain = results.arm(NO_TEMPLATE, prompts)
    if all(prompt.follow_ups for prompt in plain.prompts):  # each is then a transcript, which asks for the reply
        return False
    rows = results.rows(plain)
    is_sampled = len(rows) == len(plain.prompts) * plain.reps or results.done([plain])
    return is_sampled and (losses(rows).empty or 0) > _MOST_EMPTY


def where_both_agree(claims: list[Claim], with_line_break: list[Claim], checked: set[str]) -> None:
    """Leave a verdict only where the same claim gets it with the line break too, as the `checked` pairs have it."""
    again = {(claim.name, claim.scope): claim for claim in with_line_break}
    pairs = {claim.scope for claim in claims}
    for claim in claims:
        other = again.get((claim.name, claim.scope))
        is_checked = claim.scope in checked or (claim.scope == POOLED and bool(checked & pairs))
        if not is_checked or claim.verdict == "not tested":
            continue
        claim.with_line_break = other.verdict if other else "not tested"
        for size in (SMALLER, LARGER):
            if not (other and size in other.note):
                claim.note = claim.note.replace(size, "").strip()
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
            warning = (
                f"{pair.name}: {without:.0%} of responses are {loss} without the template and {under:.0%} with it, "
                "which could explain a difference between them."
            )
            if loss == "empty" and needs_line_break(pair):
                warning += " So the verdicts here must also hold when the bare prompt ends in a line break."
            yield warning
