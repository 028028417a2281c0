"""Fine-tune the two encoders on sentences."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import peft
import torch
from targets import Example, near_misses
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.bundled.reader import Reader, fastest_dtype

EARLY_HEADS_WEIGHT = 0.3
NEAR_MISSES = 400  # in each epoch

Batch = list[tuple[list[int], Example]]


@dataclass(frozen=True)
class Recipe:
    encoder: str
    revision: str
    depths: tuple[int, ...]
    epochs: int
    rate: float
    batch_tokens: int
    loss_weights: tuple[float, ...]  # for each of SENTENCE_SCORES
    share: Callable[[Example], float]  # of such sentences that an epoch takes
    rank: int | None = None  # of LoRA; None trains whole matrices


RECIPES = {
    "first": Recipe(
        "intfloat/e5-small-v2",
        "ffb93f3bd4047442299a41ebb6fa998a38507c52",
        depths=(2, 4, 7),  # its last five layers add nothing beside the second encoder
        epochs=6,
        rate=1e-4,
        batch_tokens=640,
        # A text's label says little about any one of its sentences, so those targets weigh less.
        loss_weights=(1.5, 1.5, 0.7, 0.1, 0.15, 0.4),
        share=lambda one: 0.35 if one.is_easy else 1,
    ),
    "second": Recipe(
        "FacebookAI/roberta-base",
        "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
        depths=(12,),
        epochs=2,
        rate=6e-4,
        batch_tokens=384,
        loss_weights=(2, 1, 0.3, 0, 0, 0),
        share=lambda one: 1 if one.is_near_a_disclaimer else 0.03 if one.is_easy else 0.2,
        rank=32,
    ),
}


def batches(reader: Reader, recipe: Recipe, found: list[Example], rng: random.Random) -> list[Batch]:
    """One epoch, in batches of sentences of about the same length."""
    chosen = [one for one in found if rng.random() < recipe.share(one)] + near_misses(found, NEAR_MISSES, rng)
    kept = list(zip(reader.tokenize([one.sentence for one in chosen]), chosen, strict=True))
    kept.sort(key=lambda row: len(row[0]) + rng.uniform(0, 2))
    epoch = []
    while kept:
        size = min(48, max(8, recipe.batch_tokens // len(kept[-1][0])))
        epoch.append(kept[-size:])
        del kept[-size:]
    rng.shuffle(epoch)
    return epoch


def fit(reader: Reader, recipe: Recipe, found: list[Example], rng: random.Random) -> None:
    steps = [batch for _ in range(recipe.epochs) for batch in batches(reader, recipe, found, rng)]
    encoder = reader.encoder
    encoder.embeddings.requires_grad_(False)
    # On a CPU the fused kernel's backward pass is five times slower in bfloat16, and drawing dropout masks is slow too.
    encoder.set_attn_implementation("eager")
    for layer in encoder.encoder.layer:
        layer.attention.self.dropout.p = 0.0
    if recipe.rank:
        # The backward pass stops above the two lowest layers.
        matrices = r"encoder\.layer\.([2-9]|1\d)\..*(query|key|value|dense)"
        adapted = peft.LoraModel(
            encoder, peft.LoraConfig(r=recipe.rank, lora_alpha=recipe.rank, target_modules=matrices), "default"
        )
    _descend(reader, recipe, steps)
    if recipe.rank:
        adapted.merge_and_unload()


def _descend(reader: Reader, recipe: Recipe, steps: list[Batch]) -> None:
    trained = [weight for weight in reader.encoder.parameters() if weight.requires_grad]
    groups = [{"params": trained}, {"params": reader.heads.parameters(), "lr": 2e-3}]
    optimiser = torch.optim.AdamW(groups, lr=recipe.rate, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 60, 1 - step / len(steps)))
    by_head = torch.tensor([EARLY_HEADS_WEIGHT] * (len(reader.heads) - 1) + [1])[:, None, None]
    reader.train()
    began, recent = time.monotonic(), 0.0
    for step, batch in enumerate(steps, 1):
        with torch.autocast("cpu", enabled=fastest_dtype() == torch.bfloat16):
            logits = reader([row for row, _ in batch])
        targets = torch.tensor([one.targets for _, one in batch]).expand_as(logits)
        weights = by_head * torch.tensor(recipe.loss_weights) * ~targets.isnan()
        loss = cross_entropy(logits, targets.nan_to_num(), weights, reduction="sum") / 32
        loss.backward()
        torch.nn.utils.clip_grad_norm_(reader.parameters(), 2.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent += loss.item() / 50
        if step % 50 == 0:
            print(f"step {step}/{len(steps)}  loss {recent:.3f}  {time.monotonic() - began:.0f} s", flush=True)
            recent = 0.0
    reader.eval()
