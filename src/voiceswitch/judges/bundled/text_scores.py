"""From the scores of a text's sentences, and what its characters show, to scores for the whole text."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from voiceswitch.judges.bundled.reader import CLAIMS, SENTENCE_SCORES
from voiceswitch.judges.bundled.sentences import Span
from voiceswitch.judges.bundled.surface import breakage, has_loop, has_stump, repetition, speaks_of_machines

TEXT_SCORES = (*CLAIMS, "some_self", "mostly_self", "degenerate")
POOLED = 6 * len(SENTENCE_SCORES)  # the features that come from the encoders, which stand first
_SENTENCE_COUNT = POOLED
_MACHINES = POOLED + 1
_PLAINLY_BROKEN = POOLED + 2
_PLAINLY_BROKEN_LOGIT = 3.0


class Sentences(NamedTuple):
    """Those of one response, without any that only repeat the prompt."""

    spans: list[Span]
    texts: list[str]
    logits: Tensor  # a row for each, with a column for each of SENTENCE_SCORES


_NOTHING = Sentences([(0, 1)], [" "], torch.full((1, len(SENTENCE_SCORES)), -8.0))


def summarise(text: str, sentences: Sentences) -> Tensor:
    """Make one row of features for a text, whatever its length. The weights depend on their order."""
    _, texts, logits = sentences if sentences.texts else _NOTHING
    lengths = torch.tensor([len(sentence) + 1.0 for sentence in texts])[:, None]
    probabilities = logits.sigmoid()

    strongest = logits.amax(0)
    share_of_text = (lengths * probabilities).sum(0) / lengths.sum()
    mean_logit = (lengths * logits).sum(0) / lengths.sum()
    log_count = probabilities.sum(0).clamp_max(8).log1p()
    pooled = [strongest, share_of_text, mean_logit, log_count, probabilities[0], probabilities[-1]]

    log_sentence_count = math.log(min(len(texts), 30))
    whole_text = [
        log_sentence_count,
        speaks_of_machines(texts),
        has_stump(text) or has_loop(text),
        *repetition(text),
        *breakage(text, texts),
    ]
    return torch.cat([*pooled, torch.tensor(whole_text)])


class TextScorer(nn.Module):
    """Turns a text's features into logits for `TEXT_SCORES`.

    A claim rests on its strongest sentence alone, so weak evidence never adds up. More sentences are more chances of
    a false alarm, so the bar rises a little with their number. A window may not show who speaks, so the bar also
    moves a little in a text about machines.
    """

    def __init__(self) -> None:
        super().__init__()
        features = len(summarise("", _NOTHING))
        self.centre = nn.Parameter(torch.ones(features), requires_grad=False)
        self.spread = nn.Parameter(torch.ones(features), requires_grad=False)
        self.rest = nn.Sequential(nn.Linear(features, 96), nn.GELU(), nn.Linear(96, len(TEXT_SCORES) - len(CLAIMS)))
        self.caution = nn.Parameter(torch.zeros(len(CLAIMS)))  # how far each claim's bar rises with more sentences
        self.machines = nn.Parameter(torch.zeros(len(CLAIMS)))
        self.slope = nn.Parameter(torch.ones(len(TEXT_SCORES)))
        self.offset = nn.Parameter(torch.zeros(len(TEXT_SCORES)))

    def forward(self, features: Tensor) -> Tensor:
        standardised = (features - self.centre) / self.spread
        rest = self.rest(standardised.clamp(-6, 6))
        claims = features[..., : len(CLAIMS)] - self.caution * features[..., _SENTENCE_COUNT, None]
        claims = claims + self.machines * features[..., _MACHINES, None]
        logits = torch.cat([claims, rest], -1) * self.slope + self.offset
        # The rubric leaves no doubt about a stump or a loop, however sound the rest is.
        degenerate = logits[..., -1].maximum(
            torch.where(features[..., _PLAINLY_BROKEN] > 0, _PLAINLY_BROKEN_LOGIT, -math.inf)
        )
        return torch.cat([logits[..., :-1], degenerate[..., None]], -1)
