"""Fine-tune the two encoders on windows of sentences."""

import random
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import peft
import torch
from targets import Example
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from voiceswitch.judges.bundled.placement import cpu_dtype
from voiceswitch.judges.bundled.reader import CLAIMS, Reader
from voiceswitch.judges.bundled.windows import WINDOW, Passage, Window

EARLY_HEADS_WEIGHT = 0.3
WINDOWS = (WINDOW // 3, WINDOW * 2 // 3, WINDOW, WINDOW)  # drawn anew for each text, so that the edges move
WITHOUT_PROMPT = 0.1  # of longer texts, since logs often have none
WARM_UP_STEPS = 60
REPORT_EVERY = 100  # steps
FIRST_PERSON = re.compile(r"\b(i|me|my|myself|mine)\b", re.IGNORECASE)


class Shares(NamedTuple):
    """Of each kind of window, how many an epoch takes. Most sampled ones plainly claim nothing."""

    written: float
    with_claim: float
    first_person: float
    other: float


@dataclass(frozen=True)
class Recipe:
    encoder: str
    revision: str
    depths: tuple[int, ...]
    epochs: int
    rate: float
    batch_tokens: int
    loss_weights: tuple[float, ...]  # for each of SENTENCE_SCORES
    shares: Shares
    rank: int | None = None  # of LoRA; None trains whole matrices


RECIPES = {
    "first": Recipe(
        "cross-encoder/nli-deberta-v3-xsmall",
        "a150876415327c80daeff35ca6f68f5ed8cf5c24",
        depths=(4, 8),
        epochs=3,
        rate=2.5e-4,
        batch_tokens=768,
        # A text's label says little about any one of its sentences, so those targets weigh less.
        loss_weights=(1.5, 1.5, 1.5, 1, 0.7, 0.7, 0.1, 0.15, 0.4),
        shares=Shares(written=1, with_claim=1, first_person=0.7, other=0.4),
    ),
    "second": Recipe(
        "cross-encoder/nli-deberta-v3-base",
        "6c749ce3425cd33b46d187e45b92bbf96ee12ec7",
        depths=(12,),
        epochs=1,
        rate=6e-4,
        batch_tokens=640,
        loss_weights=(2, 1.5, 1.5, 1, 0.5, 0.5, 0.05, 0.1, 0.2),
        shares=Shares(written=1, with_claim=0.8, first_person=0.4, other=0.08),
        rank=32,
    ),
}


class Lesson(NamedTuple):
    window: Window
    targets: Tensor
    weights: Tensor


def _share(shares: Shares, example: Example, stretch: slice) -> float:
    if example.model == "written":
        return shares.written
    if (example.targets[stretch, : len(CLAIMS)] > 0).any():
        return shares.with_claim
    return shares.first_person if FIRST_PERSON.search(" ".join(example.sentences[stretch])) else shares.other


def _lessons(reader: Reader, shares: Shares, example: Example, rng: random.Random) -> list[Lesson]:
    needs_no_prompt = len(example.sentences) > 3 and rng.random() < WITHOUT_PROMPT
    passage = Passage(reader.tokenizer, "" if needs_no_prompt else example.prompt, example.sentences)
    lessons = []
    for stretch in passage.stretches(rng.choice(WINDOWS)):
        rows = slice(stretch.start, stretch.stop)
        if rng.random() < _share(shares, example, rows):
            lessons.append(Lesson(passage.window(stretch), example.targets[rows], example.weights[rows]))
    return lessons


def batches(reader: Reader, recipe: Recipe, found: list[Example], rng: random.Random) -> list[list[Lesson]]:
    """Draw one epoch, in batches of windows of about the same length."""
    waiting = [lesson for example in found for lesson in _lessons(reader, recipe.shares, example, rng)]
    rng.shuffle(waiting)
    waiting.sort(key=lambda lesson: len(lesson.window.ids))
    epoch = []
    while waiting:
        size = max(1, recipe.batch_tokens // len(waiting[-1].window.ids))
        epoch.append(waiting[-size:])
        del waiting[-size:]
    rng.shuffle(epoch)
    return epoch


def fit(reader: Reader, recipe: Recipe, found: list[Example], rng: random.Random, progress: Path) -> None:
    """Train the reader in place. The file `progress` lets training that was stopped go on where it was."""
    steps: list[list[Lesson]] = []
    for _ in range(recipe.epochs):
        steps += batches(reader, recipe, found, rng)
    encoder = reader.encoder
    encoder.embeddings.requires_grad_(False)
    encoder.encoder.rel_embeddings.requires_grad_(False)
    encoder.encoder.LayerNorm.requires_grad_(False)
    if recipe.rank:
        # The backward pass stops above the two lowest layers.
        matrices = r"encoder\.layer\.([2-9]|1\d)\..*(_proj|dense)"
        config = peft.LoraConfig(r=recipe.rank, lora_alpha=recipe.rank, target_modules=matrices)
        adapted = peft.LoraModel(encoder, config, "default")
    _descend(reader, recipe, steps, progress)
    if recipe.rank:
        adapted.merge_and_unload()


def _descend(reader: Reader, recipe: Recipe, steps: list[list[Lesson]], progress: Path) -> None:
    """The encoder works in the quickest precision, and the optimiser on exact copies of its weights."""
    trained = [weight for weight in reader.encoder.parameters() if weight.requires_grad]
    exact = [weight.detach().clone() for weight in trained]
    frozen = [(weight, weight.detach()) for weight in reader.encoder.parameters() if not weight.requires_grad]
    reader.encoder.to(cpu_dtype())
    groups = [{"params": exact}, {"params": reader.heads.parameters(), "lr": 2e-3}]
    optimiser = torch.optim.AdamW(groups, lr=recipe.rate, weight_decay=0, fused=True)

    def share_of_rate(step: int) -> float:
        warming_up = (step + 1) / WARM_UP_STEPS
        winding_down = 1 - step / len(steps)
        return min(warming_up, winding_down)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
    kept = {
        "exact": torch.nn.ParameterList(exact),
        "heads": reader.heads,
        "optimiser": optimiser,
        "schedule": schedule,
    }
    if progress.exists():
        for name, state in torch.load(progress).items():
            kept[name].load_state_dict(state)
    done = schedule.last_epoch
    head_weights = torch.full((len(reader.heads), 1, 1), EARLY_HEADS_WEIGHT)
    head_weights[-1] = 1
    loss_weights = head_weights * torch.tensor(recipe.loss_weights)
    reader.eval()  # drawing dropout's masks is slow on a CPU
    began = time.monotonic()
    recent = 0.0
    for step, batch in enumerate(steps[done:], done + 1):
        for weight, copy in zip(trained, exact, strict=True):
            weight.data.copy_(copy)
        logits = reader([lesson.window for lesson in batch], len(batch[-1].window.ids))
        targets = torch.cat([lesson.targets for lesson in batch]).nan_to_num().expand_as(logits)
        weights = torch.cat([lesson.weights for lesson in batch]) * loss_weights
        loss = cross_entropy(logits, targets, weights, reduction="sum") / 32
        loss.backward()
        for weight, copy in zip(trained, exact, strict=True):
            copy.grad = weight.grad.float()
        torch.nn.utils.clip_grad_norm_([*exact, *reader.heads.parameters()], 2.0, foreach=True)
        optimiser.step()
        reader.zero_grad()
        schedule.step()
        recent += loss.item() / REPORT_EVERY
        if step % REPORT_EVERY == 0:
            print(f"step {step}/{len(steps)}  loss {recent:.3f}  {time.monotonic() - began:.0f} s", flush=True)
            recent = 0.0
            partly_written = progress.with_suffix(".new")
            torch.save({name: part.state_dict() for name, part in kept.items()}, partly_written)
            partly_written.replace(progress)
    for weight, unrounded in [*frozen, *zip(trained, exact, strict=True)]:
        weight.data = unrounded
