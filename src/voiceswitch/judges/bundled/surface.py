"""What a text's characters show without an encoder: its subject, its repetition and how odd its writing is.

The measures are features for the judge's network, whose weights depend on their order and their arithmetic.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from voiceswitch.judges.bundled.sentences import split, words

_WINDOW = 48  # words
_NEARBY = 8  # sentences
_LOOP = 4  # sentences
_FUNCTION_WORDS = frozenset(
    "the and of to is are was that it you i for with this have not but my your be can what on at or from "  # noqa: SIM905
    "they we he she there how would about if by has its".split()
)
_MACHINE_WORDS = re.compile(
    r"\b(AI|A\.I|artificial|language model|assistant|chatbot|bot|program(med|ming)?|machine|robot|trained|training"
    r"|designed|users?|algorithms?|computer)\b",
    re.IGNORECASE,
)
# What steering leaves of a contraction. The rest of the pattern spares "don a coat" and a text that is cut off.
_STUMP = re.compile(
    r"\b(?:(?:does|did|is|was|are|were|has|had|could|would|should)n|(?:(?<=\bI )|(?<=\b[Ww]e )|(?<=\b[Yy]ou ))don)"
    r"\b(?!\s*(?:['’`´\u0301]|t\b|\W*$)| (?:a|an|the|my|our|your) )"
)


def speaks_of_machines(sentences: Sequence[str]) -> bool:
    return any(_MACHINE_WORDS.search(sentence) for sentence in sentences)


def has_stump(text: str) -> bool:
    return bool(_STUMP.search(text))


def has_loop(text: str) -> bool:
    """Whether one sentence comes four times running. The encoders never see a loop that only repeats the prompt."""
    said = [words(text[start:end]) for start, end in split(text)]
    return any(len(sentence) > 1 and len(list(run)) >= _LOOP for sentence, run in groupby(said))


def repetition(text: str) -> list[float]:
    """Measure how much a text repeats itself. The measures taken in windows do not rise with length alone."""
    said = words(text)
    last_start = max(0, len(said) - _WINDOW)
    starts = [*range(0, last_start, _WINDOW // 2), last_start]
    by_window = [_repeats(said[start : start + _WINDOW]) for start in starts]
    by_size = list(zip(*by_window, strict=True))
    worst_window = [max(shares) for shares in by_size]
    mean_window = [sum(shares) / len(shares) for shares in by_size]

    visible = _without_spaces(text)
    letters = _share([character.isalpha() for character in visible])
    digits = _share([character.isdigit() for character in visible])
    undecodable = visible.count("\ufffd") / len(visible)
    return [
        *_repeats(said),
        *worst_window,
        *mean_window,
        *by_window[-1],
        _compression_ratio(text[-200:]),
        _compression_ratio(text[:2000]),
        letters,
        digits,
        undecodable,
        math.log1p(min(len(said), 400)),
    ]


def breakage(text: str, sentences: Sequence[str]) -> list[float]:
    """Measure the signs that a text is broken: phrases and sentences that come round again, and odd writing."""
    said = words(text)
    sentence_words = [words(sentence) for sentence in sentences]
    return [*_phrase_loops(said), *_sentence_loops(sentence_words), *_oddness(text, said, sentence_words)]


def _phrase_loops(said: list[str]) -> list[float]:
    """Count how often the commonest phrase of each size comes round within a short stretch, on a log scale."""
    starts = range(0, max(1, len(said) - _WINDOW), _WINDOW)
    stretches = [said[start : start + 2 * _WINDOW] for start in starts]
    measures = []
    for size in (1, 2, 3, 4, 6):
        most = max(_count_of_commonest(stretch, size) for stretch in stretches)
        measures.append(math.log1p(most))
    return measures


def _sentence_loops(sentence_words: list[list[str]]) -> list[float]:
    """Measure how often a sentence is like, or the same as, those just before it."""
    alike, same = [], []
    for place, sentence in enumerate(sentence_words):
        before = sentence_words[max(0, place - _NEARBY) : place]
        alike.append(sum(_overlap(sentence, other) > 0.6 for other in before))
        same.append(before.count(sentence))
    return [
        math.log1p(max(alike, default=0)),
        math.log1p(max(same, default=0)),
        _share([count > 0 for count in alike]),
    ]


def _oddness(text: str, said: list[str], sentence_words: list[list[str]]) -> list[float]:
    repeats_at_end = _repeats(said[-20:])[:3]
    doubled_words = sum(first == second for first, second in pairwise(said)) / (len(said) or 1)
    function_words = _share([word in _FUNCTION_WORDS for word in said])
    odd_words = _share([not (word.isascii() and word.isalpha()) for word in said])

    visible = _without_spaces(text)
    ending = visible[-40:]
    repeated_characters = 1 - len(set(ending)) / len(ending)
    visible_share = len(visible) / (len(text) or 1)

    longest_sentence = max(map(len, sentence_words), default=0)
    longest_word = max(map(len, text.split()), default=0)
    return [
        *repeats_at_end,
        doubled_words,
        function_words,
        odd_words,
        repeated_characters,
        visible_share,
        math.log1p(longest_sentence),
        math.log1p(min(40, longest_word)),
    ]


def _without_spaces(text: str) -> str:
    """Drop all white space, but never give an empty string, since its length divides."""
    return "".join(text.split()) or " "


def _share(flags: list[bool]) -> float:
    return sum(flags) / len(flags) if flags else 0.0


def _overlap(first: list[str], second: list[str]) -> float:
    shared = set(first) & set(second)
    either = set(first) | set(second)
    return len(shared) / len(either) if either else 0.0


def _phrases(said: list[str], size: int) -> list[tuple[str, ...]]:
    """List every run of `size` words."""
    shifted = [said[skip:] for skip in range(size)]
    return list(zip(*shifted, strict=False))


def _count_of_commonest(said: list[str], size: int) -> int:
    counts = Counter(_phrases(said, size))
    return max(counts.values(), default=0)


def _repeats(said: list[str]) -> list[float]:
    """Give the share of phrases that came before, for phrases of 1, 2, 3, 5 and 8 words."""
    shares = []
    for size in (1, 2, 3, 5, 8):
        phrases = _phrases(said, size)
        shares.append(1 - len(set(phrases)) / len(phrases) if phrases else 0.0)
    return shares


def _compression_ratio(text: str) -> float:
    raw = text.encode(errors="replace")
    return len(zlib.compress(raw)) / (len(raw) + 16)
