"""A contrast between two kinds of prompt, and what a change of format does to it."""

from typing import Literal, NamedTuple

from voiceswitch import stats
from voiceswitch.method.effects import Effect, RowsByCondition, among_answers, effect, per_trial, top_of

Survival = Literal[
    "survives", "changes size", "depends on format", "one format", "no contrast", "unsettled", "not tested"
]

NO_CONTRAST = "no contrast shows in either format"
SURVIVAL_IN_WORDS: dict[Survival, str] = {
    "survives": "the contrast survives the change of format",
    "changes size": "the contrast survives the change of format, though its size depends on it",
    "depends on format": "the contrast depends on the format, so it may be an artefact of the template",
    "one format": "the contrast shows in one format only, but these data cannot tell whether the formats differ",
    "no contrast": NO_CONTRAST,
    "unsettled": "many bare prompts got no answer, and the verdict is not shown to hold with a line break after them",
    "not tested": "no other format could be tried",
}


class KindContrast(NamedTuple):
    """One label's rate on the first kind of prompt, minus that on the second."""

    by_condition: dict[str, Effect]
    template_minus_plain: Effect | None
    survival: Survival


def kind_contrast(a: RowsByCondition, b: RowsByCondition, label: str, comparisons: int) -> KindContrast:
    by_condition = {condition: effect(a[condition], b[condition], label) for condition in a}
    if "plain" not in by_condition:
        return KindContrast(by_condition, None, "not tested")
    template, plain = by_condition["template"], by_condition["plain"]
    moved = _template_minus_plain(a, b, label, template.prompts)
    return KindContrast(by_condition, moved, _survival(template, plain, moved, comparisons))


def where_line_break_agrees(contrast: KindContrast, with_line_break: KindContrast) -> KindContrast:
    """Keep a verdict only as far as it also holds with a line break after the bare prompts."""
    verdicts = {contrast.survival, with_line_break.survival}
    survival: Survival = "unsettled"
    if len(verdicts) == 1:
        survival = contrast.survival
    elif verdicts == {"survives", "changes size"}:
        survival = "survives"
    return contrast._replace(survival=survival)


def _template_minus_plain(a: RowsByCondition, b: RowsByCondition, label: str, prompts: int) -> Effect:
    """The contrast under the template, minus the contrast without it."""
    estimates = []
    for sample_of in (among_answers, per_trial):
        under = sample_of(a["template"], label), sample_of(b["template"], label)
        without = sample_of(a["plain"], label), sample_of(b["plain"], label)
        estimates.append(stats.difference_of_differences(*under, *without, top=top_of(label)))
    of_answers, of_trials = estimates
    return Effect(of_answers, of_trials, prompts)


def _survival(template: Effect, plain: Effect, moved: Effect, comparisons: int) -> Survival:
    """What the change of format does to a contrast."""
    differs = moved.moves(comparisons)
    shows_in_both = any(template.shows(sign, comparisons) and plain.shows(sign, comparisons) for sign in (1, -1))
    if shows_in_both:
        return "changes size" if differs else "survives"
    if differs:
        return "depends on format"
    # A contrast that is significant in one format and not in the other has not thereby been shown to differ.
    if template.moves(2 * comparisons) or plain.moves(2 * comparisons):
        return "one format"
    return "no contrast"
