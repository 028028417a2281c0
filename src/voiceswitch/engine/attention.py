"""Our attention function. Everything else in a model is transformers' own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from voiceswitch.engine.blocks import Block, Places, sums_rows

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


@dataclass
class Prefill:
    """A pass over prompts, padded on the right, that fills a block.

    `past` is a block of one row, with their positions so far. Unless it is the block's stem, each row gets a copy.
    """

    block: Block
    past: Block | None = None

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        rows, heads, steps, width = query.shape
        own = key, value
        if self.past:
            parts = zip(self.past.layers[layer], own, strict=True)
            key, value = (torch.cat([first.expand(rows, -1, -1, -1), rest], 2) for first, rest in parts)
        self.block.layers[layer] = own if self.block.stem else (key, value)
        if not self.past and options.softcap is None and steps <= (options.window or steps):
            out = scaled_dot_product_attention(query, key, value, is_causal=True, scale=options.scale, enable_gqa=True)
            return out.transpose(1, 2)
        length = key.shape[2]
        positions = torch.arange(length - steps, length, device=query.device)
        mask = _mask(positions, length, options.window, query.dtype).repeat(heads // key.shape[1], 1)
        out = _attend(query.reshape(rows, key.shape[1], -1, width), key, value, mask, options)
        return out.reshape(rows, heads, steps, -1).transpose(1, 2)


class Step:
    """A pass over one token of each row. The rows are the blocks' rows, in order."""

    def __init__(self, blocks: Sequence[Block], positions: Sequence[Sequence[int]]) -> None:
        self._blocks, self._positions = blocks, positions
        self._sizes = [len(group) for group in positions]
        self._shared: dict[tuple[Any, ...], list[tuple[Places, Tensor]]] = {}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        rows, heads, _, width = query.shape
        # Heads that share a key head act as its query rows, so that its cache is fetched once.
        parts = (query.reshape(rows, key.shape[1], -1, width), key, value)
        outs = []
        for block, (places, mask), grouped, new_key, new_value in zip(
            self._blocks,
            self._places_and_masks(key, options.window),
            *([part] if len(self._sizes) == 1 else part.split_with_sizes(self._sizes) for part in parts),
            strict=True,
        ):
            keys, values = block.write(layer, places, new_key, new_value)
            if not sums_rows(keys.device):
                outs.append(_attend(grouped, keys, values, mask, options))
                continue
            scores = block.weighted_sums(grouped, keys.mT)[..., : mask.shape[-1] - block.start]
            if block.stem:
                weights, from_stem = _weights_after(block.stem.layers[layer], grouped, scores, mask, options)
                outs.append(block.weighted_sums(weights, values).add_(from_stem))
            else:
                outs.append(block.weighted_sums(_weights(scores, mask, options), values))
        return (outs[0] if len(outs) == 1 else torch.cat(outs)).reshape(rows, 1, heads, -1)

    def _places_and_masks(self, key: Tensor, window: int | None) -> list[tuple[Places, Tensor]]:
        """Where each block's new keys go, and what its rows may see: made once for all layers that are alike."""
        kind = key.device, key.dtype, key.shape, window
        if kind not in self._shared:
            self._shared[kind] = []
            for block, group in zip(self._blocks, self._positions, strict=True):
                positions = torch.tensor(group).to(key.device, non_blocking=True)
                seen = block.start + block.length
                if sums_rows(key.device):  # leave out the room that is still empty, but for what fills a vector
                    seen = min(seen, max(group) // 8 * 8 + 8)
                mask = _mask(positions, seen, window, key.dtype)[:, None, None]
                self._shared[kind].append((block.places(positions, key), mask))
        return self._shared[kind]


def _mask(positions: Tensor, length: int, window: int | None, dtype: torch.dtype) -> Tensor:
    behind = positions[:, None] - torch.arange(length, device=positions.device)
    hidden = (behind < 0) | (behind >= (window or length))
    return torch.zeros(hidden.shape, dtype=dtype, device=positions.device).masked_fill_(hidden, -torch.inf)


def _attend(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, options: Options) -> Tensor:
    if options.softcap is None:
        return scaled_dot_product_attention(query, keys, values, attn_mask=mask, scale=options.scale)
    return _weights(query @ keys.mT, mask, options) @ values


def _weights(scores: Tensor, mask: Tensor, options: Options) -> Tensor:
    if options.softcap is None:
        return torch.add(mask, scores, alpha=options.scale).softmax(-1)
    return scores.mul_(options.scale / options.softcap).tanh_().mul_(options.softcap).add_(mask).softmax(-1)


def _weights_after(
    stem: tuple[Tensor, ...], query: Tensor, scores: Tensor, mask: Tensor, options: Options
) -> tuple[Tensor, Tensor]:
    """The weights of the rows' own positions, and what the stem adds to the output. It is read once for all rows."""
    keys, values = (cache[0] for cache in stem)
    weights = _weights(torch.cat([torch.einsum("rhqw,hpw->rhqp", query, keys), scores], -1), mask, options)
    on_stem, own = weights.split_with_sizes([keys.shape[1], scores.shape[-1]], -1)
    return own, torch.einsum("rhqp,hpw->rhqw", on_stem, values)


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
