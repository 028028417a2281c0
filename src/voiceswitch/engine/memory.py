"""How many rows fit."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from voiceswitch.engine.hooks import find_blocks
from voiceswitch.engine.scheduler import ROOM, Capacity
from voiceswitch.models.hardware import devices_named, free_memory, work_sizes
from voiceswitch.models.hub import explained
from voiceswitch.models.loading import model_class, quiet

_CACHE_SHARE = 0.5  # of free memory; the rest is for padding, logits and other programs
_LOGITS_SHARE = 0.2
_BYTES_PER_LOGIT = 16  # the sampler's copies of one


def cache_bytes(config: Any, dtype: torch.dtype) -> int:
    """The size of one position of one row: its keys and values in all layers."""
    text = config.get_text_config()
    layers = text.per_layer_config if text.is_heterogeneous else [text] * text.num_hidden_layers
    return 2 * sum(map(_key_width, layers)) * dtype.itemsize


def _key_width(layer: Any) -> int:
    """Of all key heads together. Gemma 4's global layers have other heads than its sliding ones."""
    heads = getattr(layer, "num_attention_heads", None) or 1
    key_heads = getattr(layer, "num_key_value_heads", None) or heads
    return key_heads * (getattr(layer, "head_dim", None) or layer.hidden_size // heads)


def capacity_for(config: Any, dtype: torch.dtype, room: Mapping[torch.device, float], rows: int | None) -> Capacity:
    """`room` is each device's free memory, divided by its share of the layers. `rows` is the user's limit."""
    device, free = min(room.items(), key=lambda item: item[1])
    positions = int(free * _CACHE_SHARE / cache_bytes(config, dtype))
    if rows:
        return Capacity(rows, positions)
    logit_bytes = _BYTES_PER_LOGIT * config.get_text_config().vocab_size
    rows_by_logits = int(free * _LOGITS_SHARE / logit_bytes)
    rows = min(rows_by_logits, work_sizes(device.type).rows)
    spare_rows = min(rows_by_logits - rows, rows // 3)
    return Capacity(max(1, rows), positions, spare_rows)


def capacity_now(network: Any, rows: int | None) -> Capacity:
    """What fits beside a loaded model, in the memory that is free at this moment."""
    blocks = find_blocks(network)
    blocks_on = Counter(next(block.parameters()).device for block in blocks)
    room = {device: free_memory(device) * len(blocks) / count for device, count in blocks_on.items()}
    return capacity_for(network.config, network.dtype, room, rows)


class Needs(NamedTuple):
    """In bytes, but for `rows`."""

    files: int
    weights: int
    rows: int
    total: int


def estimate(config: Any, dtype: str, device: str, tokens: int, rows: int | None, trust_remote_code: bool) -> Needs:
    """What a model would take here with rows of `tokens`, from its configuration alone."""
    with explained(config.name_or_path), torch.device("meta"), quiet():
        parameters = model_class(config).from_config(config, trust_remote_code=trust_remote_code).num_parameters()
    used_dtype = getattr(torch, dtype)
    saved_dtype = getattr(config, "dtype", None) or torch.float32
    weights = parameters * used_dtype.itemsize

    devices = devices_named(device)
    room = max(0, sum(map(free_memory, devices)) - weights)
    capacity = capacity_for(config, used_dtype, {devices[0]: room}, rows)
    row_positions = tokens + ROOM
    rows = min(capacity.most_rows, capacity.positions // row_positions)
    cache = rows * row_positions * cache_bytes(config, used_dtype)
    return Needs(files=parameters * saved_dtype.itemsize, weights=weights, rows=rows, total=weights + cache)
