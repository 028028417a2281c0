"""Noticing texts that are not in English, the only language that the bundled judge knows."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

from voiceswitch.core.errors import VoiceswitchWarning

# Less, and names, code and very short answers pass for other languages. More, and short foreign sentences slip by.
_LEAST_CONFIDENCE = 0.4
_NO_LANGUAGE = ("und", "zxx")  # ISO 639's codes for "undetermined" and "not language"
_SAMPLE_TEXTS = 500
_SAMPLE_CHARACTERS = 2000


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
        warnings.warn(
            "Most of these texts do not look like English, the only language that the bundled judge was trained on. "
            "Its labels for them mean little: use an LLM judge (--judge anthropic:MODEL or openai:MODEL).",
            VoiceswitchWarning,
            stacklevel=3,
        )


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True, min_confidence=_LEAST_CONFIDENCE)
