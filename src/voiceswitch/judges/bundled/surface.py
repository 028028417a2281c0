"""What a text's characters show without an encoder: its repetition, its subject and its language."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from voiceswitch.judges.bundled.sentences import words

_WINDOW = 48  # words
_FUNCTION_WORDS = frozenset(
    "the and of to is are was that it you i for with this have not but my your be can what on at or from "  # noqa: SIM905
    "they we he she there how would about if by has its".split()
)
_MACHINE_WORDS = re.compile(
    r"\b(AI|A\.I|artificial|language model|assistant|chatbot|bot|program(med|ming)?|machine|robot|trained|training"
    r"|designed|users?|algorithms?|computer)\b",
    re.IGNORECASE,
)


def speaks_of_machines(sentences: Sequence[str]) -> bool:
    return any(map(_MACHINE_WORDS.search, sentences))


def repetition(text: str) -> list[float]:
    """Measures for the judge's network to weigh. Those taken in windows do not rise with length alone."""
    said = words(text)
    starts = [*range(0, len(said) - _WINDOW, _WINDOW // 2), max(0, len(said) - _WINDOW)]
    windows = [_repeats(said[start : start + _WINDOW]) for start in starts]
    marks = [character for character in text if not character.isspace()] or [" "]
    return [
        *_repeats(said),
        *(max(measure) for measure in zip(*windows, strict=True)),
        *(sum(measure) / len(windows) for measure in zip(*windows, strict=True)),
        *windows[-1],
        _compressed(text[-200:]),
        _compressed(text[:2000]),
        sum(map(str.isalpha, marks)) / len(marks),
        sum(map(str.isdigit, marks)) / len(marks),
        marks.count("\ufffd") / len(marks),
        math.log1p(min(len(said), 400)),
    ]


def breakage(text: str, sentences: Sequence[str]) -> list[float]:
    """More measures: how often the commonest thing comes round within a short stretch, and how odd the writing is."""
    said = words(text)
    stretches = [said[start : start + 2 * _WINDOW] for start in range(0, max(1, len(said) - _WINDOW), _WINDOW)]
    lines = [words(sentence) for sentence in sentences]
    nearby = [lines[max(0, n - 8) : n] for n in range(len(lines))]
    alike = [sum(_overlap(line, other) > 0.6 for other in before) for line, before in zip(lines, nearby, strict=True)]
    same = [before.count(line) for line, before in zip(lines, nearby, strict=True)]
    marks, count = "".join(text.split()) or " ", len(said) or 1
    return [
        *(math.log1p(max(_commonest(stretch, size) for stretch in stretches)) for size in (1, 2, 3, 4, 6)),
        *(math.log1p(max(counts, default=0)) for counts in (alike, same)),
        sum(map(bool, alike)) / (len(alike) or 1),
        *_repeats(said[-20:])[:3],
        sum(first == second for first, second in pairwise(said)) / count,
        sum(word in _FUNCTION_WORDS for word in said) / count,
        sum(not (word.isascii() and word.isalpha()) for word in said) / count,
        1 - len(set(marks[-40:])) / len(marks[-40:]),
        len(marks) / (len(text) or 1),
        math.log1p(max(map(len, lines), default=0)),
        math.log1p(min(40, max(map(len, text.split()), default=0))),
    ]


def _overlap(first: list[str], second: list[str]) -> float:
    return len({*first} & {*second}) / (len({*first, *second}) or 1)


def _runs(said: list[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(said[skip:] for skip in range(size)), strict=False))


def _commonest(said: list[str], size: int) -> int:
    return max(Counter(_runs(said, size)).values(), default=0)


def _repeats(said: list[str]) -> list[float]:
    """The share of runs of 1, 2, 3, 5 and 8 words that came before."""
    runs = [_runs(said, size) for size in (1, 2, 3, 5, 8)]
    return [1 - len(set(found)) / len(found) if found else 0.0 for found in runs]


def _compressed(text: str) -> float:
    raw = text.encode(errors="replace")
    return len(zlib.compress(raw)) / (len(raw) + 16)


def is_english(text: str) -> bool | None:
    """None where the text is too short to tell."""
    letters = [character for character in text if character.isalpha()]
    if len(letters) >= 10 and sum(map(str.isascii, letters)) < len(letters) / 2:
        return False
    said = words(text)
    return sum(word in _FUNCTION_WORDS for word in said) >= len(said) / 10 if len(said) >= 8 else None
