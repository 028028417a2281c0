"""Noticing texts that are not in English, the only language that the bundled judge knows."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from voiceswitch.core.errors import VoiceswitchWarning

# Less, and names, code and very short answers pass for other languages. More, and short foreign sentences slip by.
_LEAST_CONFIDENCE = 0.4
_NO_LANGUAGE = ("und", "zxx")  # ISO 639's codes for "undetermined" and "not language"
_SAMPLE_TEXTS = 500
_SAMPLE_CHARACTERS = 2000
_MOST = "Most of these texts"
_NOT_ENGLISH = (
    "not look like English, the only language that the bundled judge was trained on. "
    "Its labels for them mean little: use an LLM judge (--judge anthropic:MODEL or openai:MODEL)."
)


def is_english(text: str) -> bool | None:
    """Tell whether a text is in English. None where that is unclear, as with a name, a number or code."""
    language, _ = _identifier().classify(text[:_SAMPLE_CHARACTERS])
    if language in _NO_LANGUAGE:
        return None
    return language == "en"


def warn_unless_english(texts: Sequence[str]) -> None:
    """Warn if, in an even sample of the texts, other languages outnumber English and make up over a quarter."""
    step = max(1, len(texts) // _SAMPLE_TEXTS)
    answers = [is_english(text) for text in texts[::step]]
    english, other = answers.count(True), answers.count(False)
    if other > english and other > len(answers) / 4:
        warnings.warn(f"{_MOST} do {_NOT_ENGLISH}", VoiceswitchWarning, stacklevel=3)


def warn_of_foreign(count: int, total: int, group: str | None = None) -> None:
    """Warn if any of the texts, or of a group's, are in another language."""
    if count:
        warnings.warn(foreign_warning(count, total, group), VoiceswitchWarning, stacklevel=3)


def foreign_warning(count: int, total: int, group: str | None) -> str:
    where = f"In {group}, " if group else ""
    verb = "does" if count == 1 else "do"
    return f"{where}{count:,} of {total:,} responses {verb} {_NOT_ENGLISH}"


@contextmanager
def without_general_warning() -> Iterator[None]:
    """Silence `warn_unless_english`, for a caller that has given exact counts."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MOST, VoiceswitchWarning)
        yield


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True, min_confidence=_LEAST_CONFIDENCE)
