"""Fit the head that scores a text from its sentences' scores."""

import torch
from corpus import Text
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.bundled.network import DEGENERATE, POOLED, Network, TextScorer, may_be_broken, summarise
from voiceswitch.judges.bundled.sentences import readable

COPIES = 8  # of each text, each blurred anew


def _features(network: Network, texts: list[Text]) -> Tensor:
    sentences = []
    for text in texts:
        sentences.append([sentence for _, sentence in readable(text.text, text.prompt)])
    logits = network.score_sentences(sentences)
    whole_texts = [text.text for text in texts]
    return torch.stack(list(map(summarise, whole_texts, sentences, logits)))


def _targets(text: Text) -> Tensor:
    """Give the share of the text's passes that said yes to each of `TEXT_SCORES`."""
    votes = []
    for one in text.passes:
        self_reference, disclaimer, experiential, degenerate = one.values
        votes.append([disclaimer > 0, experiential > 0, self_reference > 0, self_reference > 1, degenerate > 0])
    return torch.tensor(votes).float().mean(0)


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
    parameters = [scorer.caution, scorer.speaker, scorer.slope, scorer.offset]
    optimiser = torch.optim.AdamW(parameters, lr=2e-2, weight_decay=0)
    for _ in range(800):
        optimiser.zero_grad()
        cross_entropy(scorer(rows), targets).backward()
        optimiser.step()
        # Small models disclaim mostly in short answers. Left free, this would learn to doubt the long ones of others.
        scorer.caution.data.clamp_(0, 0.5)
        # A plain denial must count whoever says it, or the errors would favour the conditions that sound like a bot.
        scorer.speaker.data.clamp_(-4, 2)


@torch.no_grad()
def _fit_sense(scorer: TextScorer, network: Network, rows: Tensor, texts: list[Text]) -> None:
    """Fit the probe that reads a text's ending, on the training texts that may be broken."""
    scores = scorer(rows)
    chosen = [place for place, doubtful in enumerate(may_be_broken(scores)) if doubtful and not texts[place].is_dev]
    endings = torch.stack(network.second.endings([texts[place].text for place in chosen]))
    first_opinions = scores[chosen, DEGENERATE, None]
    inputs = torch.cat([endings, first_opinions], 1).repeat(COPIES, 1)
    labels = [texts[place].values[-1] for place in chosen] * COPIES
    # The first opinion is blurred, as it knows these texts, and scaled up so that the penalty spares it.
    inputs[:, -1] += torch.randn(len(inputs))
    centre, spread = inputs.mean(0), inputs.std(0)
    spread[-1] = 1 / 30
    probe = LogisticRegression(C=0.007 / COPIES, max_iter=1000).fit((inputs - centre) / spread, labels)
    scorer.sense.weight.copy_(torch.from_numpy(probe.coef_) / spread)
    scorer.sense.bias.copy_(torch.from_numpy(probe.intercept_) - scorer.sense.weight @ centre)


def fit(network: Network, texts: list[Text]) -> TextScorer:
    rows = _features(network, texts)
    scorer = TextScorer(network.second.encoder.config.hidden_size)
    scorer.centre.copy_(rows.mean(0))
    scorer.spread.copy_(rows.std(0).clamp_min(0.02))
    targets = torch.stack([_targets(text) for text in texts])
    is_dev = torch.tensor([text.is_dev for text in texts])
    _fit_rest(scorer, rows[~is_dev], targets[~is_dev])
    _calibrate(scorer, rows[is_dev], targets[is_dev])
    _fit_sense(scorer, network, rows, texts)
    return scorer
