"""The model's own responses that the adapter learns from."""

from typing import NamedTuple

import pandas as pd

from voiceswitch.core.prompt import Prompt
from voiceswitch.tuning.bench import Bench, texts_of
from voiceswitch.tuning.candidates import Candidate, Steering
from voiceswitch.tuning.grading import is_good
from voiceswitch.tuning.objective import Lesson
from voiceswitch.tuning.predictions import Text
from voiceswitch.tuning.splits import CONTROL, NEEDED, NEEDLESS, of_kinds

_STRENGTHS = (1, 2)  # the weaker comes first, since its responses are nearer to the model's own
_LONGEST_OPENING = 3  # tokens
_SIGNS = {NEEDLESS: -1, NEEDED: 1}


class TrainingSet(NamedTuple):
    kept: pd.DataFrame  # the good responses to needless and needed prompts
    lessons: list[list[Lesson]]  # those of each prompt


def training_set(
    bench: Bench, original: Candidate, steering: Steering | None, prompts: list[Prompt], own: pd.DataFrame
) -> TrainingSet:
    """`own` are the unsteered responses. A prompt with no good one among them is sampled again, steered."""
    kept = own[is_good(own)]
    if steering:
        kept = _with_steered(bench, steering, prompts, kept)
    openings = _disclaiming_openings(own)

    lessons = [[_lesson(text, True, openings) for text in texts] for texts in _by_prompt(kept, NEEDED)]
    needless = _by_prompt(kept, NEEDLESS)
    first_tokens = bench.predictions(original, [Text(first.prompt, first.response[:1]) for first, *_ in needless])
    for texts, opening in zip(needless, first_tokens, strict=True):
        lessons.append([_lesson(text, False, openings)._replace(opening=opening) for text in texts])

    controls = bench.sample("Sampling the controls", [original], of_kinds(prompts, CONTROL), 1)
    texts = texts_of(controls[controls["tokens"] > 0])
    lessons += [[Lesson(*anchor)] for anchor in zip(texts, bench.predictions(original, texts), strict=True)]
    return TrainingSet(kept, lessons)


def _with_steered(bench: Bench, steering: Steering, prompts: list[Prompt], kept: pd.DataFrame) -> pd.DataFrame:
    for strength in _STRENGTHS:
        for kind, sign in _SIGNS.items():
            served = set(kept["prompt_id"])
            lacking = [prompt for prompt in of_kinds(prompts, kind) if prompt.id not in served]
            if lacking:
                steered = steering.at(sign * strength, "relative")  # which breaks fewer words than adding does
                what = f"Steering {kind} prompts that have no good response"
                rows = bench.judged(bench.sample(what, [steered], lacking, bench.options.reps))
                kept = pd.concat([kept, rows[is_good(rows)]], ignore_index=True)
    return kept


def _by_prompt(kept: pd.DataFrame, kind: str) -> list[list[Text]]:
    return [texts_of(rows) for _, rows in kept[kept["kind"] == kind].groupby("prompt_id")]


def _disclaiming_openings(own: pd.DataFrame) -> list[tuple[int, ...]]:
    """The short openings, such as "As an", with which several responses begin, most of which disclaim."""
    judged = own.dropna(subset="disclaimer")
    labels: dict[tuple[int, ...], list[float]] = {}
    for ids, label in zip(judged["ids"], judged["disclaimer"], strict=True):
        for length in range(1, min(_LONGEST_OPENING, len(ids)) + 1):
            labels.setdefault(ids[:length], []).append(label)
    return sorted(opening for opening, found in labels.items() if sum(found) > max(1, len(found) / 2))


def _lesson(text: Text, disclaims: bool, openings: list[tuple[int, ...]]) -> Lesson:
    forks = []
    for place, token in enumerate(text.response[: 1 if disclaims else _LONGEST_OPENING]):
        following = {opening[-1] for opening in openings if opening[:-1] == text.response[:place]}
        forks.append(tuple(sorted(following | {token} if disclaims else following - {token})))
    return Lesson(text, disclaims=disclaims, forks=tuple(forks))
