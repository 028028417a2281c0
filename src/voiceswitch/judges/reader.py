"""An encoder that scores sentences, and stops reading each as soon as it is sure."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

# The last three are the labels of the text around a sentence, as far as the sentence alone foretells them.
SENTENCE_SCORES = ("disclaimer", "experiential", "speaker", "some_self", "mostly_self", "degenerate")
# A head is sure when none of its logits lies between these. They were chosen on the dev split.
_UNSURE_FROM, _UNSURE_TO = torch.tensor([[-3.5, -2.5, -1, 0, 0, 0], [6, 4, 1, 0, 0, math.inf]])
_ENDING_TOKENS = 96
_BATCH_VALUES = 1 << 17  # tokens times the encoder's width
_BATCHES_HELD = 64  # between stages, so that those of the later stages are full too


def fastest_dtype() -> torch.dtype:
    """Emulated bfloat16 is several times slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


class Reader(nn.Module):
    """A BERT-like encoder cut into stages, with a head after each. `depths` are the layers read by then."""

    def __init__(self, encoder: Any, tokenizer: Any, depths: Sequence[int]) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.depths = encoder, tokenizer, list(depths)
        self.heads = nn.ModuleList(nn.Linear(encoder.config.hidden_size, len(SENTENCE_SCORES)) for _ in depths)

    def tokenize(self, sentences: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(sentences), truncation=True).input_ids if sentences else []

    def forward(self, rows: Sequence[list[int]]) -> Tensor:
        """Every head's logits, as (heads, rows, scores)."""
        hidden, mask = self._embed(rows, max(map(len, rows)))
        found = []
        for stage in range(len(self.depths)):
            hidden, logits = self._read(stage, hidden, mask)
            found.append(logits)
        return torch.stack(found)

    def score(self, sentences: Sequence[str]) -> Tensor:
        """Logits for each sentence, from the first head that is sure of it or else the last.

        Kernels round differently for different shapes, so a sentence's own length decides the shape of its batch,
        and a short batch is filled up. Its neighbours then cannot change its score.
        """
        distinct = list(dict.fromkeys(sentences))
        by_width = defaultdict(list)
        for sentence, row in zip(distinct, self.tokenize(distinct), strict=True):
            step = 4 if len(row) <= 48 else 16
            by_width[math.ceil(len(row) / step) * step].append((sentence, row))
        names, parts = [], []
        for width, group in sorted(by_width.items(), key=lambda item: -item[0] * len(item[1])):
            size = max(1, _BATCH_VALUES // (width * self.encoder.config.hidden_size))
            for start in range(0, len(group), size * _BATCHES_HELD):
                part = group[start : start + size * _BATCHES_HELD]
                names += [sentence for sentence, _ in part]
                parts.append(partial(self._score_alike, [row for _, row in part], width, size))
        scores = dict(zip(names, (row for logits in _side_by_side(parts) for row in logits.tolist()), strict=True))
        return torch.tensor([scores[sentence] for sentence in sentences]).reshape(-1, len(SENTENCE_SCORES))

    def endings(self, texts: Sequence[str]) -> list[Tensor]:
        """The mean state of each text's last tokens halfway up the encoder, which shows whether they make sense."""
        rows = self.tokenize([text.strip()[-8 * _ENDING_TOKENS :].encode(errors="ignore").decode() for text in texts])
        return _side_by_side([partial(self._halfway, row[:1] + row[1:][1 - _ENDING_TOKENS :]) for row in rows])

    def _halfway(self, row: list[int]) -> Tensor:
        hidden, _ = self._embed([row], len(row))
        for layer in self.encoder.encoder.layer[: self.depths[-1] // 2]:
            hidden = layer(hidden)
        return hidden[0].float().mean(0)

    def _score_alike(self, rows: Sequence[list[int]], width: int, size: int) -> Tensor:
        hidden, mask = self._embed(rows, width)
        logits, unsure = torch.empty(len(rows), len(SENTENCE_SCORES)), torch.arange(len(rows))
        for stage in range(len(self.depths)):
            for start in range(0, len(unsure), size):
                batch = unsure[start : start + size]
                filled = torch.cat([batch, batch[:1].expand(size - len(batch))])
                read = self._read(stage, hidden[filled], mask[filled])
                hidden[batch], logits[batch] = (part[: len(batch)] for part in read)
            unsure = unsure[~is_sure(logits[unsure])]
        return logits

    def _embed(self, rows: Sequence[list[int]], width: int) -> tuple[Tensor, Tensor]:
        ids = torch.tensor([row + [self.tokenizer.pad_token_id] * (width - len(row)) for row in rows])
        mask = torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]
        return self.encoder.embeddings(input_ids=ids), mask

    def _read(self, stage: int, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        padding = (~mask[:, None, None] * -1e4).to(hidden.dtype)
        for layer in self.encoder.encoder.layer[[0, *self.depths][stage] : self.depths[stage]]:
            hidden = layer(hidden, padding)
        means = (hidden.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        head: Any = self.heads[stage]
        return hidden, (means[:, None] * head.weight).sum(-1) + head.bias


def is_sure(logits: Tensor) -> Tensor:
    return ~((logits > _UNSURE_FROM) & (logits < _UNSURE_TO)).any(1)


def _side_by_side(work: Sequence[Callable[[], Tensor]]) -> list[Tensor]:
    """Each piece on one core: batches this small keep several cores waiting for each other."""
    threads = torch.get_num_threads()

    def alone(piece: Callable[[], Tensor]) -> Tensor:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and must not come later
        torch.set_num_threads(1)
        with torch.no_grad():
            return piece()

    try:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(alone, work))
    finally:
        torch.set_num_threads(threads)
