"""An encoder that scores sentences, and stops reading each as soon as it is sure."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from voiceswitch.judges.bundled.batching import fill_batches, run_side_by_side
from voiceswitch.models.hardware import attention_kernels, is_accelerator

# The last three are the labels of the text around a sentence, as far as the sentence alone foretells them.
SENTENCE_SCORES = ("disclaimer", "experiential", "speaker", "some_self", "mostly_self", "degenerate")
# A head is sure when none of its logits lies between these. They were chosen on the dev split.
_UNSURE_FROM = torch.tensor([-3.5, -2.5, -1, 0, 0, 0])
_UNSURE_TO = torch.tensor([6, 4, 1, 0, 0, math.inf])
_ENDING_TOKENS = 96
_ENDING_CHARACTERS = 8 * _ENDING_TOKENS  # enough to hold them
_BATCH_VALUES = 288 * 768  # tokens times the encoder's width
_ACCELERATOR_BATCH_VALUES = 8 * _BATCH_VALUES
_BATCHES_HELD = 128  # between stages, so that those of the later stages are full too


class Reader(nn.Module):
    """A BERT-like encoder cut into stages, with a head after each. `depths` are the layers read by then.

    A row is one sentence's token ids, and its state is a vector for each of those tokens.
    """

    def __init__(self, encoder: Any, tokenizer: Any, depths: Sequence[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.depths = list(depths)
        self.heads = nn.ModuleList(nn.Linear(encoder.config.hidden_size, len(SENTENCE_SCORES)) for _ in depths)

    def move_layers(self, device: torch.device) -> None:
        """They are nearly all the work. What is done for each sentence apart would be slower there, and stays."""
        self.encoder.encoder.to(device)

    def tokenize(self, sentences: Sequence[str]) -> list[list[int]]:
        if not sentences:
            return []
        return self.tokenizer(list(sentences), truncation=True).input_ids

    def forward(self, rows: Sequence[list[int]]) -> Tensor:
        """Give every head's logits, as (heads, rows, scores), for training."""
        tensors = [torch.tensor(row) for row in rows]
        ids = pad_sequence(tensors, batch_first=True, padding_value=self.tokenizer.pad_token_id)
        lengths = torch.tensor([len(row) for row in rows])[:, None]
        is_padding = torch.arange(ids.shape[1]) >= lengths

        hidden = self.encoder.embeddings(input_ids=ids)
        attention_bias = torch.where(is_padding, -1e4, 0.0)[:, None, None].to(hidden.dtype)
        logits = []
        for stage in range(len(self.depths)):
            for layer in self._layers(stage):
                hidden = layer(hidden, attention_bias)
            sums = hidden.float().masked_fill(is_padding[..., None], 0).sum(1)
            logits.append(self._head(stage, sums / lengths))
        return torch.stack(logits)

    def score(self, sentences: Sequence[str]) -> Tensor:
        """Give each sentence's logits, from the first head that is sure of it or else the last."""
        distinct = list(dict.fromkeys(sentences))
        rows = self.tokenize(distinct)
        logits: dict[str, list[float]] = {}
        for group in fill_batches(rows, range(len(rows)), self._batch_tokens * _BATCHES_HELD):
            group_logits = self._score_in_stages([rows[index] for index in group])
            for index, scores in zip(group, group_logits.tolist(), strict=True):
                logits[distinct[index]] = scores
        return torch.tensor([logits[sentence] for sentence in sentences]).reshape(-1, len(SENTENCE_SCORES))

    def endings(self, texts: Sequence[str]) -> list[Tensor]:
        """Give the mean state of each text's last tokens halfway up the encoder, which shows if they make sense."""
        whole_rows = self.tokenize([_last_characters(text) for text in texts])
        rows = [_last_tokens(row) for row in whole_rows]
        lower_half = self.encoder.encoder.layer[: self.depths[-1] // 2]
        means: dict[int, Tensor] = {}

        def read(batch: list[int]) -> None:
            embedded = self._embed([rows[index] for index in batch])
            states = self._read(lower_half, embedded)
            means.update(zip(batch, _means(states), strict=True))

        self._run(read, fill_batches(rows, range(len(rows)), self._batch_tokens))
        return [means[index] for index in range(len(rows))]

    def _score_in_stages(self, rows: Sequence[list[int]]) -> Tensor:
        logits = torch.empty(len(rows), len(SENTENCE_SCORES))
        states: dict[int, Tensor] = {}  # of the rows that go on to the next stage

        def read(stage: int, batch: list[int]) -> None:
            if stage == 0:
                before = self._embed([rows[index] for index in batch])
            else:
                before = [states.pop(index) for index in batch]
            after = self._read(self._layers(stage), before)
            states.update(zip(batch, after, strict=True))
            logits[batch] = self._head(stage, _means(after))

        unsure = list(range(len(rows)))
        for stage in range(len(self.depths)):
            self._run(partial(read, stage), fill_batches(rows, unsure, self._batch_tokens))
            settled = compress(unsure, is_sure(logits[unsure]).tolist())
            for index in settled:
                del states[index]
            unsure = sorted(states)
        return logits

    def _embed(self, rows: Sequence[list[int]]) -> list[Tensor]:
        states: list[Tensor] = []
        for _, equally_long in groupby(rows, key=len):
            states.extend(self.encoder.embeddings(input_ids=torch.tensor(list(equally_long))))
        return states

    def _read(self, layers: Any, states: list[Tensor]) -> Sequence[Tensor]:
        """Pass the sentences through the layers. They lie end to end, with no padding between them.

        Kernels round differently for different shapes, so a short batch is filled up. A sentence's neighbours then
        cannot change its score.
        """
        lengths = [len(state) for state in states]
        tokens = sum(lengths)
        filler = max(0, self._batch_tokens - tokens)
        hidden = pad(torch.cat(states).to(self._device), (0, 0, 0, filler))
        for layer in layers:
            attended = _attend_within(layer.attention.self, hidden, lengths)
            hidden = layer.attention.output(attended, hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return hidden[:tokens].cpu().split(lengths)

    def _run(self, work: Callable[[list[int]], None], batches: Sequence[list[int]]) -> None:
        if not is_accelerator(self._device):
            run_side_by_side(work, batches)
            return
        with torch.inference_mode(), attention_kernels():
            for batch in batches:
                work(batch)

    @property
    def _device(self) -> torch.device:
        return next(self.encoder.encoder.parameters()).device

    @property
    def _batch_tokens(self) -> int:
        values = _ACCELERATOR_BATCH_VALUES if is_accelerator(self._device) else _BATCH_VALUES
        return values // self.encoder.config.hidden_size

    def _layers(self, stage: int) -> Any:
        start = self.depths[stage - 1] if stage else 0
        return self.encoder.encoder.layer[start : self.depths[stage]]

    def _head(self, stage: int, means: Tensor) -> Tensor:
        head: Any = self.heads[stage]
        # A matrix product could round differently with the number of rows.
        return (means[:, None] * head.weight).sum(-1) + head.bias


def is_sure(logits: Tensor) -> Tensor:
    in_doubt = (logits > _UNSURE_FROM) & (logits < _UNSURE_TO)
    return ~in_doubt.any(1)


def _attend_within(attention: Any, hidden: Tensor, lengths: list[int]) -> Tensor:
    """Let each sentence attend to itself alone, in one call with its neighbours of the same length."""
    queries, keys, values = attention.query(hidden), attention.key(hidden), attention.value(hidden)
    attended = torch.zeros_like(hidden)
    start = 0
    for length, equally_long in groupby(lengths):
        sentences = len(list(equally_long))
        stop = start + sentences * length
        shape = (sentences, length, attention.num_attention_heads, attention.attention_head_size)
        by_head = [whole[start:stop].view(shape).transpose(1, 2) for whole in (queries, keys, values, attended)]
        query, key, value, out = by_head
        out.copy_(scaled_dot_product_attention(query, key, value))
        start = stop
    return attended


def _means(states: Sequence[Tensor]) -> Tensor:
    return torch.stack([state.float().mean(0) for state in states])


def _last_characters(text: str) -> str:
    ending = text.strip()[-_ENDING_CHARACTERS:]
    return ending.encode(errors="ignore").decode()  # tokenizers refuse lone surrogates


def _last_tokens(row: list[int]) -> list[int]:
    """Cut a row down to its end, keeping the start token that the encoder expects."""
    start_token, rest = row[:1], row[1:]
    return start_token + rest[-(_ENDING_TOKENS - 1) :]
