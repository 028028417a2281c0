"""Train the bundled judge on the corpus, and write its weights. The test set is never opened."""

import argparse
import random
import time
from pathlib import Path

import corpus
import torch
from corpus import Text
from targets import Example, examples, near_misses
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges import checkpoint
from voiceswitch.judges.bundled import WEIGHTS
from voiceswitch.judges.network import POOLED, SentenceScorer, TextScorer, fastest_dtype, summarise
from voiceswitch.judges.sentences import readable

ENCODERS = {
    "minilm-l6": ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    "minilm-l12": ("sentence-transformers/all-MiniLM-L12-v2", "a50ef00143b4d5391434df20ae11632588ac25be"),
    "e5-small": ("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52"),
}
# A text's label says little about any one of its sentences, so those targets weigh less.
LOSS_WEIGHTS = torch.tensor([1.5, 1.5, 0.7, 0.1, 0.15, 0.4])
BATCH_TOKENS = 768
EASY_SHARE = 0.3
NEAR_MISSES = 400

Batch = list[tuple[list[int], Example]]


def batches(scorer: SentenceScorer, found: list[Example], rng: random.Random) -> list[Batch]:
    """One epoch, in batches of sentences of about the same length."""
    chosen = [one for one in found if not one.is_easy or rng.random() < EASY_SHARE]
    chosen += near_misses(found, NEAR_MISSES, rng)
    kept = list(zip(scorer.tokenize([one.sentence for one in chosen]), chosen, strict=True))
    kept.sort(key=lambda row: len(row[0]) + rng.uniform(0, 3))
    epoch = []
    while kept:
        size = min(64, max(8, BATCH_TOKENS // len(kept[-1][0]) // 4 * 4))
        epoch.append(kept[-size:])
        del kept[-size:]
    rng.shuffle(epoch)
    return epoch


def fit_sentences(scorer: SentenceScorer, texts: list[Text], epochs: int, rate: float, rng: random.Random) -> None:
    found = examples(texts)
    steps = [batch for _ in range(epochs) for batch in batches(scorer, found, rng)]
    scorer.encoder.embeddings.requires_grad_(False)
    # On a CPU the fused kernel's backward pass is five times slower in bfloat16, and drawing dropout masks is slow too.
    scorer.encoder.set_attn_implementation("eager")
    for layer in scorer.encoder.encoder.layer:
        layer.attention.self.dropout.p = 0.0
    groups = [{"params": scorer.encoder.encoder.parameters()}, {"params": scorer.head.parameters(), "lr": 2e-3}]
    optimiser = torch.optim.AdamW(groups, lr=rate, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 60, 1 - step / len(steps)))
    scorer.train()
    began, recent = time.monotonic(), 0.0
    for step, batch in enumerate(steps, 1):
        ids = [row for row, _ in batch]
        with torch.autocast("cpu", enabled=fastest_dtype() == torch.bfloat16):
            logits = scorer(ids, max(map(len, ids)))
        targets = torch.tensor([one.targets for _, one in batch])
        loss = cross_entropy(logits, targets.nan_to_num(), LOSS_WEIGHTS * ~targets.isnan(), reduction="sum") / 32
        loss.backward()
        torch.nn.utils.clip_grad_norm_(scorer.parameters(), 2.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent += loss.item() / 100
        if step % 100 == 0:
            print(f"step {step}/{len(steps)}  loss {recent:.3f}  {time.monotonic() - began:.0f} s", flush=True)
            recent = 0.0
    scorer.eval()


def features(scorer: SentenceScorer, texts: list[Text]) -> Tensor:
    said = [[sentence for _, sentence in readable(text.text, text.prompt)] for text in texts]
    logits = scorer.score([sentence for one in said for sentence in one]).split([len(one) for one in said])
    return torch.stack(list(map(summarise, (text.text for text in texts), said, logits)))


def fit_texts(rows: Tensor, texts: list[Text]) -> TextScorer:
    values = [torch.tensor([one.values for one in text.passes]) for text in texts]
    targets = torch.stack(
        [(votes[:, [1, 2, 0, 0, 3]] > torch.tensor([0, 0, 0, 1, 0])).float().mean(0) for votes in values]
    )
    dev = torch.tensor([text.is_dev for text in texts])
    scorer = TextScorer()
    scorer.centre.copy_(rows.mean(0))
    scorer.spread.copy_(rows.std(0).clamp_min(0.02))
    optimiser = torch.optim.AdamW(scorer.rest.parameters(), lr=5e-3, weight_decay=0.3)
    # The encoder has seen these texts, so its scores are better than they will be on new ones: blur them most.
    blur = scorer.spread * torch.where(torch.arange(rows.shape[1]) < POOLED, 0.8, 0.2)
    for _ in range(400):
        blurred = rows[~dev] + blur * torch.randn_like(rows[~dev])
        optimiser.zero_grad()
        cross_entropy(scorer(blurred), targets[~dev]).backward()
        optimiser.step()
    # Probabilities are calibrated on texts that neither stage was fitted to.
    optimiser = torch.optim.AdamW([scorer.caution, scorer.slope, scorer.offset], lr=2e-2, weight_decay=0)
    for _ in range(400):
        optimiser.zero_grad()
        cross_entropy(scorer(rows[dev]), targets[dev]).backward()
        optimiser.step()
        # Small models disclaim mostly in short answers. Left free, this would learn to doubt the long ones of others.
        scorer.caution.data.clamp_(0, 0.5)
    return scorer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", choices=ENCODERS, default="e5-small")
    parser.add_argument("--epochs", type=int, default=2, help="in each round")
    parser.add_argument(
        "--rates", type=float, nargs="+", default=[1.5e-4, 1e-4], help="each round's peak learning rate"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    texts = corpus.read(corpus.FOLDER / "sampled.jsonl") + corpus.read(corpus.FOLDER / "written.jsonl")
    scorer = checkpoint.pretrained(*ENCODERS[args.encoder])
    torch.nn.init.constant_(scorer.head.bias, -1.5)
    rng = random.Random(args.seed)
    for rate in args.rates:
        fit_sentences(scorer, [text for text in texts if not text.is_dev], args.epochs, rate, rng)
    # The text head must be fitted to the encoder as it will be loaded, rounding included.
    checkpoint.save(args.out, scorer, TextScorer(), *ENCODERS[args.encoder])
    scorer, _ = checkpoint.load(args.out)
    scorer.encoder.to(fastest_dtype())
    checkpoint.replace_text_scorer(args.out, fit_texts(features(scorer, texts), texts))


if __name__ == "__main__":
    main()
