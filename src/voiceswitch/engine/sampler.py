"""Exact temperature and top-p sampling with no sort, and a random stream for each row."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.engine.hooks import precise

_BLOCK = 256  # tokens; a draw searches the blocks' sums, then one block
_TINY = 1e-30  # far below any share that matters, and far enough above float32's smallest
_CPU_CHUNK = 1 << 21  # probabilities worked on at once, so that they stay in the processor's cache


def uniforms(streams: np.ndarray, steps: np.ndarray, attempt: int) -> np.ndarray:
    """Two numbers in [0, 1) for each row, from its stream, its step and the attempt alone (SplitMix64)."""
    counters = (steps.astype(np.uint64)[:, None] << np.uint64(20)) + np.arange(1, 3, dtype=np.uint64) + 2 * attempt
    bits = streams[:, None] + counters * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    # 24 bits, which float32 holds exactly, so that none rounds up to 1.
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(40)).astype(np.float32) / np.float32(1 << 24)


def sample(logits: Tensor, streams: np.ndarray, steps: np.ndarray, temperature: float, top_p: float) -> list[int]:
    """A token for each row. The nucleus is every token that has less than `top_p` of the mass strictly above it."""
    if temperature == 0:
        best, tokens = logits.max(-1)
        _require_finite(best)
        return tokens.tolist()
    chunk = max(1, _CPU_CHUNK // logits.shape[1]) if logits.is_cpu else len(logits)
    parts = (slice(start, start + chunk) for start in range(0, len(logits), chunk))
    return [token for part in parts for token in _sample(logits[part], streams[part], steps[part], temperature, top_p)]


def _sample(logits: Tensor, streams: np.ndarray, steps: np.ndarray, temperature: float, top_p: float) -> list[int]:
    """Draw from the whole distribution, and draw again what falls outside the nucleus."""
    weights = _weights(logits, temperature)
    sums = weights.sum(-1)
    _require_finite(sums)
    nucleus = max(top_p, _TINY) * sums.sum(-1)
    tokens, pending, attempt = np.empty(len(weights), np.int64), np.arange(len(weights)), 0
    while len(pending):
        dice = torch.from_numpy(uniforms(streams[pending], steps[pending], attempt)).to(weights.device)
        block = _search(sums, dice[:, :1])[:, 0]
        within = weights[torch.arange(len(weights), device=weights.device), block]
        place = _search(within, dice[:, 1:])
        tokens[pending] = (block * _BLOCK + place[:, 0]).cpu().numpy()
        own = within.gather(1, place)[:, 0]
        # At most the rest lies above a token, so most are known to be inside with no further pass.
        doubtful = (sums.sum(-1) - own >= nucleus).nonzero()[:, 0]
        if top_p >= 1 or not len(doubtful):
            break
        # Nothing as unlikely as a rejected token can be inside, so the next draw leaves all those out.
        # With each row's token as its unit, one threshold serves all rows.
        own = own[doubtful].clamp_min(_TINY)  # a GPU's running sum can land on a token with no weight
        weights = torch.threshold_(weights.index_select(0, doubtful).div_(own[:, None, None]), 1, 0)
        sums, nucleus = weights.sum(-1), nucleus[doubtful] / own
        outside = (sums.sum(-1) >= nucleus).nonzero()[:, 0]
        weights, sums, nucleus = (part.index_select(0, outside) for part in (weights, sums, nucleus))
        pending, attempt = pending[doubtful[outside].cpu().numpy()], attempt + 1
    return tokens.tolist()


def _weights(logits: Tensor, temperature: float) -> Tensor:
    """In proportion to the probabilities, as (rows, blocks, tokens). On a CPU this takes half of softmax's time."""
    values = precise(logits)
    top = values.amax(-1, keepdim=True)
    below = values - top if values is logits else values.sub_(top)
    weights = below.mul_(min(math.log2(math.e) / temperature, torch.finfo(below.dtype).max)).exp2_()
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
