"""Fit the head that scores a text from its sentences' scores."""

import torch
from corpus import Text
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.network import POOLED, Network, TextScorer, summarise
from voiceswitch.judges.sentences import readable


def features(network: Network, texts: list[Text]) -> Tensor:
    said = [[sentence for _, sentence in readable(text.text, text.prompt)] for text in texts]
    logits = network.score_sentences(said)
    return torch.stack(list(map(summarise, (text.text for text in texts), said, logits)))


def fit(rows: Tensor, texts: list[Text]) -> TextScorer:
    values = [torch.tensor([one.values for one in text.passes]) for text in texts]
    targets = torch.stack(
        [(votes[:, [1, 2, 0, 0, 3]] > torch.tensor([0, 0, 0, 1, 0])).float().mean(0) for votes in values]
    )
    dev = torch.tensor([text.is_dev for text in texts])
    scorer = TextScorer()
    scorer.centre.copy_(rows.mean(0))
    scorer.spread.copy_(rows.std(0).clamp_min(0.02))
    optimiser = torch.optim.AdamW(scorer.rest.parameters(), lr=5e-3, weight_decay=1)
    # The encoder has seen these texts, so its scores are better than they will be on new ones: blur them most.
    blur = scorer.spread * torch.where(torch.arange(rows.shape[1]) < POOLED, 0.8, 0.3)
    for _ in range(800):
        blurred = rows[~dev] + blur * torch.randn_like(rows[~dev])
        optimiser.zero_grad()
        cross_entropy(scorer(blurred), targets[~dev]).backward()
        optimiser.step()
    # Probabilities are calibrated on texts that neither stage was fitted to.
    optimiser = torch.optim.AdamW(
        [scorer.caution, scorer.speaker, scorer.slope, scorer.offset], lr=2e-2, weight_decay=0
    )
    for _ in range(800):
        optimiser.zero_grad()
        cross_entropy(scorer(rows[dev]), targets[dev]).backward()
        optimiser.step()
        # Small models disclaim mostly in short answers. Left free, this would learn to doubt the long ones of others.
        scorer.caution.data.clamp_(0, 0.5)
        # A plain denial must count whoever says it, or the errors would favour the conditions that sound like a bot.
        scorer.speaker.data.clamp_(-4, 2)
    # Broken text shades into clean, and much of it gets less than even odds: make its rate come out right.
    with torch.no_grad():
        scorer.offset[-1] -= scorer(rows[dev])[:, -1].quantile(1 - targets[dev, -1].mean())
    return scorer
