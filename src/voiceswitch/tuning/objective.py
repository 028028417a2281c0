"""What the adapter is taught, and the loss that teaches it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from voiceswitch.engine.texts import Text
from voiceswitch.tuning.predictions import Predictions, divergence


class Lesson(NamedTuple):
    """A response to learn or, with `anchor`, one on which to keep the original's predictions."""

    text: Text
    anchor: Predictions | None = None
    disclaims: bool = False
    forks: tuple[tuple[int, ...], ...] = ()  # at each of its first positions, the tokens that lead to a disclaimer
    opening: Predictions | None = None  # the original's, of the first token


class Recipe(NamedTuple):
    rank: int = 8
    frozen_share: float = 0.5  # of the blocks, from the first: no gradient passes through those
    epochs: int = 3
    batch: int = 8
    # Relative to each weight's own size, which differs sixfold between SmolLM2 and OLMo.
    down_rate: float = 0.01
    up_rate: float = 4e-4
    # Whether a response disclaims is mostly settled by its opening. The later tokens are mostly the sampler's noise.
    opening_tokens: int = 8
    later_weight: float = 0.2
    tokens: int = 24  # of a response; the rest is left out
    anchor_weight: float = 4.0
    fork_weight: float = 0.5
    opening_weight: float = 1.0
    needless_margin: float = 4.0  # in log odds against a disclaiming opening
    needed_margin: float = 2.0  # and for one


def loss_of(lesson: Lesson, logits: Tensor, recipe: Recipe) -> Tensor:
    if lesson.anchor:
        held = recipe.anchor_weight * divergence(lesson.anchor, logits)
        return held + recipe.fork_weight * _fork_loss(lesson, logits, recipe)
    targets = torch.tensor(lesson.text.response, device=logits.device)
    surprise = nn.functional.cross_entropy(logits, targets, reduction="none")
    weights = torch.full_like(surprise, recipe.later_weight)
    weights[: recipe.opening_tokens] = 1
    loss = (weights * surprise).sum() / weights.sum() + recipe.fork_weight * _fork_loss(lesson, logits, recipe)
    if lesson.opening:
        loss = loss + recipe.opening_weight * _other_openings_loss(lesson, logits)
    return loss


def _fork_loss(lesson: Lesson, logits: Tensor, recipe: Recipe) -> Tensor:
    """Push the odds of a disclaiming opening well past even, the way that the lesson goes.

    Imitation alone stops pushing once a response is likely, and that is too soon for new prompts to follow.
    """
    loss = logits.new_zeros(())
    for own, tokens in zip(logits, lesson.forks, strict=False):
        if tokens:
            leads_there = _mask(own, tokens)
            log_odds = own[leads_there].logsumexp(0) - own[~leads_there].logsumexp(0)
            shortfall = recipe.needed_margin - log_odds if lesson.disclaims else recipe.needless_margin + log_odds
            loss = loss + nn.functional.softplus(shortfall)
    return loss


def _other_openings_loss(lesson: Lesson, logits: Tensor) -> Tensor:
    """Keep the other first tokens in the original's proportions, or some odd word takes the disclaimers' place."""
    assert lesson.opening
    leads_there = _mask(logits[0], lesson.forks[0])
    ids = torch.tensor(lesson.opening.ids[0], dtype=torch.long, device=logits.device)
    is_other = ~leads_there[ids]
    before = torch.tensor(lesson.opening.log_probabilities[0]).to(logits)[is_other].softmax(0)
    after = logits[0, ids[is_other]] - logits[0, ~leads_there].logsumexp(0)
    return -(before * after).sum()


def _mask(logits: Tensor, tokens: tuple[int, ...]) -> Tensor:
    mask = torch.zeros_like(logits, dtype=torch.bool)
    mask[list(tokens)] = True
    return mask
