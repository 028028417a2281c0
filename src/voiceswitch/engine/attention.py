"""Our attention function, and the key-value cache that it reads. Everything else in a model is transformers' own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "voiceswitch"
# Passed along by some architectures, with no bearing on the result.
_HARMLESS = {"position_ids", "use_cache", "cache_position", "output_attentions", "output_hidden_states", "return_dict"}
_HARMLESS |= {"output_router_logits", "logits_to_keep"}


class Unsupported(Exception):
    """The model asks of attention something that this function does not do."""


class Options(NamedTuple):
    scale: float
    softcap: float | None
    window: int | None


class Block:
    """The cache of a group of rows: for each layer, keys and values as (rows, heads, positions, width).

    Each is contiguous and is read whole, since a CPU multiplies such matrices three times as fast as slices.
    """

    def __init__(self, length: int) -> None:
        self.length = length
        self.layers: dict[int, tuple[Tensor, ...]] = {}

    def keep(self, places: list[int]) -> None:
        """Keep these rows, in this order, copying only those that change place."""
        moves = [(new, old) for new, old in enumerate(places) if new != old]
        for layer, pair in self.layers.items():
            for cache in pair:
                for new, old in moves:
                    cache[new] = cache[old]
            self.layers[layer] = tuple(cache[: len(places)] for cache in pair)


def rebuild(plans: Sequence[tuple[int, Sequence[tuple[Block, int]]]]) -> list[Block]:
    """New blocks, each from its length and its rows' (block, place). The old ones are freed layer by layer."""
    old = {id(block): block for _, sources in plans for block, _ in sources}.values()
    blocks = [Block(length) for length, _ in plans]
    runs = [
        [(source, torch.tensor([place for _, place in run])) for source, run in groupby(sources, key=lambda s: s[0])]
        for _, sources in plans
    ]
    for layer in list(next(iter(old)).layers):
        for block, parts in zip(blocks, runs, strict=True):
            block.layers[layer] = tuple(
                _gather([(source.layers[layer][side], places) for source, places in parts], block.length)
                for side in (0, 1)
            )
        for source in old:
            del source.layers[layer]
    return blocks


def _gather(parts: list[tuple[Tensor, Tensor]], length: int) -> Tensor:
    _, heads, _, width = parts[0][0].shape
    whole = parts[0][0].new_empty(sum(len(places) for _, places in parts), heads, length, width)
    for (cache, places), target in zip(parts, whole.split([len(places) for _, places in parts]), strict=True):
        used = min(length, cache.shape[2])
        target[:, :, :used] = cache.index_select(0, places.to(cache.device, non_blocking=True))[:, :, :used]
        target[:, :, used:] = 0  # masked, but a stray NaN would still spread
    return whole


@dataclass
class Prefill:
    """A pass over whole prompts, padded on the right, that fills a block."""

    block: Block

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        self.block.layers[layer] = key, value
        rows, heads, steps, width = query.shape
        if options.softcap is None and steps <= (options.window or steps):
            out = scaled_dot_product_attention(query, key, value, is_causal=True, scale=options.scale, enable_gqa=True)
            return out.transpose(1, 2)
        positions = torch.arange(steps, device=query.device)
        mask = _mask(positions, steps, options.window, query.dtype).repeat(heads // key.shape[1], 1)
        out = _attend(query.reshape(rows, key.shape[1], -1, width), key, value, mask, options)
        return out.reshape(rows, heads, steps, -1).transpose(1, 2)


class Step:
    """A pass over one token of each row. The rows are the blocks' rows, in order."""

    def __init__(self, blocks: Sequence[Block], positions: Sequence[Sequence[int]]) -> None:
        self._blocks, self._positions = blocks, positions
        self._sizes = [len(group) for group in positions]
        self._shared: dict[tuple[Any, ...], list[tuple[Tensor, Tensor]]] = {}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        rows, heads, _, width = query.shape
        # Heads that share a key head act as its query rows, so that its cache is read once.
        queries = query.reshape(rows, key.shape[1], -1, width).split(self._sizes)
        news = zip(key.split(self._sizes), value.split(self._sizes), strict=True)
        outs = []
        for block, grouped, new, (places, mask) in zip(
            self._blocks, queries, news, self._places_and_masks(key, options.window), strict=True
        ):
            for cache, fresh in zip(block.layers[layer], new, strict=True):
                cache.view(-1, cache.shape[-1]).index_copy_(0, places, fresh.reshape(len(places), -1))
            keys, values = block.layers[layer]
            outs.append(_attend(grouped, keys, values, mask, options))
        return (outs[0] if len(outs) == 1 else torch.cat(outs)).reshape(rows, 1, heads, -1)

    def _places_and_masks(self, key: Tensor, window: int | None) -> list[tuple[Tensor, Tensor]]:
        """Where each block's new keys go, and what its rows may see: made once for all layers that are alike."""
        heads = key.shape[1]
        kind = key.device, key.dtype, heads, window
        if kind not in self._shared:
            self._shared[kind] = []
            for block, group in zip(self._blocks, self._positions, strict=True):
                positions = torch.tensor(group).to(key.device, non_blocking=True)
                starts = torch.arange(len(group) * heads, device=key.device).view(-1, heads) * block.length
                mask = _mask(positions, block.length, window, key.dtype)[:, None, None]
                self._shared[kind].append(((starts + positions[:, None]).flatten(), mask))
        return self._shared[kind]


def _mask(positions: Tensor, length: int, window: int | None, dtype: torch.dtype) -> Tensor:
    behind = positions[:, None] - torch.arange(length, device=positions.device)
    hidden = (behind < 0) | (behind >= (window or length))
    return torch.zeros(hidden.shape, dtype=dtype, device=positions.device).masked_fill_(hidden, -torch.inf)


def _attend(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, options: Options) -> Tensor:
    # On a CPU the fused kernel pays a fixed cost for every row and head, and wins only on a few.
    if options.softcap is None and (not query.is_cpu or query.shape[0] * query.shape[1] < 16):
        return scaled_dot_product_attention(query, keys, values, attn_mask=mask, scale=options.scale)
    scores = query @ keys.transpose(2, 3)
    if options.softcap is None:
        scores = torch.add(mask, scores, alpha=options.scale)
    else:
        scores = scores.mul_(options.scale / options.softcap).tanh_().mul_(options.softcap).add_(mask)
    return torch.softmax(scores, -1) @ values


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    voiceswitch_pass: Prefill | Step | None = None,
    scaling: float | None = None,
    softcap: float | None = None,
    sliding_window: int | None = None,
    dropout: float = 0.0,
    **others: Any,
) -> tuple[Tensor, None]:
    unknown = [name for name, given in others.items() if given is not None and name not in _HARMLESS]
    if unknown or dropout or attention_mask is not None or voiceswitch_pass is None:
        raise Unsupported(f"its attention takes {', '.join(unknown) or 'arguments'} that the fast path lacks")
    if query.shape[2] > 1 and sliding_window != _declared_window(module):
        raise Unsupported("its sliding window is not handed to the attention function")
    options = Options(query.shape[-1] ** -0.5 if scaling is None else scaling, softcap, sliding_window)
    return voiceswitch_pass.attend(module.layer_idx, query, key, value, options), None


def _declared_window(module: Any) -> int | None:
    """A window may live in the mask alone, where a short comparison with the stock model would miss it."""
    kinds = getattr(module.config, "layer_types", None)
    if kinds and kinds[module.layer_idx] != "sliding_attention":
        return None
    return getattr(module.config, "sliding_window", None)


AttentionInterface.register(NAME, _attention)


@contextmanager
def own_attention(network: Any) -> Iterator[None]:
    config = network.config.get_text_config()
    stock, config._attn_implementation = config._attn_implementation, NAME
    try:
        yield
    finally:
        config._attn_implementation = stock
