"""Exact temperature and top-p sampling with no sort, and a random stream for each row."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.engine.hooks import precise
from voiceswitch.models.hardware import work_sizes

_BLOCK = 256  # tokens; a draw searches the blocks' sums, then one block
_TINY = 1e-30  # far below any share that matters, and far enough above float32's smallest


def uniforms(streams: np.ndarray, steps: np.ndarray, attempt: int) -> np.ndarray:
    """Two numbers in [0, 1) for each row, from its stream, its step and the attempt alone (SplitMix64)."""
    first_of_step = steps.astype(np.uint64)[:, None] << np.uint64(20)
    counters = first_of_step + np.arange(1, 3, dtype=np.uint64) + 2 * attempt
    bits = streams[:, None] + counters * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    # 24 bits, which float32 holds exactly, so that none rounds up to 1.
    return (bits >> np.uint64(40)).astype(np.float32) / np.float32(1 << 24)


def sample(logits: Tensor, streams: np.ndarray, steps: np.ndarray, temperature: float, top_p: float) -> list[int]:
    """A token for each row. The nucleus is every token that has less than `top_p` of the mass strictly above it."""
    if temperature == 0:
        best = logits.max(-1)
        _require_finite(best.values)
        return best.indices.tolist()
    logits_at_once = work_sizes(logits.device.type).logits or logits.numel()
    rows_at_once = max(1, logits_at_once // logits.shape[1])
    tokens = []
    for start in range(0, len(logits), rows_at_once):
        part = slice(start, start + rows_at_once)
        tokens += _sample(logits[part], streams[part], steps[part], temperature, top_p)
    return tokens


def _sample(logits: Tensor, streams: np.ndarray, steps: np.ndarray, temperature: float, top_p: float) -> list[int]:
    """Draw from the whole distribution, and draw again what falls outside the nucleus."""
    weights = _weights(logits, temperature)
    sums = weights.sum(-1)
    _require_finite(sums)
    nucleus = max(top_p, _TINY) * sums.sum(-1)
    tokens = np.empty(len(weights), np.int64)
    pending = np.arange(len(weights))
    attempt = 0
    while len(pending):
        drawn, own = _draw(weights, sums, uniforms(streams[pending], steps[pending], attempt))
        tokens[pending] = drawn.cpu().numpy()
        # At most the rest lies above a token, so most are known to be inside with no further pass.
        doubtful = (sums.sum(-1) - own >= nucleus).nonzero()[:, 0]
        if top_p >= 1 or not len(doubtful):
            break
        # Nothing as unlikely as a rejected token can be inside, so the next draw leaves all those out.
        # With each row's token as its unit, one threshold serves all rows.
        own = own[doubtful].clamp_min(_TINY)  # a GPU's running sum can land on a token with no weight
        weights = weights.index_select(0, doubtful).div_(own[:, None, None])
        torch.threshold_(weights, 1, 0)
        sums = weights.sum(-1)
        nucleus = nucleus[doubtful] / own
        outside = (sums.sum(-1) >= nucleus).nonzero()[:, 0]
        weights, sums, nucleus = (part.index_select(0, outside) for part in (weights, sums, nucleus))
        pending = pending[doubtful[outside].cpu().numpy()]
        attempt += 1
    return tokens.tolist()


def _draw(weights: Tensor, block_sums: Tensor, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
    """A token for each row, and its weight. One random number chooses a block, and the other a token in it."""
    dice = torch.from_numpy(numbers).to(weights.device)
    block = _search(block_sums, dice[:, :1])[:, 0]
    within = weights[torch.arange(len(weights), device=weights.device), block]
    place = _search(within, dice[:, 1:])
    return block * _BLOCK + place[:, 0], within.gather(1, place)[:, 0]


def _weights(logits: Tensor, temperature: float) -> Tensor:
    """In proportion to the probabilities, as (rows, blocks, tokens). On a CPU this takes half of softmax's time."""
    values = precise(logits)
    top = values.amax(-1, keepdim=True)
    below = values - top if values is logits else values.sub_(top)  # the caller's tensor must stay as it is
    scale = min(math.log2(math.e) / temperature, torch.finfo(below.dtype).max)
    weights = below.mul_(scale).exp2_()
    if spare := -weights.shape[1] % _BLOCK:
        weights = pad(weights, (0, spare))
    return weights.view(len(weights), -1, _BLOCK)


def _search(weights: Tensor, dice: Tensor) -> Tensor:
    """An index drawn in proportion to its weight: the first whose running sum reaches a target above zero."""
    running = weights.cumsum(-1)
    return torch.searchsorted(running, (1 - dice) * running[:, -1:])


def _require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise VoiceswitchError(
            "The model gave logits that are not finite. Use --dtype float32 or bfloat16 (float16 overflows on some "
            "models), or steer less strongly."
        )
