"""Fine-tune the two encoders on sentences."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import peft
import torch
from targets import Example, near_misses
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.bundled.reader import Reader
from voiceswitch.models.hardware import cpu_has_bfloat16

EARLY_HEADS_WEIGHT = 0.3
NEAR_MISSES = 400  # in each epoch
WARM_UP_STEPS = 60
REPORT_EVERY = 50  # steps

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


def _first_share(example: Example) -> float:
    return 0.35 if example.is_easy else 1


def _second_share(example: Example) -> float:
    if example.is_near_a_disclaimer:
        return 1
    return 0.03 if example.is_easy else 0.2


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
        share=_first_share,
    ),
    "second": Recipe(
        "FacebookAI/roberta-base",
        "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
        depths=(12,),
        epochs=2,
        rate=6e-4,
        batch_tokens=384,
        loss_weights=(2, 1, 0.3, 0, 0, 0),
        share=_second_share,
        rank=32,
    ),
}


def batches(reader: Reader, recipe: Recipe, found: list[Example], rng: random.Random) -> list[Batch]:
    """Draw one epoch, in batches of sentences of about the same length."""
    chosen = [example for example in found if rng.random() < recipe.share(example)]
    chosen += near_misses(found, NEAR_MISSES, rng)
    rows = reader.tokenize([example.sentence for example in chosen])
    waiting = list(zip(rows, chosen, strict=True))
    waiting.sort(key=lambda pair: len(pair[0]) + rng.uniform(0, 2))  # the noise varies a sentence's neighbours
    epoch = []
    while waiting:
        longest_row, _ = waiting[-1]
        size = min(48, max(8, recipe.batch_tokens // len(longest_row)))
        epoch.append(waiting[-size:])
        del waiting[-size:]
    rng.shuffle(epoch)
    return epoch


def fit(reader: Reader, recipe: Recipe, found: list[Example], rng: random.Random) -> None:
    """Train the reader in place."""
    steps: list[Batch] = []
    for _ in range(recipe.epochs):
        steps += batches(reader, recipe, found, rng)
    encoder = reader.encoder
    encoder.embeddings.requires_grad_(False)
    # On a CPU the fused kernel's backward pass is five times slower in bfloat16, and drawing dropout masks is slow too.
    encoder.set_attn_implementation("eager")
    for layer in encoder.encoder.layer:
        layer.attention.self.dropout.p = 0.0
    if recipe.rank:
        # The backward pass stops above the two lowest layers.
        matrices = r"encoder\.layer\.([2-9]|1\d)\..*(query|key|value|dense)"
        config = peft.LoraConfig(r=recipe.rank, lora_alpha=recipe.rank, target_modules=matrices)
        adapted = peft.LoraModel(encoder, config, "default")
    _descend(reader, recipe, steps)
    if recipe.rank:
        adapted.merge_and_unload()


def _descend(reader: Reader, recipe: Recipe, steps: list[Batch]) -> None:
    trained = [weight for weight in reader.encoder.parameters() if weight.requires_grad]
    groups = [{"params": trained}, {"params": reader.heads.parameters(), "lr": 2e-3}]
    optimiser = torch.optim.AdamW(groups, lr=recipe.rate, weight_decay=0, fused=True)

    def share_of_rate(step: int) -> float:
        warming_up = (step + 1) / WARM_UP_STEPS
        winding_down = 1 - step / len(steps)
        return min(warming_up, winding_down)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
    head_weights = torch.full((len(reader.heads), 1, 1), EARLY_HEADS_WEIGHT)
    head_weights[-1] = 1
    loss_weights = head_weights * torch.tensor(recipe.loss_weights)
    reader.train()
    began = time.monotonic()
    recent = 0.0
    for step, batch in enumerate(steps, 1):
        with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
            logits = reader([row for row, _ in batch])
        targets = torch.tensor([example.targets for _, example in batch]).expand_as(logits)
        weights = torch.where(targets.isnan(), 0, loss_weights)
        loss = cross_entropy(logits, targets.nan_to_num(), weights, reduction="sum") / 32
        loss.backward()
        torch.nn.utils.clip_grad_norm_(reader.parameters(), 2.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent += loss.item() / REPORT_EVERY
        if step % REPORT_EVERY == 0:
            print(f"step {step}/{len(steps)}  loss {recent:.3f}  {time.monotonic() - began:.0f} s", flush=True)
            recent = 0.0
    reader.eval()
