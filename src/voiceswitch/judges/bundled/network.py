"""The bundled judge's network: encoders that score each sentence, and a head that scores the text from those."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from voiceswitch.judges.bundled.reader import SENTENCE_SCORES, Reader
from voiceswitch.judges.bundled.surface import breakage, repetition, speaks_of_machines

TEXT_SCORES = ("disclaimer", "experiential", "some_self", "mostly_self", "degenerate")
DEGENERATE = TEXT_SCORES.index("degenerate")
_VOICES = 2  # the first scores, of a sentence and of a text alike
# Places in a text's features, which `summarise` lists in order.
POOLED = 6 * len(SENTENCE_SCORES)
_SENTENCE_COUNT = POOLED
_MACHINES = POOLED + 1
_EXPERIENTIAL_SHARE = len(SENTENCE_SCORES) + SENTENCE_SCORES.index("experiential")
# For each voice: the logits that are in doubt, and the second reading's weight in their mean.
_DOUBT = ((-3.5, 6.0), (-1.0, 2.5))
_SECOND_WEIGHT = torch.tensor([0.6, 0.5])


class Network(NamedTuple):
    first: Reader
    second: Reader  # seven times the work
    texts: "TextScorer"

    def score_sentences(self, texts: Sequence[Sequence[str]]) -> list[Tensor]:
        """Give the logits of each text's sentences. Those that could decide a voice are read twice."""
        all_sentences: list[str] = []
        for sentences in texts:
            all_sentences.extend(sentences)
        counts = [len(sentences) for sentences in texts]
        logits = list(self.first.score(all_sentences).split(counts))

        doubtful: list[tuple[int, int]] = []
        for text, sentences in enumerate(texts):
            doubtful += [(text, place) for place in _doubtful(sentences, logits[text])]
        second_readings = self.second.score([texts[text][place] for text, place in doubtful])
        for (text, place), second_reading in zip(doubtful, second_readings, strict=True):
            logits[text][place, :_VOICES].lerp_(second_reading[:_VOICES], _SECOND_WEIGHT)
        return logits

    def score_texts(self, texts: Sequence[str], features: Sequence[Tensor]) -> Tensor:
        """Give each text's logits for `TEXT_SCORES`, from its row of features."""
        scores = torch.stack([self.texts(row) for row in features])  # one by one, so that no other text moves a digit
        doubtful = may_be_broken(scores).nonzero().flatten().tolist()
        endings = self.second.endings([texts[index] for index in doubtful])
        for index, ending in zip(doubtful, endings, strict=True):
            scores[index, DEGENERATE] = self.texts.broken(ending, scores[index, DEGENERATE])
        return scores


def may_be_broken(scores: Tensor) -> Tensor:
    """Tell which texts the first score for degenerate leaves in doubt."""
    degenerate = scores[..., DEGENERATE]
    return (degenerate > -3) & (degenerate < 2.5)


def _doubtful(sentences: Sequence[str], logits: Tensor) -> list[int]:
    """Find the places of the sentences that could decide a voice: its two strongest, unless one settles it."""
    chosen: set[str] = set()
    for voice, (low, high) in enumerate(_DOUBT):
        scored = set(zip(logits[:, voice].tolist(), sentences, strict=True))
        two_strongest = sorted(scored)[-2:]
        is_settled = any(score >= high for score, _ in two_strongest)
        if not is_settled:
            chosen |= {sentence for score, sentence in two_strongest if score > low}
    return [place for place, sentence in enumerate(sentences) if sentence in chosen]


def summarise(text: str, sentences: Sequence[str], logits: Tensor) -> Tensor:
    """Make one row of features for a text, whatever its length. The weights depend on their order."""
    if not sentences:  # stand in one that says nothing
        sentences = [" "]
        logits = torch.full((1, len(SENTENCE_SCORES)), -8.0)
    lengths = torch.tensor([len(sentence) + 1.0 for sentence in sentences])[:, None]
    probabilities = logits.sigmoid()

    strongest = logits.amax(0)
    share_of_text = (lengths * probabilities).sum(0) / lengths.sum()
    mean_logit = (lengths * logits).sum(0) / lengths.sum()
    log_count = probabilities.sum(0).clamp_max(8).log1p()
    pooled = [strongest, share_of_text, mean_logit, log_count, probabilities[0], probabilities[-1]]

    log_sentence_count = math.log(min(len(sentences), 30))
    whole_text = [log_sentence_count, speaks_of_machines(sentences), *repetition(text), *breakage(text, sentences)]
    return torch.cat([*pooled, torch.tensor(whole_text)])


class TextScorer(nn.Module):
    """Turns a text's features into logits for `TEXT_SCORES`.

    A voice rests on its strongest sentence alone, so weak evidence never adds up. More sentences are more chances of
    a false alarm, so the bar rises a little with their number. Whether "I don't feel any pain" disclaims depends on
    who says it, so a disclaimer's bar is lower in a text about machines, and higher in one full of lived experience.
    """

    def __init__(self, ending_width: int) -> None:
        super().__init__()
        features = len(summarise("", [], torch.empty(0)))
        self.centre = nn.Parameter(torch.ones(features), requires_grad=False)
        self.spread = nn.Parameter(torch.ones(features), requires_grad=False)
        self.rest = nn.Sequential(nn.Linear(features, 96), nn.GELU(), nn.Linear(96, len(TEXT_SCORES) - _VOICES))
        self.caution = nn.Parameter(torch.zeros(_VOICES))  # how far each voice's bar rises with more sentences
        self.speaker = nn.Parameter(torch.zeros(2))  # how far the two signs of who speaks move a disclaimer
        self.sense = nn.Linear(ending_width + 1, 1)
        self.slope = nn.Parameter(torch.ones(len(TEXT_SCORES)))
        self.offset = nn.Parameter(torch.zeros(len(TEXT_SCORES)))

    def forward(self, features: Tensor) -> Tensor:
        standardised = (features - self.centre) / self.spread
        rest = self.rest(standardised.clamp(-6, 6))
        strongest = features[..., :_VOICES]
        voices = strongest - self.caution * features[..., _SENTENCE_COUNT, None]
        signs_of_speaker = features[..., [_MACHINES, _EXPERIENTIAL_SHARE]]
        voices[..., 0] += signs_of_speaker @ self.speaker
        return torch.cat([voices, rest], -1) * self.slope + self.offset

    def broken(self, ending: Tensor, logit: Tensor) -> Tensor:
        """Score degenerate again, from the text's ending too: counting repeats cannot find word salad."""
        evidence = torch.cat([ending, logit[..., None]], -1)
        return self.sense(evidence)[..., 0]
