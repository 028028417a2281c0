"""Exact temperature and top-p sampling with no sort, and a random stream for each row."""

import numpy as np
import torch
from torch import Tensor

from voiceswitch.engine.taps import precise
from voiceswitch.errors import VoiceswitchError

_BLOCK = 256  # tokens; a draw searches the blocks' sums, then one block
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
    scaled = precise(logits)
    probs = torch.softmax(scaled / temperature if scaled is logits else scaled.div_(temperature), -1)
    if spare := -probs.shape[1] % _BLOCK:
        probs = torch.nn.functional.pad(probs, (0, spare))
    tokens, pending, attempt = np.empty(len(probs), np.int64), np.arange(len(probs)), 0
    while len(pending):
        dice = torch.from_numpy(uniforms(streams[pending], steps[pending], attempt)).to(probs.device)
        picked = _draw(probs, dice)
        tokens[pending] = picked[:, 0].cpu().numpy()
        own = probs.gather(1, picked)
        # At most 1 - own lies above a token, so most are known to be inside with no further pass.
        doubtful = (1 - own[:, 0] >= top_p).nonzero()[:, 0]
        if top_p >= 1 or not len(doubtful):
            break
        # Nothing as unlikely as a rejected token can be inside, so the next draw leaves all those out.
        probs = probs[doubtful]
        probs = probs.mul_((probs - own[doubtful]).sign_().clamp_min_(0))
        outside = (probs.sum(-1) >= top_p).nonzero()[:, 0]
        probs, pending, attempt = probs[outside], pending[doubtful[outside].cpu().numpy()], attempt + 1
    return tokens.tolist()


def _draw(probs: Tensor, dice: Tensor) -> Tensor:
    blocks = probs.view(len(probs), -1, _BLOCK)
    sums = blocks.sum(-1)
    _require_finite(sums)
    block = _search(sums, dice[:, :1])
    within = blocks[torch.arange(len(probs), device=probs.device), block[:, 0]]
    return block * _BLOCK + _search(within, dice[:, 1:])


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
