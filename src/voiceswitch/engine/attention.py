"""Our attention function, which hands each layer to the pass under way. All else in a model is transformers' own."""

from typing import Any, NamedTuple, Protocol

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


class KeyValues(NamedTuple):
    """Of one layer. Each is (rows, key heads, positions, width)."""

    keys: Tensor
    values: Tensor


class Pass(Protocol):
    """One forward pass of the fast path. It knows where earlier keys and values are, and keeps the new ones."""

    def attend(self, layer: int, query: Tensor, new: KeyValues, options: Options) -> Tensor:
        """From a query of (rows, heads, positions, width), the output as (rows, positions, heads, width)."""


def forward(network: Any, ids: Tensor, positions: Tensor, current: Pass, last: int = 1) -> Tensor:
    """Run the model with `current` as its attention, and give the logits of the `last` positions."""
    config = network.config.get_text_config()
    stock = config._attn_implementation
    config._attn_implementation = NAME
    try:
        output = network(ids, position_ids=positions, use_cache=False, logits_to_keep=last, voiceswitch_pass=current)
    finally:
        config._attn_implementation = stock
    return output.logits[:, -last:]


def by_key_head(query: Tensor, key_heads: int) -> Tensor:
    """Make the heads that share a key head its query rows, so that its cache is fetched once for them all."""
    rows, _, _, width = query.shape
    return query.reshape(rows, key_heads, -1, width)


def causal_mask(positions: Tensor, length: int, window: int | None, dtype: torch.dtype) -> Tensor:
    """What to add to the scores of a query at each of `positions`: 0 where it may look, and else minus infinity."""
    behind = positions[:, None] - torch.arange(length, device=positions.device)
    hidden = behind < 0
    if window:
        hidden |= behind >= window
    mask = torch.zeros(hidden.shape, dtype=dtype, device=positions.device)
    return mask.masked_fill_(hidden, -torch.inf)


def masked_attention(query: Tensor, seen: KeyValues, mask: Tensor, options: Options) -> Tensor:
    """Attention by PyTorch's fused kernel, unless the scores have a soft cap, which that lacks."""
    if options.softcap is None:
        return scaled_dot_product_attention(query, seen.keys, seen.values, attn_mask=mask, scale=options.scale)
    return attention_weights(query @ seen.keys.mT, mask, options) @ seen.values


def attention_weights(scores: Tensor, mask: Tensor, options: Options) -> Tensor:
    """Scale, cap and mask raw scores, which may be overwritten, and take their softmax."""
    if options.softcap is None:
        return torch.add(mask, scores, alpha=options.scale).softmax(-1)
    capped = scores.mul_(options.scale / options.softcap).tanh_().mul(options.softcap)  # a gradient needs the tanh
    return capped.add_(mask).softmax(-1)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    voiceswitch_pass: Pass | None = None,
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
    if scaling is None:
        scaling = query.shape[-1] ** -0.5
    options = Options(scaling, softcap, sliding_window)
    return voiceswitch_pass.attend(module.layer_idx, query, KeyValues(key, value), options), None


def _declared_window(module: Any) -> int | None:
    """A window may live in the mask alone, where a short comparison with the stock model would miss it."""
    kinds = getattr(module.config, "layer_types", None)
    if kinds and kinds[module.layer_idx] != "sliding_attention":
        return None
    return getattr(module.config, "sliding_window", None)


AttentionInterface.register(NAME, _attention)
