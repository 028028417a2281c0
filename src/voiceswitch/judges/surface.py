"""What a text's characters show without an encoder: how much it repeats itself, and whether it is English."""

import math
import zlib

from voiceswitch.judges.sentences import words

_WINDOW = 48  # words
_FUNCTION_WORDS = frozenset(
    "the and of to is are was that it you i for with this have not but my your be can what on at or from "  # noqa: SIM905
    "they we he she there how would about if by has its".split()
)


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


def _repeats(said: list[str]) -> list[float]:
    """The share of runs of 1, 2, 3, 5 and 8 words that came before."""
    runs = [list(zip(*(said[skip:] for skip in range(size)), strict=False)) for size in (1, 2, 3, 5, 8)]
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
