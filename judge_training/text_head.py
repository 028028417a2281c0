"""Fit the head that scores a text from its sentences' scores."""

import torch
from corpus import Text
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.bundled.network import POOLED, Network, TextScorer, may_be_broken, summarise
from voiceswitch.judges.bundled.sentences import readable

COPIES = 8  # of each text, each blurred anew


def _features(network: Network, texts: list[Text]) -> Tensor:
    said = [[sentence for _, sentence in readable(text.text, text.prompt)] for text in texts]
    logits = network.score_sentences(said)
    return torch.stack(list(map(summarise, (text.text for text in texts), said, logits)))


def _fit_scores(scorer: TextScorer, rows: Tensor, texts: list[Text]) -> None:
    values = [torch.tensor([one.values for one in text.passes]) for text in texts]
    targets = torch.stack(
        [(votes[:, [1, 2, 0, 0, 3]] > torch.tensor([0, 0, 0, 1, 0])).float().mean(0) for votes in values]
    )
    dev = torch.tensor([text.is_dev for text in texts])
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


@torch.no_grad()
def _fit_sense(scorer: TextScorer, network: Network, rows: Tensor, texts: list[Text]) -> None:
    scores = scorer(rows)
    chosen = [place for place, doubtful in enumerate(may_be_broken(scores)) if doubtful and not texts[place].is_dev]
    endings = torch.stack(network.second.endings([texts[place].text for place in chosen]))
    # The first opinion is blurred, as it knows these texts, and scaled up so that the penalty spares it.
    inputs = torch.cat([endings, scores[chosen, -1:]], 1).repeat(COPIES, 1)
    inputs[:, -1] += torch.randn(len(inputs))
    centre, spread = inputs.mean(0), inputs.std(0)
    spread[-1] = 1 / 30
    labels = [texts[place].values[-1] for place in chosen] * COPIES
    found = LogisticRegression(C=0.007 / COPIES, max_iter=1000).fit((inputs - centre) / spread, labels)
    scorer.sense.weight.copy_(torch.from_numpy(found.coef_) / spread)
    scorer.sense.bias.copy_(torch.from_numpy(found.intercept_) - scorer.sense.weight @ centre)


def fit(network: Network, texts: list[Text]) -> TextScorer:
    rows = _features(network, texts)
    scorer = TextScorer(network.second.encoder.config.hidden_size)
    _fit_scores(scorer, rows, texts)
    _fit_sense(scorer, network, rows, texts)
    return scorer
