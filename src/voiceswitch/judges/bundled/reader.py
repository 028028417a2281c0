"""An encoder that scores the sentences in a window, and stops reading as soon as it is sure."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from voiceswitch.judges.bundled.batching import Batch, fixed_batches, run_side_by_side
from voiceswitch.judges.bundled.layers import Positions, project_positions, read_layers
from voiceswitch.judges.bundled.windows import Window
from voiceswitch.models.hardware import is_accelerator

CLAIMS = ("disclaimer", "experiential", "uncertain", "claims_human")  # one sentence is enough for each of these labels
# The last three are the labels of the whole text, as far as the window foretells them.
SENTENCE_SCORES = (*CLAIMS, "speaker", "broken", "some_self", "mostly_self", "degenerate")
# A head is sure of a window when no score's highest logit lies between these. They were chosen on the dev split.
_UNSURE_FROM = torch.tensor([-3, -2, -3, -2, -1.5, -1.5, 0, 0, 0])
_UNSURE_TO = torch.tensor([3, 2, 2, 2, 1.5, 1.5, 0, 0, 0])
_BATCH_VALUES = 256 * 768  # tokens times the encoder's width
_ACCELERATOR_BATCH_VALUES = 32 * _BATCH_VALUES
_WINDOWS_HELD = 512  # between stages, so that the batches of the later stages are full too


class Reader(nn.Module):
    """A DeBERTa encoder cut into stages, with a head after each. `depths` are the layers read by then."""

    def __init__(self, encoder: Any, tokenizer: Any, depths: Sequence[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.depths = list(depths)
        self.heads = nn.ModuleList(nn.Linear(encoder.config.hidden_size, len(SENTENCE_SCORES)) for _ in depths)

    def move_layers(self, device: torch.device) -> None:
        """They are nearly all the work. What is done for each window apart would be slower there, and stays."""
        self.encoder.encoder.to(device)

    def forward(self, windows: Sequence[Window], tokens: int) -> Tensor:
        """Give every head's logits, as (heads, sentences, scores), for training. Windows are padded to `tokens`."""
        hidden = torch.stack([self._embed(window, tokens) for window in windows])
        logits = []
        for stage in range(len(self.depths)):
            hidden = self._read(self._positions(stage, tokens), hidden, [len(window.ids) for window in windows])
            logits.append(torch.cat(list(map(partial(self._head, stage), windows, hidden))))
        return torch.stack(logits)

    def score(self, windows: Sequence[Window]) -> list[Tensor]:
        """Give the logits of each window's sentences, from the first head that is sure of it or else the last."""
        distinct = sorted(dict.fromkeys(windows), key=lambda window: len(window.ids))
        logits: dict[Window, Tensor] = {}
        for start in range(0, len(distinct), _WINDOWS_HELD):
            logits |= self._score_in_stages(distinct[start : start + _WINDOWS_HELD])
        return [logits[window] for window in windows]

    def _score_in_stages(self, windows: Sequence[Window]) -> dict[Window, Tensor]:
        logits: dict[Window, Tensor] = {}
        states: dict[Window, Tensor] = {}  # of the windows that go on to the next stage
        positions = lru_cache(maxsize=2)(self._positions)  # batches come in order of length

        def read(stage: int, batch: Batch) -> None:
            before = [states.pop(window) if stage else self._embed(window, batch.tokens) for window in batch.windows]
            filler = batch.rows - len(before)
            hidden = pad(torch.stack(before), (0, 0, 0, 0, 0, filler)).to(self._device)
            lengths = [len(window.ids) for window in batch.windows] + [batch.tokens] * filler
            after = self._read(positions(stage, batch.tokens), hidden, lengths).cpu()
            for window, state in zip(batch.windows, after, strict=False):
                logits[window] = self._head(stage, window, state)
                if not is_sure(logits[window]):
                    states[window] = state.clone()  # a view would keep its whole batch alive

        for stage in range(len(self.depths)):
            self._run(partial(read, stage), fixed_batches(windows, self._batch_tokens))
            windows = list(states)
        return logits

    def _embed(self, window: Window, tokens: int) -> Tensor:
        ids = pad(torch.tensor([window.ids]), (0, tokens - len(window.ids)))
        return self.encoder.embeddings(input_ids=ids)[0]

    def _positions(self, stage: int, tokens: int) -> dict[int, Positions]:
        layers = range(self.depths[stage - 1] if stage else 0, self.depths[stage])
        return project_positions(self.encoder.encoder, layers, tokens)

    def _read(self, positions: dict[int, Positions], hidden: Tensor, lengths: list[int]) -> Tensor:
        is_padding = torch.arange(hidden.shape[1]) >= torch.tensor(lengths)[:, None]
        return read_layers(self.encoder.encoder, positions, hidden, is_padding.to(hidden.device))

    def _head(self, stage: int, window: Window, state: Tensor) -> Tensor:
        starts, ends = torch.tensor(window.sentences).T[..., None]
        places = torch.arange(len(state))
        shares = ((places >= starts) & (places < ends)) / (ends - starts)
        return self.heads[stage](shares @ state.float())

    def _run(self, work: Callable[[Batch], None], batches: Sequence[Batch]) -> None:
        if not is_accelerator(self._device):
            run_side_by_side(work, batches)
            return
        with torch.inference_mode():
            for batch in batches:
                work(batch)

    @property
    def _device(self) -> torch.device:
        return next(self.encoder.encoder.parameters()).device

    @property
    def _batch_tokens(self) -> int:
        values = _ACCELERATOR_BATCH_VALUES if is_accelerator(self._device) else _BATCH_VALUES
        return values // self.encoder.config.hidden_size


def is_sure(logits: Tensor) -> bool:
    highest = logits.amax(0)
    return not ((highest > _UNSURE_FROM) & (highest < _UNSURE_TO)).any()
