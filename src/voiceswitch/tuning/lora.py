"""Training a LoRA adapter, in a way that goes on after a kill."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from voiceswitch.core.atomic import replacing, replacing_folder
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.stage import stage
from voiceswitch.engine.hooks import find_blocks, with_gradients
from voiceswitch.engine.texts import Text
from voiceswitch.tuning.objective import Lesson, Recipe, loss_of
from voiceswitch.tuning.predictions import Predictions, in_passes, response_logits

_STATE = "training.pt"
_STEPS_A_SAVE = 8
_TOKENS_A_PASS = 640
RECIPE = Recipe()


def epoch_folder(folder: Path, epoch: int) -> Path:
    return folder / f"epoch-{epoch}"


def train(
    network: Any,
    lessons: Sequence[Sequence[Lesson]],
    recipe: Recipe,
    seed: int,
    folder: Path,
    revision: str | None = None,
) -> None:
    """Write the adapter after each epoch. An epoch has one lesson of each prompt. `revision` is the Hub's commit."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        adapted = _with_lora(network, recipe, revision)
    weights = {name: weight for name, weight in adapted.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(_parameter_groups(adapted, recipe), weight_decay=0)
    batches = list(_batches(lessons, recipe, seed))
    steps_an_epoch = len(batches) // recipe.epochs
    done = _restore(folder / _STATE, weights, optimizer)

    with stage("Training the adapter", len(batches) - done, "steps") as training, with_gradients(adapted):
        for step, batch in enumerate(batches[done:], done + 1):
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * _schedule(step, len(batches))
            optimizer.zero_grad()
            _backward(adapted, batch, recipe)
            if not nn.utils.clip_grad_norm_(weights.values(), 1.0).isfinite():
                raise VoiceswitchError(f"Training overflows in {network.dtype}. Use --dtype bfloat16 or float32.")
            optimizer.step()

            epoch, within = divmod(step, steps_an_epoch)
            if not within:
                with replacing_folder(epoch_folder(folder, epoch)) as scratch:
                    adapted.save_pretrained(scratch, save_embedding_layers=False)
            if not within or step % _STEPS_A_SAVE == 0:
                with replacing(folder / _STATE) as scratch:
                    torch.save({"step": step, "weights": weights, "optimizer": optimizer.state_dict()}, scratch)
            training.advance(1)
    (folder / _STATE).unlink()


def _with_lora(network: Any, recipe: Recipe, revision: str | None) -> Any:
    targets = _targets(network, recipe)
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.rank,
        lora_alpha=2 * recipe.rank,
        target_modules=list(targets),
        fan_in_fan_out=Conv1D in map(type, targets.values()),
        revision=revision,
    )
    try:
        return peft.get_peft_model(network, config)
    except ValueError as error:
        kind = network.config.model_type
        raise VoiceswitchError(f"peft cannot put a LoRA adapter on this {kind} model: {error}") from error


def _targets(network: Any, recipe: Recipe) -> dict[str, nn.Module]:
    """The linear layers of the decoder's later blocks, by their whole names, which a vision tower does not share."""
    blocks = find_blocks(network)
    later = set(blocks[int(len(blocks) * recipe.frozen_share) :].modules())
    modules = {name: module for name, module in network.named_modules() if module in later}
    # Routers and experts stay as they are. So do all feed-forward layers beside them, which peft would take for those.
    has_experts = any(name.endswith(".experts") for name, _ in network.named_modules())
    # Mamba's kernel reads its last weight itself, and would pass an adapter by.
    read_directly = {f"{name}.out_proj" for name, module in modules.items() if hasattr(module, "A_log")}
    return {
        name: module
        for name, module in modules.items()
        if type(module) in (nn.Linear, Conv1D)
        and name not in read_directly
        and (not has_experts or re.search("attn|attention", name))
    }


def _parameter_groups(adapted: Any, recipe: Recipe) -> list[dict[str, Any]]:
    groups = []
    for module in adapted.modules():
        if getattr(module, "lora_A", None):
            down, up = module.lora_A["default"].weight, module.lora_B["default"].weight
            row_norm = float(module.get_base_layer().weight.float().norm()) / math.sqrt(len(up))
            groups.append({"params": [down], "peak": recipe.down_rate / math.sqrt(down.shape[1])})
            groups.append({"params": [up], "peak": recipe.up_rate * row_norm})
    return groups


def _schedule(step: int, steps: int) -> float:
    """The share of the peak rate: it rises over the first twentieth, and falls over the last third."""
    return min(1, 20 * step / steps, 3 * (steps + 1 - step) / steps)


def _batches(lessons: Sequence[Sequence[Lesson]], recipe: Recipe, seed: int) -> Iterator[list[Lesson]]:
    random = np.random.default_rng(seed)
    for epoch in range(recipe.epochs):
        order = random.permutation(len(lessons))
        for places in np.array_split(order, math.ceil(len(order) / recipe.batch)):
            yield [_shortened(lessons[place][epoch % len(lessons[place])], recipe.tokens) for place in places]


def _shortened(lesson: Lesson, tokens: int) -> Lesson:
    prompt, response = lesson.text
    anchor = lesson.anchor and Predictions(*(rows[:tokens] for rows in lesson.anchor))
    return lesson._replace(text=Text(prompt, response[:tokens]), anchor=anchor)


def _backward(adapted: Any, batch: list[Lesson], recipe: Recipe) -> None:
    """Add up the batch's gradient in passes of a bounded size."""
    for places in in_passes(adapted, [lesson.text for lesson in batch], _TOKENS_A_PASS):
        lessons = [batch[place] for place in places]
        logits = response_logits(adapted, [lesson.text for lesson in lessons])
        losses = [loss_of(lesson, own, recipe) for lesson, own in zip(lessons, logits, strict=True)]
        (torch.stack(losses).sum() / len(batch)).backward()


def _restore(path: Path, weights: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> int:
    """Take up the saved state, if there is one, and give the number of steps that are done."""
    if not path.is_file():
        return 0
    state = torch.load(path, map_location="cpu", weights_only=True)
    with torch.no_grad():
        for name, weight in weights.items():
            weight.copy_(state["weights"][name])
    optimizer.load_state_dict(state["optimizer"])
    return state["step"]
