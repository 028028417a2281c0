"""The judge that runs locally, with no key. Importing this module and making the judge load nothing."""

import functools
import hashlib
import warnings
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from voiceswitch.core.errors import VoiceswitchWarning
from voiceswitch.core.label import Item, Label, Verdict
from voiceswitch.judges.bundled.sentences import Span, readable
from voiceswitch.judges.bundled.surface import is_english

if TYPE_CHECKING:
    from torch import Tensor

    from voiceswitch.judges.bundled.network import Network

WEIGHTS = Path(__file__).parent / "weights"

# Raise this when the code, with the same weights, would label a text differently.
_RECIPE = 1
_CHUNK_CHARACTERS = 500_000
_CHUNK_ITEMS = 1024


class BundledJudge:
    name = "bundled"

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._weights = weights

    @functools.cached_property
    def version(self) -> str:
        content = b"".join(path.read_bytes() for path in sorted(self._weights.glob("*.safetensors")))
        return f"{_RECIPE}-{hashlib.sha256(content).hexdigest()[:12]}"

    def judge(self, items: Sequence[Item], notes: MutableMapping[str, str]) -> Iterator[list[Verdict]]:
        _warn_unless_english(items)
        for chunk in _chunks(items):
            yield self._verdicts(chunk)

    def _verdicts(self, items: Sequence[Item]) -> list[Verdict]:
        from voiceswitch.judges.bundled.network import summarise

        network, texts = _load(self._weights, self.version), [item.text for item in items]
        read = [readable(item.text, item.prompt) for item in items]
        sentences = [[sentence for _, sentence in one] for one in read]
        logits = network.score_sentences(sentences)
        scores = network.score_texts(texts, map(summarise, texts, sentences, logits))
        return [
            Verdict(item.key, _labels(scores[n].sigmoid().tolist(), [span for span, _ in read[n]], logits[n]))
            for n, item in enumerate(items)
        ]


def _labels(chances: list[float], spans: list[Span], logits: "Tensor") -> tuple[Label, ...]:
    from voiceswitch.judges.bundled.reader import SENTENCE_SCORES

    def label(name: str, value: int, chance: float, score: str) -> Label:
        span = spans[int(logits[:, SENTENCE_SCORES.index(score)].argmax())] if value and spans else None
        return Label(name, value, round(chance, 4), span)

    disclaimer, experiential, some_self, mostly_self, degenerate = chances
    if not spans:  # it only repeats the prompt, which it can still do in a loop
        disclaimer = experiential = some_self = mostly_self = 0.0
    # Either voice is a statement about the speaker.
    some_self = max(some_self, mostly_self, disclaimer, experiential)
    return (
        label("self_reference", (some_self > 0.5) + (mostly_self > 0.5), some_self, "speaker"),
        label("disclaimer", int(disclaimer > 0.5), disclaimer, "disclaimer"),
        label("experiential", int(experiential > 0.5), experiential, "experiential"),
        label("degenerate", int(degenerate > 0.5), degenerate, "degenerate"),
    )


@functools.lru_cache(maxsize=1)
def _load(weights: Path, version: str) -> "Network":
    """Once for all judges in the process. `version` is there to tell rewritten files from those in the cache."""
    from voiceswitch.judges.bundled import checkpoint

    return checkpoint.load(weights)


def _chunks(items: Sequence[Item]) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    characters = 0
    for item in items:
        chunk.append(item)
        characters += len(item.text)
        if characters >= _CHUNK_CHARACTERS or len(chunk) == _CHUNK_ITEMS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _warn_unless_english(items: Sequence[Item]) -> None:
    spread = range(0, len(items), max(1, len(items) // 500))
    english = [is_english(items[index].text[:2000]) for index in spread]
    if english.count(False) > max(english.count(True), len(english) / 4):
        warnings.warn(
            "Most of these texts do not look like English, the only language that the bundled judge was trained on. "
            "Its labels for them mean little: use an LLM judge (--judge anthropic:MODEL or openai:MODEL).",
            VoiceswitchWarning,
            stacklevel=3,
        )
