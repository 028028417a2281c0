"""Readings of single attention heads. They go through our attention function, so they need the fast path."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from voiceswitch.core.interventions.knockout import Head, Hidden, Knockout
from voiceswitch.core.job import Reading
from voiceswitch.core.spans import common_length
from voiceswitch.engine.attention import KeyValues, Options, forward
from voiceswitch.engine.blinds import Blinds
from voiceswitch.engine.hooks import find_blocks, input_device, precise
from voiceswitch.engine.prefill import Prefill
from voiceswitch.engine.texts import padded, texts_to_read

_ADDS_UP = 0.05  # relative error within which a block's two writes make up its change; bfloat16 rounds that much
Tensors = dict[str, Tensor]


def knocked_out_logits(network: Any, batch: Sequence[Reading], share: bool = True) -> list[Tensor]:
    """For each reading, the logits that produce its response under its knockout. `share` reads a common start once."""
    knockouts = [reading.knockout for reading in batch]
    shared = None
    if share and len(batch) > 1 and (length := _shared_length(batch)):
        shared = Prefill(length)
        ids = torch.tensor([batch[0].prompt[:length]], device=input_device(network))
        forward(network, ids, torch.arange(length, device=ids.device)[None], shared)
    return _logits(network, batch, Prefill(0, shared, Blinds(knockouts, input_device(network))))


def likelihoods(network: Any, batch: Sequence[Reading]) -> list[Tensors]:
    found = knocked_out_logits(network, batch)
    return [{"log_probability": _log_probability(*each)[None]} for each in zip(batch, found, strict=True)]


def attributions(network: Any, batch: Sequence[Reading]) -> list[Tensors]:
    """How each response's log probability would change if one head could not see one span, for all at once.

    The change in the head's output is exact, and the gradient stands in for the rest of the model. A gradient through
    the softmax would miss the heads that look at a span the most, since their weights are saturated.
    """
    recorded = _Recording()
    with torch.enable_grad():
        logits = _logits(network, batch, recorded)
        total = torch.stack(list(map(_log_probability, batch, logits))).sum()
        gradients = torch.autograd.grad(total, [call.output for call in recorded.calls.values()])

    device = input_device(network)
    heads = max(call.query.shape[1] for call in recorded.calls.values())
    every_head = tuple(Head(layer, number) for layer in recorded.calls for number in range(heads))
    scores = torch.zeros(len(batch), len(batch[0].hidden), len(find_blocks(network)), heads)
    for span, hidden in enumerate(zip(*(reading.hidden for reading in batch), strict=True)):
        blind = Prefill(0, blinds=Blinds(_knockouts(every_head, hidden), device))
        for (layer, call), gradient in zip(recorded.calls.items(), gradients, strict=True):
            change = precise(blind.attend(layer, call.query, call.new, call.options)) - precise(call.output)
            scores[:, span, layer, : change.shape[2]] = (change * precise(gradient)).sum((1, 3)).float().cpu()
        scores[[not each for each in hidden], span] = 0  # and not the rounding between two kernels
    return [{"attribution": own} for own in scores]


def writes(network: Any, batch: Sequence[Reading]) -> list[Tensors]:
    """What each head and MLP adds along the unit direction, as a mean over the response's tokens.

    Nothing is given for blocks that are more than the sum of an attention and an MLP.
    """
    ids = padded(network, texts_to_read(batch))
    weights = torch.zeros(ids.shape)  # that make a sum over positions a mean over the response
    for row, reading in enumerate(batch):
        weights[row, len(reading.prompt) : len(reading.prompt) + len(reading.response)] = 1 / len(reading.response)
    directions = [reading.direction for reading in batch if reading.direction]
    units = torch.stack([torch.tensor(each.vector / each.norm) for each in directions])
    probe = weights[:, :, None] * units[:, None]

    recorded = _Recording()
    outputs: dict[nn.Module, Tensor] = {}
    by_head, by_mlp, errors = [], [], []

    def note(module: nn.Module, _inputs: Any, output: Any) -> None:
        outputs[module] = _hidden(output)

    def split(layer: int, parts: _Writers, _block: nn.Module, inputs: Any, output: Any) -> Any:
        projected, attention, mlp = (outputs[part] for part in parts)
        along = probe.to(precise(attention))
        # A norm after the attention scales each number by a factor that all heads share, which is held as it is.
        scale = (precise(attention) / precise(projected)).detach().nan_to_num(0, 0, 0)
        own = recorded.calls.pop(layer).output
        (gradient,) = torch.autograd.grad((projected * scale * along).sum(), own)
        with torch.no_grad():
            by_head.append((precise(gradient) * precise(own)).sum((1, 3)).cpu())
            by_mlp.append((mlp * along).sum((1, 2)).cpu())
            after = precise(_hidden(output))
            errors.append(float((after - inputs[0] - attention - mlp).norm() / (precise(attention) + mlp).norm()))
        outputs.clear()
        return output.detach() if isinstance(output, Tensor) else (output[0].detach(), *output[1:])

    with ExitStack() as hooks, torch.enable_grad():
        for layer, block in enumerate(find_blocks(network)):
            parts = _writers(block)
            if parts is None:
                return [{} for _ in batch]
            for part in set(parts):
                hooks.enter_context(part.register_forward_hook(note))
            hooks.enter_context(block.register_forward_hook(partial(split, layer, parts)))
        forward(network, ids, torch.arange(ids.shape[1], device=ids.device)[None], recorded)
    if torch.tensor(errors).median() > _ADDS_UP or len({own.shape for own in by_head}) > 1:
        return [{} for _ in batch]
    found = zip(torch.stack(by_head, 1), torch.stack(by_mlp, 1), strict=True)
    return [{"heads": heads, "mlps": mlps} for heads, mlps in found]


class _Writers(NamedTuple):
    """A block's attention, and the two modules whose outputs are added to the residual stream."""

    attention: nn.Module
    after_attention: nn.Module
    after_mlp: nn.Module


def _writers(block: nn.Module) -> _Writers | None:
    parts = dict(block.named_children())
    attention = parts.get("self_attn", parts.get("attn"))
    if attention is None or "mlp" not in parts:
        return None
    if "post_feedforward_layernorm" in parts:  # as in Gemma and OLMo 2; elsewhere the first name is the MLP's input
        return _Writers(attention, parts["post_attention_layernorm"], parts["post_feedforward_layernorm"])
    return _Writers(attention, attention, parts["mlp"])


class _Call(NamedTuple):
    query: Tensor
    new: KeyValues
    options: Options
    output: Tensor


class _Recording(Prefill):
    """A pass that keeps what each layer's attention took and gave, so that a gradient can be taken at its output."""

    def __init__(self) -> None:
        super().__init__(0)
        self.calls: dict[int, _Call] = {}

    def attend(self, layer: int, query: Tensor, new: KeyValues, options: Options) -> Tensor:
        output = super().attend(layer, query, new, options).requires_grad_()  # also where the weights are frozen
        del self.layers[layer]
        self.calls[layer] = _Call(query, new, options, output)
        return output


def _shared_length(batch: Sequence[Reading]) -> int:
    """How many first tokens the prompts have in common, before any is blind. A prompt's last is never shared."""
    common = common_length(*(reading.prompt[:-1] for reading in batch))
    return min([common, *(first for reading in batch if reading.knockout for first in reading.knockout.hidden)])


def _knockouts(heads: tuple[Head, ...], hidden: Sequence[Hidden]) -> list[Knockout]:
    alike = {each: Knockout(heads, each) for each in hidden}  # each builds its table once
    return [alike[each] for each in hidden]


def _logits(network: Any, batch: Sequence[Reading], current: Prefill) -> list[Tensor]:
    start = current.shared.length if current.shared else 0
    ids = padded(network, texts_to_read(batch))
    length = ids.shape[1]
    first = min(len(reading.prompt) for reading in batch) - 1
    positions = torch.arange(start, length, device=ids.device)[None]
    logits = forward(network, ids[:, start:], positions, current, last=length - first)
    starts = (len(reading.prompt) - 1 - first for reading in batch)
    return [own[at : at + len(each.response)] for own, at, each in zip(logits.unbind(), starts, batch, strict=True)]


def _log_probability(reading: Reading, logits: Tensor) -> Tensor:
    targets = torch.tensor(reading.response, device=logits.device)
    return -nn.functional.cross_entropy(precise(logits), targets, reduction="sum")


def _hidden(output: Any) -> Tensor:
    return output[0] if isinstance(output, tuple | list) else output
