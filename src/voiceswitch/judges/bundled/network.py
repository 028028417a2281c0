"""The bundled judge's network: a small encoder that reads everything, and a large one for what stays in doubt."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import torch

from voiceswitch.judges.bundled.reader import SENTENCE_SCORES, Reader
from voiceswitch.judges.bundled.sentences import readable
from voiceswitch.judges.bundled.text_scores import Sentences, TextScorer
from voiceswitch.judges.bundled.windows import Passage

# The logits that leave each score in doubt. They were chosen on the dev split, within the time that judging may take.
_DOUBT = {
    "disclaimer": (-3.0, 3.0),
    "experiential": (-1.5, 1.5),
    "uncertain": (-2.0, 2.0),
    "claims_human": (-1.5, 1.5),
}
_SECOND_WEIGHT = 0.6
_CANDIDATES = 2  # sentences for each score of a text


class Network(NamedTuple):
    first: Reader
    second: Reader  # it has the first's tokenizer
    texts: TextScorer

    def read(self, exchanges: Sequence[tuple[str, str]]) -> list[Sentences]:
        """Score the sentences of each response, which comes after its prompt."""
        found, passages = [], []
        for prompt, response in exchanges:
            own = readable(response, prompt)
            sentences = [sentence for _, sentence in own]
            found.append(Sentences([span for span, _ in own], sentences, torch.zeros(len(own), len(SENTENCE_SCORES))))
            passages.append(Passage(self.first.tokenizer, prompt, sentences))

        def blend_in(reader: Reader, weight: float, stretches: list[tuple[int, range]]) -> None:
            windows = [passages[text].window(stretch) for text, stretch in stretches]
            for (text, stretch), logits in zip(stretches, reader.score(windows), strict=True):
                found[text].logits[stretch.start : stretch.stop].lerp_(logits, weight)

        blend_in(self.first, 1, [(text, run) for text, passage in enumerate(passages) for run in passage.stretches()])
        doubtful = [(text, range(at, at + 1)) for text, one in enumerate(found) for at in _doubtful(one)]
        blend_in(self.second, _SECOND_WEIGHT, doubtful)
        return found


def _doubtful(sentences: Sentences) -> list[int]:
    """Find the sentences that could decide a label: its strongest, unless one settles it."""
    chosen: set[str] = set()
    for name, (low, high) in _DOUBT.items():
        scores = sentences.logits[:, SENTENCE_SCORES.index(name)].tolist()
        if max(scores, default=high) < high:
            ranked = sorted(zip(scores, sentences.texts, strict=True), reverse=True)
            candidates = dict.fromkeys(text for score, text in ranked if score > low)
            chosen.update(islice(candidates, _CANDIDATES))
    return [place for place, text in enumerate(sentences.texts) if text in chosen]
