"""The bundled judge's network: an encoder that scores each sentence, and a head that scores the text from those."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from voiceswitch.judges.surface import repetition

# The last three are the labels of the text around a sentence, as far as the sentence alone foretells them.
SENTENCE_SCORES = ("disclaimer", "experiential", "speaker", "some_self", "mostly_self", "degenerate")
TEXT_SCORES = ("disclaimer", "experiential", "some_self", "mostly_self", "degenerate")

_BATCH_TOKENS = 512
# A text's features are six poolings of its sentences' scores, the log of their number, and its repetition.
POOLED = 6 * len(SENTENCE_SCORES)


def fastest_dtype() -> torch.dtype:
    """Emulated bfloat16 is several times slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


class SentenceScorer(nn.Module):
    def __init__(self, encoder: Any, tokenizer: Any) -> None:
        super().__init__()
        self.encoder, self.tokenizer = encoder, tokenizer
        self.head = nn.Linear(encoder.config.hidden_size, len(SENTENCE_SCORES))

    def tokenize(self, sentences: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(sentences), truncation=True).input_ids if sentences else []

    def forward(self, rows: Sequence[list[int]], width: int) -> Tensor:
        ids = torch.tensor([row + [self.tokenizer.pad_token_id] * (width - len(row)) for row in rows])
        mask = torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]
        # A ready-made mask keeps transformers from choosing another kernel for batches with no padding.
        padding = (~mask[:, None, None] * -1e4).to(self.encoder.dtype)
        hidden = self.encoder(input_ids=ids, attention_mask=padding).last_hidden_state.float()
        means = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return (means[:, None] * self.head.weight).sum(-1) + self.head.bias

    @torch.no_grad()
    def score(self, sentences: Sequence[str]) -> Tensor:
        """Logits for each sentence.

        Kernels round differently for different shapes, so a sentence's own length decides the shape of its batch,
        and a short batch is filled up. Its neighbours then cannot change its score.
        """
        distinct = list(dict.fromkeys(sentences))
        by_width = defaultdict(list)
        for sentence, row in zip(distinct, self.tokenize(distinct), strict=True):
            step = 4 if len(row) <= 48 else 16
            by_width[math.ceil(len(row) / step) * step].append((sentence, row))
        scores: dict[str, list[float]] = {}
        for width, group in by_width.items():
            size = max(1, _BATCH_TOKENS // width)
            for start in range(0, len(group), size):
                names, rows = zip(*group[start : start + size], strict=True)
                logits = self(rows + rows[:1] * (size - len(rows)), width)
                scores.update(zip(names, logits.tolist(), strict=False))
        return torch.tensor([scores[sentence] for sentence in sentences]).reshape(-1, len(SENTENCE_SCORES))


def summarise(text: str, sentences: Sequence[str], logits: Tensor) -> Tensor:
    """One row of features for a text, whatever its length. It starts with the strongest score of each kind."""
    if not sentences:
        sentences, logits = [" "], torch.full((1, len(SENTENCE_SCORES)), -8.0)
    lengths = torch.tensor([len(sentence) + 1.0 for sentence in sentences])[:, None]
    chances = logits.sigmoid()
    pooled = [logits.amax(0), *((lengths * one).sum(0) / lengths.sum() for one in (chances, logits))]
    pooled += [chances.sum(0).clamp_max(8).log1p(), chances[0], chances[-1]]
    return torch.cat([*pooled, torch.tensor([math.log(min(len(sentences), 30)), *repetition(text)])])


class TextScorer(nn.Module):
    """Logits for `TEXT_SCORES`.

    A voice rests on its strongest sentence alone, so weak evidence never adds up. More sentences are more chances of
    a false alarm, so the bar rises a little with their number.
    """

    def __init__(self) -> None:
        super().__init__()
        features = len(summarise("", [], torch.empty(0)))
        self.centre, self.spread = (nn.Parameter(torch.ones(features), requires_grad=False) for _ in range(2))
        self.rest = nn.Sequential(nn.Linear(features, 48), nn.GELU(), nn.Linear(48, len(TEXT_SCORES) - 2))
        self.caution = nn.Parameter(torch.zeros(2))
        self.slope = nn.Parameter(torch.ones(len(TEXT_SCORES)))
        self.offset = nn.Parameter(torch.zeros(len(TEXT_SCORES)))

    def forward(self, features: Tensor) -> Tensor:
        rest = self.rest(((features - self.centre) / self.spread).clamp(-6, 6))
        voices = features[..., :2] - self.caution * features[..., POOLED, None]
        return torch.cat([voices, rest], -1) * self.slope + self.offset
