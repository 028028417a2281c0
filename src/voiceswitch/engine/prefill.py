"""Reading prompts: each once for all its repetitions and arms, and a prefix that several share once for them all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from voiceswitch.core.job import Trial
from voiceswitch.engine.attention import KeyValues, Options, by_key_head, causal_mask, forward, masked_attention
from voiceswitch.engine.blinds import Blinds
from voiceswitch.engine.hooks import Edits, hooked, input_device
from voiceswitch.engine.prefixes import NO_PREFIX, Prefix, choose_shared, on_whole_prompt, prefix_of

_TOKENS = 1024  # in one pass
_POSITIONS = 1 << 15  # in one pass, with the copy of a shared prefix that each row needs for a moment
_WORTH_A_PASS = 128  # tokens, if one more pass spares reading them


class Prefill:
    """A pass over `length` positions of some prompts, padded on the right. Afterwards it has their keys and values.

    `shared` is an earlier pass of one row, over the positions that come before these in every prompt.
    """

    def __init__(self, length: int, shared: "Prefill | None" = None, blinds: Blinds | None = None) -> None:
        self.length = length
        self.shared = shared
        self.blinds = blinds
        self.layers: dict[int, KeyValues] = {}

    def whole(self, layer: int) -> KeyValues:
        """A layer's keys and values from position 0 on, with a copy of the shared ones in each row."""
        own = self.layers[layer]
        if not self.shared:
            return own
        first = self.shared.layers[layer]
        return KeyValues(_after(first.keys, own.keys), _after(first.values, own.values))

    def attend(self, layer: int, query: Tensor, new: KeyValues, options: Options) -> Tensor:
        self.layers[layer] = new
        rows, heads, steps, _ = query.shape
        within_window = steps <= (options.window or steps)
        blinds = self.blinds if self.blinds and self.blinds.touches(layer) else None
        if within_window and not self.shared and not blinds and options.softcap is None:
            output = scaled_dot_product_attention(query, *new, is_causal=True, scale=options.scale, enable_gqa=True)
            return output.transpose(1, 2)
        seen = self.whole(layer)
        _, key_heads, length, _ = seen.keys.shape
        positions = torch.arange(length - steps, length, device=query.device)
        mask = causal_mask(positions, length, options.window, query.dtype).repeat(heads // key_heads, 1)
        query = by_key_head(query, key_heads)
        if blinds:
            mask = blinds.masked(mask, layer, query, positions[None])
        output = masked_attention(query, seen, mask, options)
        return output.reshape(rows, heads, steps, -1).transpose(1, 2)


Prefilled = tuple[list[Prefix], Prefill]  # a pass that is done, and the prefix in each of its rows


def prefill_prompts(network: Any, trials: Iterable[Trial]) -> Iterator[Prefilled]:
    """Read the trials' distinct prefixes, a few in each pass."""
    distinct = {prefix_of(trial): trial for trial in trials}
    chosen = choose_shared(distinct, _tokens_spared)
    groups: dict[Prefix, list[Trial]] = defaultdict(list)
    for prefix, trial in distinct.items():
        groups[chosen.get(prefix, NO_PREFIX)].append(trial)
    for start, group in groups.items():
        shared = prefill_shared(network, group[0], len(start.ids)) if start.ids else None
        yield from prefill_after(network, shared, group)


def prefill_shared(network: Any, trial: Trial, length: int) -> Prefill:
    """Read the first `length` tokens of one trial's prompt, for all the prompts that start with them."""
    shared = _read(network, [trial], Prefill(length))
    for layer, (keys, values) in shared.layers.items():
        # A view would keep all of a joined layer's output alive.
        shared.layers[layer] = KeyValues(keys.contiguous(), values.contiguous())
    return shared


def prefill_after(network: Any, shared: Prefill | None, trials: Iterable[Trial]) -> Iterator[Prefilled]:
    """Read what is left of the trials' distinct prefixes after a shared one, a few in each pass."""
    start = shared.length if shared else 0
    distinct = {prefix_of(trial): trial for trial in trials}
    for chunk in _chunks(distinct.values(), start):
        prefixes = [prefix_of(trial) for trial in chunk]
        longest = max(len(prefix.ids) for prefix in prefixes)
        length = max(1, longest - start)  # even with nothing left to read, a cache learns its shapes from the pass
        yield prefixes, _read(network, chunk, Prefill(length, shared))


def _tokens_spared(length: int, prefixes: list[Prefix]) -> float:
    return length * (len(prefixes) - 1) - _WORTH_A_PASS


def _chunks(trials: Iterable[Trial], start: int) -> Iterator[list[Trial]]:
    """Prompts of similar length, as many as one pass from `start` can take with their padding."""
    chunk: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: len(trial.prompt.ids)):
        longest = len(trial.prompt.ids)
        most_rows = min(_TOKENS // (longest - start), _POSITIONS // longest)
        if chunk and len(chunk) >= most_rows:
            yield chunk
            chunk = []
        chunk.append(trial)
    if chunk:
        yield chunk


def _read(network: Any, trials: list[Trial], prefill: Prefill) -> Prefill:
    start = prefill.shared.length if prefill.shared else 0
    stop = start + prefill.length
    ids = [(prefix_of(trial).ids + (0,) * stop)[start:stop] for trial in trials]
    device = input_device(network)
    positions = torch.arange(start, stop, device=device)[None]
    edits = Edits(list(map(on_whole_prompt, trials)))
    prefill.blinds = Blinds([trial.knockout for trial in trials], device)
    with hooked(network, edits.sites, edits.apply):
        forward(network, torch.tensor(ids, device=device), positions, prefill)
    return prefill


def _after(one_row: Tensor, rows: Tensor) -> Tensor:
    return torch.cat([one_row.expand(len(rows), -1, -1, -1), rows], dim=2)
