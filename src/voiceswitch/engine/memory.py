"""How many rows fit."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM

from voiceswitch.engine.hooks import find_blocks
from voiceswitch.engine.scheduler import ROOM, Capacity
from voiceswitch.models.hardware import SPREAD, free_memory
from voiceswitch.models.loading import quiet

# Wider batches than these gain little, and cost memory.
_MOST_ROWS = {"cpu": 384}
_MOST_ROWS_ELSEWHERE = 1024
_CACHE_SHARE = 0.5  # of free memory; the rest is for padding, logits and other programs
_BYTES_PER_LOGIT = 16  # the sampler's copies of one


def most_rows(device_type: str) -> int:
    return _MOST_ROWS.get(device_type, _MOST_ROWS_ELSEWHERE)


def cache_bytes(config: Any, dtype: torch.dtype) -> int:
    """For one position of one row, in all layers."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", None) or 1
    width = getattr(text, "head_dim", None) or text.hidden_size // heads
    return 2 * text.num_hidden_layers * (getattr(text, "num_key_value_heads", None) or heads) * width * dtype.itemsize


def capacity_for(config: Any, dtype: torch.dtype, room: Mapping[torch.device, float], rows: int | None) -> Capacity:
    """`room` is each device's free memory, divided by its share of the layers. `rows` is the user's limit."""
    device, free = min(room.items(), key=lambda item: item[1])
    by_logits = int(free * 0.2 / (_BYTES_PER_LOGIT * config.get_text_config().vocab_size))
    positions = int(free * _CACHE_SHARE / cache_bytes(config, dtype))
    if rows:
        return Capacity(rows, positions)
    rows = min(by_logits, most_rows(device.type))
    return Capacity(max(1, rows), positions, min(by_logits - rows, rows // 3))


def capacity_now(network: Any, rows: int | None) -> Capacity:
    blocks = find_blocks(network)
    homes = Counter(next(block.parameters()).device for block in blocks)
    room = {device: free_memory(device) * len(blocks) / count for device, count in homes.items()}
    return capacity_for(network.config, network.dtype, room, rows)


class Needs(NamedTuple):
    """In bytes, but for `rows`."""

    files: int
    weights: int
    rows: int
    total: int


def estimate(config: Any, dtype: str, device: str, tokens: int, rows: int | None, trust_remote_code: bool) -> Needs:
    """What a model would take here with rows of `tokens`, from its configuration alone."""
    with torch.device("meta"), quiet():
        parameters = AutoModelForCausalLM.from_config(config, trust_remote_code=trust_remote_code).num_parameters()
    used, saved = getattr(torch, dtype), getattr(config, "dtype", None) or torch.float32
    names = [f"cuda:{n}" for n in range(torch.cuda.device_count())] or ["cpu"] if device == SPREAD else [device]
    weights, positions = parameters * used.itemsize, tokens + ROOM
    room = sum(free_memory(torch.device(name)) for name in names) - weights
    capacity = capacity_for(config, used, {torch.device(names[0]): max(0, room)}, rows)
    rows = min(capacity.rows + capacity.spare_rows, capacity.positions // positions)
    return Needs(parameters * saved.itemsize, weights, rows, weights + rows * positions * cache_bytes(config, used))
