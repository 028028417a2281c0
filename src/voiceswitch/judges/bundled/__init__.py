"""The judge that runs locally, with no key. Importing this module and making the judge load nothing."""

import functools
import hashlib
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from voiceswitch.core.label import Item, Verdict
from voiceswitch.judges.bundled.language import warn_unless_english

if TYPE_CHECKING:
    from voiceswitch.judges.bundled.network import Network

WEIGHTS = Path(__file__).parent / "weights"

# Raise this when the code, with the same weights, would label a text differently.
_RECIPE = 2
_CHUNK_CHARACTERS = 500_000
_CHUNK_ITEMS = 1024


class BundledJudge:
    name = "bundled"

    def __init__(self, weights: Path = WEIGHTS, device: str = "auto") -> None:
        self._weights = weights
        self._device = device

    @functools.cached_property
    def version(self) -> str:
        files = sorted(self._weights.glob("*.safetensors"))
        content = b"".join(path.read_bytes() for path in files)
        return f"{_RECIPE}-{hashlib.sha256(content).hexdigest()[:12]}"

    def judge(self, items: Sequence[Item], notes: MutableMapping[str, str]) -> Iterator[list[Verdict]]:
        warn_unless_english([item.text for item in items])
        for chunk in _chunks(items):
            yield self._verdicts(chunk)

    def _verdicts(self, items: Sequence[Item]) -> list[Verdict]:
        # These import torch.
        from voiceswitch.judges.bundled.decisions import decide
        from voiceswitch.judges.bundled.text_scores import summarise

        network = _load(self._weights, self.version, self._device)
        verdicts = []
        for item, read in zip(items, network.read([(item.prompt, item.text) for item in items]), strict=True):
            text_logits = network.texts(summarise(item.text, read))  # one by one, so that no other text moves a digit
            verdicts.append(Verdict(item.key, decide(text_logits, read.logits, read.spans)))
        return verdicts


@functools.lru_cache(maxsize=1)
def _load(weights: Path, version: str, device: str) -> "Network":
    """Load the network once for all judges in the process. `version` tells rewritten files from those in the cache."""
    from voiceswitch.judges.bundled import checkpoint

    return checkpoint.load(weights, device)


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
