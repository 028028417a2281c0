"""DeBERTa's layers, on the weights that transformers loads.

Its own attention works out all 512 relative positions for every row. This takes only those that a window can hold.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


def read_layers(stack: Any, layers: range, hidden: Tensor, is_padding: Tensor) -> Tensor:
    """Pass states of the shape (rows, tokens, width) through some layers of the encoder's stack."""
    positions = _relative_positions(stack, hidden.shape[1])
    for index in layers:
        layer = stack.layer[index]
        attended = _attend(layer.attention.self, hidden, positions, is_padding)
        hidden = layer.attention.output(attended, hidden)
        hidden = layer.output(layer.intermediate(hidden), hidden)
    return hidden


def _relative_positions(stack: Any, tokens: int) -> Tensor:
    """Embed each distance from a key forward to its query, from `-tokens` up."""
    buckets = stack.position_buckets
    places = make_log_bucket_position(torch.arange(-tokens, tokens), buckets, stack.max_relative_positions) + buckets
    return stack.get_rel_embedding()[places.long().clamp(0, 2 * buckets - 1)]


def _attend(attention: Any, hidden: Tensor, positions: Tensor, is_padding: Tensor) -> Tensor:
    heads, size = attention.num_attention_heads, attention.attention_head_size
    scale = (3 * size) ** -0.5  # three terms are summed

    def by_head(states: Tensor) -> Tensor:
        return states.unflatten(-1, (heads, size)).movedim(-2, 0).contiguous()

    queries = by_head(attention.query_proj(hidden) * scale)
    keys = by_head(attention.key_proj(hidden))
    values = by_head(attention.value_proj(hidden))
    position_queries = by_head(attention.query_proj(positions) * scale)
    position_keys = by_head(attention.key_proj(positions.flip(0).roll(1, 0)))  # for distances the other way

    scores = queries @ keys.mT
    scores += _by_distance(queries, position_keys)
    scores += _by_distance(keys, position_queries).mT
    scores += torch.where(is_padding, -1e4, 0.0).to(scores.dtype)[:, None]
    return (scores.softmax(-1) @ values).movedim(0, -2).flatten(-2)


def _by_distance(states: Tensor, positions: Tensor) -> Tensor:
    """Give at [..., i, j] the product of token i's state with the position for the distance j - i."""
    heads, rows, tokens, _ = states.shape
    products = (states.flatten(1, 2) @ positions.mT).view(heads, rows, -1)
    # Read in lines that are one short, each line starts one distance earlier than the last.
    return products[..., tokens:].unflatten(-1, (tokens, 2 * tokens - 1))[..., :tokens]
