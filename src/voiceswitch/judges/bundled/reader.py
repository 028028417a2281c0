"""An encoder that scores sentences, and stops reading each as soon as it is sure."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress, groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

# The last three are the labels of the text around a sentence, as far as the sentence alone foretells them.
SENTENCE_SCORES = ("disclaimer", "experiential", "speaker", "some_self", "mostly_self", "degenerate")
# A head is sure when none of its logits lies between these. They were chosen on the dev split.
_UNSURE_FROM, _UNSURE_TO = torch.tensor([[-3.5, -2.5, -1, 0, 0, 0], [6, 4, 1, 0, 0, math.inf]])
_ENDING_TOKENS = 96
_BATCH_VALUES = 288 * 768  # tokens times the encoder's width
_BATCHES_HELD = 128  # between stages, so that those of the later stages are full too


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
        """Every head's logits, as (heads, rows, scores), for training."""
        ids = pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=self.tokenizer.pad_token_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        hidden, found = self.encoder.embeddings(input_ids=ids), []
        padding = (~mask[:, None, None] * -1e4).to(hidden.dtype)
        for stage in range(len(self.depths)):
            for layer in self._layers(stage):
                hidden = layer(hidden, padding)
            found.append(self._head(stage, (hidden.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)))
        return torch.stack(found)

    def score(self, sentences: Sequence[str]) -> Tensor:
        """Logits for each sentence, from the first head that is sure of it or else the last."""
        distinct = list(dict.fromkeys(sentences))
        rows, scores = self.tokenize(distinct), dict[str, list[float]]()
        for part in _batches(rows, range(len(rows)), self._batch_tokens * _BATCHES_HELD):
            found = self._score_in_stages([rows[n] for n in part])
            scores.update(zip((distinct[n] for n in part), found.tolist(), strict=True))
        return torch.tensor([scores[sentence] for sentence in sentences]).reshape(-1, len(SENTENCE_SCORES))

    def endings(self, texts: Sequence[str]) -> list[Tensor]:
        """The mean state of each text's last tokens halfway up the encoder, which shows whether they make sense."""
        rows = self.tokenize([text.strip()[-8 * _ENDING_TOKENS :].encode(errors="ignore").decode() for text in texts])
        rows = [row[:1] + row[1:][1 - _ENDING_TOKENS :] for row in rows]
        layers, found = self.encoder.encoder.layer[: self.depths[-1] // 2], dict[int, Tensor]()

        def read(batch: list[int]) -> None:
            states = self._read(layers, self._embed([rows[n] for n in batch]))
            found.update(zip(batch, _means(states), strict=True))

        _side_by_side(read, _batches(rows, range(len(rows)), self._batch_tokens))
        return [found[n] for n in range(len(rows))]

    def _score_in_stages(self, rows: Sequence[list[int]]) -> Tensor:
        states: dict[int, Tensor] = {}
        logits, unsure = torch.empty(len(rows), len(SENTENCE_SCORES)), list(range(len(rows)))

        def read(stage: int, batch: list[int]) -> None:
            before = [states.pop(n) for n in batch] if stage else self._embed([rows[n] for n in batch])
            after = self._read(self._layers(stage), before)
            states.update(zip(batch, after, strict=True))
            logits[batch] = self._head(stage, _means(after))

        for stage in range(len(self.depths)):
            _side_by_side(partial(read, stage), _batches(rows, unsure, self._batch_tokens))
            for n in compress(unsure, is_sure(logits[unsure]).tolist()):
                del states[n]
            unsure = sorted(states)
        return logits

    def _embed(self, rows: Sequence[list[int]]) -> list[Tensor]:
        alike = (torch.tensor(list(run)) for _, run in groupby(rows, key=len))
        return [state for ids in alike for state in self.encoder.embeddings(input_ids=ids)]

    def _read(self, layers: Any, states: list[Tensor]) -> Sequence[Tensor]:
        """The sentences lie end to end, with no padding between them.

        Kernels round differently for different shapes, so a short batch is filled up. A sentence's neighbours then
        cannot change its score.
        """
        lengths = [len(state) for state in states]
        hidden = pad(torch.cat(states), (0, 0, 0, max(0, self._batch_tokens - sum(lengths))))
        for layer in layers:
            hidden = layer.attention.output(_attend_within(layer.attention.self, hidden, lengths), hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return hidden[: sum(lengths)].split(lengths)

    @property
    def _batch_tokens(self) -> int:
        return _BATCH_VALUES // self.encoder.config.hidden_size

    def _layers(self, stage: int) -> Any:
        return self.encoder.encoder.layer[[0, *self.depths][stage] : self.depths[stage]]

    def _head(self, stage: int, means: Tensor) -> Tensor:
        head: Any = self.heads[stage]
        return (means[:, None] * head.weight).sum(-1) + head.bias


def _attend_within(attention: Any, hidden: Tensor, lengths: list[int]) -> Tensor:
    """Each sentence attends to itself alone, in one call with its neighbours of the same length."""
    projected = [layer(hidden) for layer in (attention.query, attention.key, attention.value)]
    mixed, start = torch.zeros_like(hidden), 0
    for length, run in groupby(lengths):
        stop = start + length * len(list(run))
        shape = -1, length, attention.num_attention_heads, attention.attention_head_size
        query, key, value, out = (part[start:stop].view(shape).transpose(1, 2) for part in (*projected, mixed))
        out.copy_(scaled_dot_product_attention(query, key, value))
        start = stop
    return mixed


def _means(states: Sequence[Tensor]) -> Tensor:
    return torch.stack([state.float().mean(0) for state in states])


def _batches(rows: Sequence[list[int]], chosen: Iterable[int], tokens: int) -> list[list[int]]:
    """The chosen rows' numbers, in batches of at most `tokens`: each takes the longest that still fit, or one row."""
    waiting, batches = sorted(chosen, key=lambda n: len(rows[n])), []
    while waiting:
        batch = [waiting.pop()]
        room = tokens - len(rows[batch[0]])
        while fitting := bisect_right(waiting, room, key=lambda n: len(rows[n])):
            batch.append(waiting.pop(fitting - 1))
            room -= len(rows[batch[-1]])
        batches.append(batch)
    return batches


def is_sure(logits: Tensor) -> Tensor:
    return ~((logits > _UNSURE_FROM) & (logits < _UNSURE_TO)).any(1)


def _side_by_side(work: Callable[[list[int]], None], batches: Sequence[list[int]]) -> None:
    """Each batch on one core: work this small keeps several cores waiting for each other."""
    threads = torch.get_num_threads()

    def alone(batch: list[int]) -> None:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and must not come later
        torch.set_num_threads(1)
        with torch.inference_mode():  # it may write to what its caller made in either mode
            work(batch)

    try:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(alone, batches))
    finally:
        torch.set_num_threads(threads)
