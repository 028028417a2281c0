"""Linear layers with their weights laid out once for oneDNN, which otherwise does so on every call."""

from typing import Any

import torch
from torch import Tensor, nn

from voiceswitch.engine.hardware import cpu_has_bfloat16
from voiceswitch.engine.taps import find_blocks

_TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def can_pack(network: Any) -> bool:
    """Only on x86 processors, where it has been measured, and in a precision that they have natively."""
    native = network.dtype == torch.float32 or (network.dtype == torch.bfloat16 and cpu_has_bfloat16())
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    return native and x86 and all(parameter.is_cpu for parameter in network.parameters())


def pack(network: Any) -> None:
    """Replace the blocks' and the head's linear layers, one at a time, so that no second copy is ever held."""
    targets = {*find_blocks(network).modules(), network.get_output_embeddings()}
    names = [name for name, module in network.named_modules() if type(module) is nn.Linear and module in targets]
    del targets
    for name in names:
        network.set_submodule(name, PackedLinear(network.get_submodule(name)))
