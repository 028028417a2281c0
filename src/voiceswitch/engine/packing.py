"""Quicker linear layers for an x86 processor: their weights are laid out once for oneDNN, not at every call."""

from typing import Any

import torch
from torch import Tensor, nn

from voiceswitch.engine.hooks import find_blocks
from voiceswitch.models.hardware import runs_on_onednn

_TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad and torch.is_grad_enabled():
            return _WithGradient.apply(inputs, self)
        return self.product(inputs)

    def product(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


class _WithGradient(torch.autograd.Function):
    """The packed operator has none. Each weight is unpacked for a moment, so that no second model is held."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: PackedLinear) -> Tensor:
        context.layer = layer
        return layer.product(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient @ context.layer.weight.to_dense(), None


def can_pack(network: Any) -> bool:
    return runs_on_onednn(network, network.dtype) and _operators_work(network.dtype)


@torch.no_grad()
def _operators_work(dtype: torch.dtype) -> bool:
    """They are private, so any version of PyTorch may drop or change them."""
    linear = nn.Linear(4, 8, device="meta")  # which draws no random numbers
    linear.weight = nn.Parameter(torch.arange(32, dtype=dtype).reshape(8, 4))
    linear.bias = nn.Parameter(torch.ones(8, dtype=dtype))
    inputs = torch.eye(4, dtype=dtype)
    try:
        packed = PackedLinear(linear)
        return torch.equal(packed(inputs), linear(inputs)) and torch.equal(packed.weight.to_dense(), linear.weight)
    except (AttributeError, RuntimeError, TypeError):
        return False


def pack(network: Any) -> None:
    """Replace the head and the blocks' linear layers, one at a time, so that no second copy of the model is held."""
    for name in _linear_layers(network):
        network.set_submodule(name, PackedLinear(network.get_submodule(name)))


def _linear_layers(network: Any) -> list[str]:
    """Names, since a list of the layers themselves would keep their old weights alive."""
    in_use = {network.get_output_embeddings(), *find_blocks(network).modules()}
    return [name for name, module in network.named_modules() if module in in_use and type(module) is nn.Linear]
