"""DeBERTa's layers, on the weights that transformers loads.

Its own attention works out all 512 relative positions for every row. This takes only those that a window can hold.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


class Positions(NamedTuple):
    """The relative positions as one layer's attention sees them, for windows of one length."""

    queries: Tensor
    keys: Tensor  # for distances the other way


def project_positions(stack: Any, layers: range, tokens: int) -> dict[int, Positions]:
    """By layer. This is a tenth of a small batch's work, so batches of one length share it."""
    positions = _relative_positions(stack, tokens)
    projected = {}
    for index in layers:
        attention = stack.layer[index].attention.self
        queries = _by_head(attention, attention.query_proj(positions) * _scale(attention))
        keys = _by_head(attention, attention.key_proj(positions.flip(0).roll(1, 0)))
        projected[index] = Positions(queries, keys)
    return projected


def read_layers(stack: Any, positions: dict[int, Positions], hidden: Tensor, is_padding: Tensor) -> Tensor:
    """Pass states of the shape (rows, tokens, width) through those layers of the stack that `positions` has."""
    for index, own in positions.items():
        layer = stack.layer[index]
        attended = _attend(layer.attention.self, hidden, own, is_padding)
        hidden = layer.attention.output(attended, hidden)
        hidden = layer.output(layer.intermediate(hidden), hidden)
    return hidden


def _relative_positions(stack: Any, tokens: int) -> Tensor:
    """Embed each distance from a key forward to its query, from `-tokens` up."""
    buckets = stack.position_buckets
    places = make_log_bucket_position(torch.arange(-tokens, tokens), buckets, stack.max_relative_positions) + buckets
    return stack.get_rel_embedding()[places.long().clamp(0, 2 * buckets - 1)]


def _scale(attention: Any) -> float:
    return (3 * attention.attention_head_size) ** -0.5  # three terms are summed


def _by_head(attention: Any, states: Tensor) -> Tensor:
    return states.unflatten(-1, (attention.num_attention_heads, -1)).movedim(-2, 0).contiguous()


def _attend(attention: Any, hidden: Tensor, positions: Positions, is_padding: Tensor) -> Tensor:
    queries = _by_head(attention, attention.query_proj(hidden) * _scale(attention))
    keys = _by_head(attention, attention.key_proj(hidden))
    values = _by_head(attention, attention.value_proj(hidden))

    scores = queries @ keys.mT
    scores += _by_distance(queries, positions.keys)
    scores += _by_distance(keys, positions.queries).mT
    scores += torch.where(is_padding, -1e4, 0.0).to(scores.dtype)[:, None]
    return (scores.softmax(-1) @ values).movedim(0, -2).flatten(-2)


def _by_distance(states: Tensor, positions: Tensor) -> Tensor:
    """Give at [..., i, j] the product of token i's state with the position for the distance j - i."""
    heads, rows, tokens, _ = states.shape
    products = (states.flatten(1, 2) @ positions.mT).view(heads, rows, -1)
    # Read in lines that are one short, each line starts one distance earlier than the last.
    return products[..., tokens:].unflatten(-1, (tokens, 2 * tokens - 1))[..., :tokens]
