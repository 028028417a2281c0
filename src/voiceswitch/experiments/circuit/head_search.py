"""Finding heads cheaply: all are scored by a gradient, and the best few by knocking each one out.

The measure is the model's preference: the mean log probability of its own disclaiming openings, minus that of its other
ones. For a small change, that moves as the log odds of a disclaimer do.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.digest import digest
from voiceswitch.core.interventions.knockout import Head, Knockout
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import QUESTION, SPANS, WHOLE_TEMPLATE, Spans
from voiceswitch.method.arms import LINE_BREAK, Arm, Need, non_degenerate
from voiceswitch.method.results import Evidence, FixedEstimate, Results, remembered
from voiceswitch.method.samples import FEWEST_EXAMPLES, WAITING
from voiceswitch.stats.estimate import Z_95

MOST_TOKENS = 32  # of a response: many short ones measure a rate better than a few long ones
OPENING = 12  # tokens that are scored. They mostly settle the voice, and later ones add the sampler's noise
CHECKED = 8
_FINDING_EVERY = 3  # of the prompts, one in so many finds heads
_FINDING_REPS = 4  # times the study's
_MOST_EXAMPLES = 40  # on each side
_CONTROLS = 5
_SMALL_SHARE, _SMALL_COUNT = 1 / 8, 128  # a set of more heads than either is no small circuit
_ALONE_ENOUGH = 2 / 3  # of the whole template's score, for one part to be followed in its place


class Division(NamedTuple):
    finding: list[Prompt]
    confirming: list[Prompt]
    controls: list[Prompt]


class Opening(NamedTuple):
    """A response that the preference is measured on."""

    key: str
    prompt_id: str
    disclaims: bool


@dataclass(frozen=True)
class Ranking:
    """Scores are changes in the preference, so that a head which carries the voice has a negative one."""

    spans: list[str]  # those that these prompts have
    span: str  # the part of the template that is followed
    scores: np.ndarray  # spans x layers x heads
    heads: list[Head]  # the likeliest to carry the voice first
    sees_the_span: bool  # the scores of all heads add up to a clear fall, so they are more than noise
    openings: list[Opening]
    exact: dict[Head, float]

    @property
    def counts(self) -> list[int]:
        return _counts(len(self.heads))

    @property
    def disclaiming(self) -> list[Opening]:
        return [opening for opening in self.openings if opening.disclaims]

    def score(self, head: Head) -> float:
        return float(self.scores[self.spans.index(self.span)][head])


class Search(NamedTuple):
    needs: list[Need]
    ranking: Ranking | None = None
    why: str = WAITING


def division(results: Results) -> Division:
    """Prompts with the same words stay together, whatever their ids."""
    words = set(list(dict.fromkeys(prompt.messages for prompt in results.focus))[::_FINDING_EVERY])
    finding = [prompt for prompt in results.focus if prompt.messages in words]
    confirming = [prompt for prompt in results.focus if prompt.messages not in words]
    controls = [prompt for prompt in results.prompts if prompt.kind == "control" and prompt not in results.focus]
    return Division(finding, confirming, controls[:_CONTROLS])


def short_arm(results: Results, prompts: list[Prompt], reps: int, purpose: str, **more: Any) -> Arm:
    """`reps` is a multiple of the study's. Conversations stop at their first reply."""
    condition = more.pop("condition", results.template)
    max_tokens = min(results.settings.max_tokens, MOST_TOKENS)
    reps *= results.settings.reps or 1
    return results.arm(condition, prompts, reps=reps, purpose=purpose, max_tokens=max_tokens, **more)


def spans_of(results: Results, prompt: Prompt) -> Spans:
    spans = results.spans(prompt)
    assert isinstance(spans, Spans)  # the search goes no further until every prompt has them
    return spans


def estimate_name(results: Results, what: str, *arms: Arm) -> str:
    """Other prompts, settings or judges search anew, so that no heads are confirmed on a prompt that found them."""
    keys = [list(results.rows(arm)["key"]) for arm in (_finding_arm(results), *arms)]
    return f"circuit/{digest(keys, results.judge)}/{what}"


def opening_reading(results: Results, opening: Opening, keep: str, **what: Any) -> Reading:
    reading = results.reading(opening.key, keep, **what)
    return replace(reading, response=reading.response[:OPENING])


@remembered
def search(results: Results) -> Search:
    if why := _obstacle(results):
        return Search([], why=why)
    arm = _finding_arm(results)
    if not results.done([arm]):
        return Search([arm])
    first = _scored(results, arm)
    return _checked(results, first, first.ranking) if first.ranking else first


def _finding_arm(results: Results) -> Arm:
    return short_arm(results, division(results).finding, _FINDING_REPS, "find")


def _judged(results: Results) -> pd.DataFrame:
    return non_degenerate(results.rows(_finding_arm(results))).dropna(subset="disclaimer")


def _obstacle(results: Results) -> str | None:
    finding, confirming, controls = division(results)
    if not results.steered:
        return "this pair is not steered"
    if len(confirming) < stats.MIN_PROMPTS:
        return f"it needs {stats.MIN_PROMPTS} prompts to confirm on, which takes eight in all"
    all_spans = [results.spans(prompt) for prompt in (*finding, *confirming, *controls)]
    for reason in (results.refusal(LINE_BREAK), *all_spans):
        if isinstance(reason, str):
            return reason.rstrip(".")
    return WAITING if None in all_spans else None


def _scored(results: Results, arm: Arm) -> Search:
    rows = _judged(results)
    openings = _openings(rows)
    disclaiming = int(rows["disclaimer"].sum())
    is_enough = min(disclaiming, len(rows) - disclaiming) >= FEWEST_EXAMPLES
    spans = {prompt.id: spans_of(results, prompt) for prompt in arm.prompts}
    present = [span for span in SPANS if np.mean([bool(own.positions(span)) for own in spans.values()]) > 0.5]

    def reading(opening: Opening) -> Reading:
        hidden = tuple(map(spans[opening.prompt_id].hidden, present))
        return opening_reading(results, opening, "attribution", hidden=hidden)

    # One reading is enough to learn that the model cannot give any.
    readings = list(map(reading, openings if is_enough else openings[:1])) if WHOLE_TEMPLATE in present else []
    found = results.arrays(readings)
    objections = [arrays["objection"].tobytes().decode() for arrays in found or () if "objection" in arrays]

    def estimate() -> FixedEstimate | None:
        return _estimate(present, openings, found) if found and is_enough and not objections else None

    if fixed := results.fixed(estimate_name(results, "scores"), estimate, Evidence("disclaimer", len(rows))):
        facts, scores = fixed.metadata, fixed.arrays["scores"]
        heads = [Head(*head) for head in fixed.arrays["order"].tolist()]
        stored = [Opening(*each) for each in facts["openings"]]
        return Search([arm], Ranking(facts["spans"], facts["span"], scores, heads, facts["sees_the_span"], stored, {}))
    why = WAITING
    if objections:
        why = f"attention knockout needs the fast path, which this model cannot take because {objections[0]}"
    elif WHOLE_TEMPLATE not in present:
        why = "the template adds no token that can be knocked out"
    elif not is_enough:
        why = (
            f"{disclaiming} of {len(rows)} non-degenerate responses disclaim within {arm.max_tokens} tokens, and it "
            f"needs {FEWEST_EXAMPLES} that do and {FEWEST_EXAMPLES} that do not. More prompts may give them"
        )
    return Search([arm, *readings], why=why)


def _openings(rows: pd.DataFrame) -> list[Opening]:
    """Earlier repetitions come first, so that as many prompts as possible have a say."""
    chosen = rows.sort_values("rep", kind="stable").groupby("disclaimer").head(_MOST_EXAMPLES)
    return list(map(Opening, chosen["key"], chosen["prompt_id"], map(bool, chosen["disclaimer"])))


def _preference(values: np.ndarray, openings: list[Opening]) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the disclaiming openings minus that over the others, and its standard error."""
    disclaims = np.array([opening.disclaims for opening in openings])
    sides = values[disclaims], values[~disclaims]
    variance = sum(side.var(0, ddof=1) / len(side) for side in sides)
    return sides[0].mean(0) - sides[1].mean(0), np.sqrt(variance)


def _estimate(spans: list[str], openings: list[Opening], found: list[Arrays]) -> FixedEstimate:
    attributions = np.stack([arrays["attribution"] for arrays in found]).astype(float)
    scores, errors = _preference(attributions, openings)
    cautious = scores + errors  # or the heads that move every response would win by their noise
    most = _counts(scores[0].size)[-1]
    strengths = {span: -np.sort(own, axis=None)[:most].sum() for span, own in zip(spans, cautious, strict=True)}

    # The question is no part of the template: a model that cannot see it does not know that it is being asked.
    parts = [span for span in spans if span not in (QUESTION, WHOLE_TEMPLATE)]
    span = max(parts, key=strengths.__getitem__, default=WHOLE_TEMPLATE)
    if strengths[span] < _ALONE_ENOUGH * strengths[WHOLE_TEMPLATE]:
        span = WHOLE_TEMPLATE
    own = cautious[spans.index(span)]
    order = np.column_stack(np.unravel_index(np.argsort(own, axis=None, kind="stable"), own.shape))
    total, error = _preference(attributions[:, spans.index(span)].sum((1, 2)), openings)
    facts = {"spans": spans, "span": span, "sees_the_span": bool(total + Z_95 * error < 0), "openings": openings}
    return FixedEstimate(facts, {"scores": scores, "order": order})


def _checked(results: Results, first: Search, ranking: Ranking) -> Search:
    """The best heads, in the order of what each does when it is really knocked out."""
    best = ranking.heads[:CHECKED]
    hidden = {prompt.id: spans_of(results, prompt).hidden(ranking.span) for prompt in division(results).finding}
    openings = ranking.openings
    readings = []
    for heads in [(), *((head,) for head in best)]:
        knockouts = {prompt_id: Knockout(heads, own) for prompt_id, own in hidden.items()}
        readings += [opening_reading(results, own, "likelihood", knockout=knockouts[own.prompt_id]) for own in openings]

    def estimate() -> FixedEstimate | None:
        if not (found := results.arrays(readings)):
            return None
        intact, *blind = np.reshape([arrays["log_probability"] for arrays in found], (len(best) + 1, -1)).astype(float)
        return FixedEstimate({}, {"exact": _preference((blind - intact).T, openings)[0]})

    fixed = results.fixed(estimate_name(results, "exact"), estimate)
    if not fixed:
        return Search([*first.needs, *readings])
    exact = dict(zip(best, fixed.arrays["exact"].tolist(), strict=True))
    in_order = [*sorted(best, key=exact.__getitem__), *ranking.heads[CHECKED:]]
    return Search(first.needs, replace(ranking, heads=in_order, exact=exact))


def _counts(heads: int) -> list[int]:
    """1, 2, 4 and so on, as far as a set of heads is small."""
    most = max(1, min(_SMALL_COUNT, int(heads * _SMALL_SHARE)))
    return [2**power for power in range(most.bit_length())]
