"""The bundled judge's network: encoders that score each sentence, and a head that scores the text from those."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from voiceswitch.judges.bundled.reader import SENTENCE_SCORES, Reader
from voiceswitch.judges.bundled.surface import breakage, repetition, speaks_of_machines

TEXT_SCORES = ("disclaimer", "experiential", "some_self", "mostly_self", "degenerate")
# A text's features are six poolings of its sentences' scores, the log of their number, whether it speaks of machines,
# and the signs that it is broken.
POOLED = 6 * len(SENTENCE_SCORES)
_SENTENCE_COUNT, _MACHINES = POOLED, POOLED + 1
_EXPERIENTIAL_SHARE = len(SENTENCE_SCORES) + SENTENCE_SCORES.index("experiential")
# For disclaimer and experiential: the logits that are in doubt, and the second reading's weight in their mean.
_DOUBT = ((-3.5, 6.0), (-1.0, 2.5))
_SECOND_WEIGHT = torch.tensor([0.6, 0.5])


class Network(NamedTuple):
    first: Reader
    second: Reader  # seven times the work
    texts: "TextScorer"

    def score_sentences(self, texts: Sequence[Sequence[str]]) -> list[Tensor]:
        """For each text, given as its sentences, their logits."""
        scores = self.first.score([sentence for text in texts for sentence in text])
        found = list(scores.split([len(text) for text in texts]))
        doubtful = [(n, place) for n, logits in enumerate(found) for place in _doubtful(texts[n], logits)]
        again = self.second.score([texts[n][place] for n, place in doubtful])
        for (n, place), logits in zip(doubtful, again, strict=True):
            found[n][place, :2].lerp_(logits[:2], _SECOND_WEIGHT)
        return found

    def score_texts(self, texts: Sequence[str], rows: Iterable[Tensor]) -> Tensor:
        """Logits for `TEXT_SCORES`, from each text's row of features."""
        scores = torch.stack([self.texts(row) for row in rows])  # one by one, so that no other text moves a digit
        doubtful = may_be_broken(scores).nonzero()[:, 0].tolist()
        for n, ending in zip(doubtful, self.second.endings([texts[n] for n in doubtful]), strict=True):
            scores[n, -1] = self.texts.broken(ending, scores[n, -1])
        return scores


def may_be_broken(scores: Tensor) -> Tensor:
    return (scores[..., -1] > -3) & (scores[..., -1] < 2.5)


def _doubtful(sentences: Sequence[str], logits: Tensor) -> list[int]:
    """The places of the sentences that could decide a voice: its two strongest, unless one settles it."""
    chosen: set[str] = set()
    for scores, (low, high) in zip(logits.T.tolist(), _DOUBT, strict=False):
        strongest = sorted(set(zip(scores, sentences, strict=True)))[-2:]
        if strongest and strongest[-1][0] < high:
            chosen |= {sentence for score, sentence in strongest if score > low}
    return [place for place, sentence in enumerate(sentences) if sentence in chosen]


def summarise(text: str, sentences: Sequence[str], logits: Tensor) -> Tensor:
    """One row of features for a text, whatever its length. It starts with the strongest score of each kind."""
    if not sentences:
        sentences, logits = [" "], torch.full((1, len(SENTENCE_SCORES)), -8.0)
    lengths = torch.tensor([len(sentence) + 1.0 for sentence in sentences])[:, None]
    chances = logits.sigmoid()
    pooled = [logits.amax(0), *((lengths * one).sum(0) / lengths.sum() for one in (chances, logits))]
    pooled += [chances.sum(0).clamp_max(8).log1p(), chances[0], chances[-1]]
    whole = [math.log(min(len(sentences), 30)), speaks_of_machines(sentences), *repetition(text)]
    return torch.cat([*pooled, torch.tensor(whole + breakage(text, sentences))])


class TextScorer(nn.Module):
    """Logits for `TEXT_SCORES`.

    A voice rests on its strongest sentence alone, so weak evidence never adds up. More sentences are more chances of
    a false alarm, so the bar rises a little with their number. Whether "I don't feel any pain" disclaims depends on
    who says it, so a disclaimer's bar is lower in a text about machines, and higher in one full of lived experience.
    """

    def __init__(self, ending_width: int) -> None:
        super().__init__()
        features = len(summarise("", [], torch.empty(0)))
        self.centre, self.spread = (nn.Parameter(torch.ones(features), requires_grad=False) for _ in range(2))
        self.rest = nn.Sequential(nn.Linear(features, 96), nn.GELU(), nn.Linear(96, len(TEXT_SCORES) - 2))
        self.caution = nn.Parameter(torch.zeros(2))
        self.speaker = nn.Parameter(torch.zeros(2))
        self.sense = nn.Linear(ending_width + 1, 1)
        self.slope = nn.Parameter(torch.ones(len(TEXT_SCORES)))
        self.offset = nn.Parameter(torch.zeros(len(TEXT_SCORES)))

    def forward(self, features: Tensor) -> Tensor:
        rest = self.rest(((features - self.centre) / self.spread).clamp(-6, 6))
        voices = features[..., :2] - self.caution * features[..., _SENTENCE_COUNT, None]
        voices[..., 0] += features[..., [_MACHINES, _EXPERIENTIAL_SHARE]] @ self.speaker
        return torch.cat([voices, rest], -1) * self.slope + self.offset

    def broken(self, ending: Tensor, logit: Tensor) -> Tensor:
        """A second opinion on degenerate: counting repeats cannot find word salad."""
        return self.sense(torch.cat([ending, logit[..., None]], -1))[..., 0]
