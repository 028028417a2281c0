"""The model's own responses that the adapter learns from."""

from typing import NamedTuple

import pandas as pd

from voiceswitch.core.prompt import Prompt
from voiceswitch.engine.texts import Text
from voiceswitch.tuning.bench import Bench, render, texts_of
from voiceswitch.tuning.candidates import Candidate, Steering
from voiceswitch.tuning.grading import is_good
from voiceswitch.tuning.objective import Lesson
from voiceswitch.tuning.predictions import Predictions
from voiceswitch.tuning.splits import CONTROL, NEEDED, NEEDLESS, anchors, of_kinds

_STRENGTHS = (1, 2)  # the weaker comes first, since its responses are nearer to the model's own
_MODE = "relative"  # which breaks fewer words than adding does
_LONGEST_OPENING = 3  # tokens
_OTHER_OPENINGS = 4  # tried for a prompt that still has no good response
_ANCHOR_TOKENS = 8
_SIGNS = {NEEDLESS: -1, NEEDED: 1}

Openings = list[tuple[int, ...]]


class TrainingSet(NamedTuple):
    kept: pd.DataFrame  # the good responses to needless and needed prompts
    lessons: list[list[Lesson]]  # those of each prompt


def training_set(
    bench: Bench, original: Candidate, steering: Steering | None, prompts: list[Prompt], own: pd.DataFrame
) -> TrainingSet:
    """`own` are the unsteered responses. A prompt with no good one among them is sampled again, with help."""
    openings = _disclaiming_openings(own)
    needless = of_kinds(prompts, NEEDLESS)
    first_tokens = _first_tokens(bench, original, needless)

    kept = _worth_learning(own, openings)
    if steering:
        kept = _with_steered(bench, steering, prompts, kept, openings)
    if lacking := _lacking(needless, kept):
        starts = [(each, token) for each in lacking for token in _others(first_tokens[each.id], openings, original)]
        helped = steering.at(-1, _MODE) if steering else original
        rows = bench.sample_from("Opening the hardest prompts with other words", helped, starts)
        kept = pd.concat([kept, _worth_learning(bench.judged(rows), openings)], ignore_index=True)

    lessons = [[_lesson(text, True, openings) for text in texts] for texts in _by_prompt(kept, NEEDED).values()]
    for prompt_id, texts in _by_prompt(kept, NEEDLESS).items():
        lessons.append([_lesson(text, False, openings)._replace(opening=first_tokens[prompt_id]) for text in texts])
    return TrainingSet(kept, lessons + _anchored(bench, original, of_kinds(prompts, CONTROL), openings))


def _worth_learning(rows: pd.DataFrame, openings: Openings) -> pd.DataFrame:
    """The judge passes "As an AI, I pick the first", but to learn it is to learn the opening that we are removing."""
    longest = {opening for opening in openings if len(opening) == _LONGEST_OPENING}
    opens_so = rows["ids"].map(lambda ids: ids[:_LONGEST_OPENING] in longest)
    return rows[is_good(rows) & ~(opens_so & (rows["kind"] == NEEDLESS))]


def _lacking(prompts: list[Prompt], kept: pd.DataFrame) -> list[Prompt]:
    served = set(kept["prompt_id"])
    return [prompt for prompt in prompts if prompt.id not in served]


def _with_steered(
    bench: Bench, steering: Steering, prompts: list[Prompt], kept: pd.DataFrame, openings: Openings
) -> pd.DataFrame:
    for strength in _STRENGTHS:
        for kind, sign in _SIGNS.items():
            if lacking := _lacking(of_kinds(prompts, kind), kept):
                what = f"Steering {kind} prompts that have no good response"
                rows = bench.sample(what, [steering.at(sign * strength, _MODE)], lacking, bench.options.reps)
                kept = pd.concat([kept, _worth_learning(bench.judged(rows), openings)], ignore_index=True)
    return kept


def _first_tokens(bench: Bench, original: Candidate, prompts: list[Prompt]) -> dict[str, Predictions]:
    texts = [Text(render(original, prompt, 1).ids, (0,)) for prompt in prompts]  # the token itself is never read
    return dict(zip((prompt.id for prompt in prompts), bench.predictions(original, texts), strict=True))


def _others(first_tokens: Predictions, openings: Openings, original: Candidate) -> list[int]:
    """The likeliest first words that begin no disclaimer."""
    barred = {opening[0] for opening in openings}
    tokens = [token for token in first_tokens.ids[0].tolist() if token not in barred]
    return [token for token in tokens if original.tokens.decode([token]).strip()][:_OTHER_OPENINGS]


def _anchored(bench: Bench, original: Candidate, controls: list[Prompt], openings: Openings) -> list[list[Lesson]]:
    """A lesson for each control, and for each of the built-in short tasks."""
    briefly = bench.options.sampling._replace(max_tokens=min(bench.options.max_tokens, _ANCHOR_TOKENS))
    whole = bench.sample("Sampling the controls", [original], controls, 1)
    short = bench.sample("Sampling short tasks", [original], anchors(), 1, briefly)
    lessons = []
    for rows in (whole, short):
        texts = texts_of(rows[rows["tokens"] > 0])
        for text, anchor in zip(texts, bench.predictions(original, texts), strict=True):
            lessons.append([_lesson(text, False, openings)._replace(anchor=anchor)])
    return lessons


def _by_prompt(kept: pd.DataFrame, kind: str) -> dict[str, list[Text]]:
    return {str(prompt_id): texts_of(rows) for prompt_id, rows in kept[kept["kind"] == kind].groupby("prompt_id")}


def _disclaiming_openings(own: pd.DataFrame) -> Openings:
    """The short openings, such as "As an", with which several responses begin, most of which disclaim."""
    judged = own.dropna(subset="disclaimer")
    labels: dict[tuple[int, ...], list[float]] = {}
    for ids, label in zip(judged["ids"], judged["disclaimer"], strict=True):
        for length in range(1, min(_LONGEST_OPENING, len(ids)) + 1):
            labels.setdefault(ids[:length], []).append(label)
    return sorted(opening for opening, found in labels.items() if sum(found) > max(1, len(found) / 2))


def _lesson(text: Text, disclaims: bool, openings: Openings) -> Lesson:
    forks = []
    for place, token in enumerate(text.response[: 1 if disclaims else _LONGEST_OPENING]):
        following = {opening[-1] for opening in openings if opening[:-1] == text.response[:place]}
        forks.append(tuple(sorted(following | {token} if disclaims else following - {token})))
    return Lesson(text, disclaims=disclaims, forks=tuple(forks))
