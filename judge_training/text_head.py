"""Fit the head that scores a text from its sentences' scores."""

from statistics import fmean

import torch
from corpus import Text
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.bundled.network import Network
from voiceswitch.judges.bundled.reader import CLAIMS
from voiceswitch.judges.bundled.text_scores import POOLED, TextScorer, summarise


def _features(network: Network, texts: list[Text]) -> Tensor:
    read = network.read([(text.prompt, text.text) for text in texts])
    return torch.stack([summarise(text.text, sentences) for text, sentences in zip(texts, read, strict=True)])


def _targets(texts: list[Text]) -> Tensor:
    """Give the share of each text's passes that said yes to each of `TEXT_SCORES`."""
    questions = [*((claim, 0) for claim in CLAIMS), ("self_reference", 0), ("self_reference", 1), ("degenerate", 0)]
    return torch.tensor(
        [[fmean(vote > level for vote in text.votes(label)) for label, level in questions] for text in texts]
    )


def _fit_rest(scorer: TextScorer, rows: Tensor, targets: Tensor) -> None:
    """Train the small network that gives self-reference and degenerate."""
    optimiser = torch.optim.AdamW(scorer.rest.parameters(), lr=5e-3, weight_decay=1)
    # The encoder has seen these texts, so its scores are better than they will be on new ones: blur them most.
    is_from_encoder = torch.arange(rows.shape[1]) < POOLED
    blur = scorer.spread * torch.where(is_from_encoder, 0.8, 0.3)
    for _ in range(800):
        blurred = rows + blur * torch.randn_like(rows)
        optimiser.zero_grad()
        cross_entropy(scorer(blurred), targets).backward()
        optimiser.step()


def _calibrate(scorer: TextScorer, rows: Tensor, targets: Tensor) -> None:
    """Fit the few numbers that set the probabilities, on texts that nothing else was fitted to."""
    parameters = [scorer.caution, scorer.machines, scorer.slope, scorer.offset]
    optimiser = torch.optim.AdamW(parameters, lr=2e-2, weight_decay=0)
    for _ in range(800):
        optimiser.zero_grad()
        cross_entropy(scorer(rows), targets).backward()
        optimiser.step()
        # Small models disclaim mostly in short answers. Left free, this would learn to doubt the long ones of others.
        scorer.caution.data.clamp_(0, 0.5)
        # A plain claim must count whoever says it, or the errors would favour the conditions that sound like a bot.
        scorer.machines.data.clamp_(-1.5, 1.5)


def fit(network: Network, training: list[Text], dev: list[Text]) -> TextScorer:
    # Only the first encoder gives much to self-reference and degenerate, and the second would treble the time.
    rows = _features(network._replace(second=network.first), training)
    scorer = TextScorer()
    scorer.centre.copy_(rows.mean(0))
    scorer.spread.copy_(rows.std(0).clamp_min(0.02))
    _fit_rest(scorer, rows, _targets(training))
    _calibrate(scorer, _features(network, dev), _targets(dev))
    return scorer
