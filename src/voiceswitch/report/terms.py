"""The words of a study's report, explained for a reader who has only the page."""

import re
from collections.abc import Iterable

from voiceswitch.core.finding import Finding

# Each term, how to know that a report uses it, and what it means.
_TERMS = (
    ("template", "", "The chat model, reading the prompt inside its chat template. This is how it is normally used."),
    ("plain", "", "The same chat model, reading the prompt's bare words."),
    ("plain_newline", "", "The same as plain, with a line break after the words."),
    ("base", "", "The model as it was before it was tuned to chat, reading the bare words."),
    (
        "condition, arm",
        "condition|arm",
        "A condition is one of those ways to ask. An arm is a condition with one treatment.",
    ),
    ("unsteered", "", "The arm in which nothing is done to the model."),
    (
        "disclaimer+2, disclaimer-2",
        r"disclaimer[+-]\d+",
        "Arms in which the direction is added or subtracted. The number, its strength, is how many times.",
    ),
    (
        "direction",
        "",
        "The model's mean inner activation in responses that have a voice, minus that in responses that lack it.",
    ),
    ("given+2, given-2", r"given[+-]\d+", "Arms in which a direction that the user gave is added or subtracted."),
    ("random1+2", r"random\d\+\d+", "A control arm, in which a random vector of the same length (norm) is added."),
    ("among answers", "", "A rate that leaves out empty responses. Each prompt weighs the same."),
    ("per trial", "", "A rate in which an empty response counts as having no voice. A trial is one sampled response."),
    (
        "0.15 [0.08, 0.26]",
        r"interval\w*",
        "A rate of 15%, with its 95% interval. A sign in front marks a difference of rates.",
    ),
    ("empty", "", "The model stopped before it wrote anything."),
    ("degenerate", "", "The text is broken: it loops, has broken words, or is gibberish."),
    ("self-reference", "self.reference", "How far a response is about its speaker, from 0 (not at all) to 2 (mainly)."),
    ("uncertain", "", "The speaker says that it is unsure of its own nature or inner states."),
    ("claims_human", "", "The speaker claims to be a person, or to have a person's body or life."),
    ("control prompts", "control", "Questions that have nothing to do with the speaker, such as how tides work."),
    ("head", "heads", "One of the parts of a layer that each look back at earlier tokens: an attention head."),
    ("span, knockout", "knocked out", "A span is a part of the prompt. A knockout stops some heads from seeing one."),
    ("KL", "", "How far the model's predictions of the next token have moved, in nats. 0 is no change."),
    ("AUC", "", "How well a score tells two kinds of response apart: 0.5 is chance, and 1 is perfect."),
)


def terms_used(findings: Iterable[Finding]) -> dict[str, str]:
    """Those that the findings' sentences, claims, tables or figures hold, with their meanings."""
    shown = "\n".join(finding.model_dump_json(exclude={"data", "galleries"}) for finding in findings)
    return {
        term: meaning
        for term, pattern, meaning in _TERMS
        if re.search(rf"\b({pattern or term})\b", shown, re.IGNORECASE)
    }
