"""Exact temperature and top-p sampling with no sort, and a random stream for each row."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.engine.hooks import precise
from voiceswitch.models.hardware import is_accelerator, send

_BLOCK = 256  # tokens; a draw searches the blocks' sums, then one block
_TINY = 1e-30  # far below any share that matters, and far enough above float32's smallest
_LOGITS_IN_CACHE = 1 << 21  # of a processor
_UNUSUAL = 0.05  # the share of steps that may make the host wait more than once
_MOST_ATTEMPTS = 16  # before a wait; enough for a top_p down to about 0.01
_NO_TOKEN = -1
_NOT_FINITE = (
    "The model gave logits that are not finite. Use --dtype float32 or bfloat16 (float16 overflows on some models), "
    "or steer less strongly."
)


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
        return _greedy(logits)
    if is_accelerator(logits.device):
        return _sample_with_one_wait(logits, streams, steps, temperature, top_p)
    rows_at_once = max(1, _LOGITS_IN_CACHE // logits.shape[1])
    tokens = []
    for start in range(0, len(logits), rows_at_once):
        part = slice(start, start + rows_at_once)
        tokens += _sample(logits[part], streams[part], steps[part], temperature, top_p)
    return tokens


def _greedy(logits: Tensor) -> list[int]:
    best = logits.max(-1)
    tokens = best.indices.where(best.values.isfinite(), _NO_TOKEN).tolist()
    if _NO_TOKEN in tokens:
        raise VoiceswitchError(_NOT_FINITE)
    return tokens


def _sample_with_one_wait(
    logits: Tensor, streams: np.ndarray, steps: np.ndarray, temperature: float, top_p: float
) -> list[int]:
    """Give the tokens that `_sample` gives, but make every row's draws before asking which of them were needed."""
    weights = _weights(logits, temperature)
    sums = weights.sum(-1)
    total = sums.sum(-1)
    nucleus = max(top_p, _TINY) * total
    chosen = torch.full_like(total, _NO_TOKEN, dtype=torch.long)
    for attempt in range(_attempts(len(logits), top_p)):
        drawn, own = _draw(weights, sums, uniforms(streams, steps, attempt))
        weights.masked_fill_(weights <= own[:, None, None], 0)
        sums = weights.sum(-1)
        inside = sums.sum(-1) < nucleus
        chosen = torch.where(inside & (chosen == _NO_TOKEN), drawn, chosen)
    tokens = chosen.where(total.isfinite(), _NO_TOKEN).cpu().numpy()

    if unlucky := np.flatnonzero(tokens == _NO_TOKEN).tolist():
        tokens[unlucky] = _sample(logits[unlucky], streams[unlucky], steps[unlucky], temperature, top_p)
    return tokens.tolist()


def _attempts(rows: int, top_p: float) -> int:
    """How many draws are enough for all rows of a usual step.

    Each draw leaves a uniform share of the mass above it, or less. So a row's misses are at most Poisson, with a
    mean of -log(top_p).
    """
    mean = -math.log(top_p)
    chance_of_more = 1.0
    for misses in range(_MOST_ATTEMPTS):
        chance_of_more -= top_p * mean**misses / math.factorial(misses)
        if rows * chance_of_more < _UNUSUAL:
            break
    return misses + 1


def _sample(logits: Tensor, streams: np.ndarray, steps: np.ndarray, temperature: float, top_p: float) -> list[int]:
    """Draw from the whole distribution, and draw again what falls outside the nucleus."""
    weights = _weights(logits, temperature)
    sums = weights.sum(-1)
    if not sums.isfinite().all():
        raise VoiceswitchError(_NOT_FINITE)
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
    dice = send(torch.from_numpy(numbers), weights.device)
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
    found = torch.searchsorted(running, (1 - dice) * running[:, -1:])
    return found.clamp_max_(weights.shape[1] - 1)  # a NaN must not index past the end before it is noticed
