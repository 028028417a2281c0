"""Quicker modules for a CPU: linear layers laid out once for oneDNN, and small operations joined into one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from voiceswitch.engine.hardware import cpu_has_bfloat16
from voiceswitch.engine.taps import find_blocks

_TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, activation: str = "none") -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias, self.activation = linear.bias, activation

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, self.activation, [], "")


def can_pack(network: Any) -> bool:
    """Only on x86 processors, where it has been measured, and in a precision that they have natively."""
    native = network.dtype == torch.float32 or (network.dtype == torch.bfloat16 and cpu_has_bfloat16())
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    return native and x86 and all(parameter.is_cpu for parameter in network.parameters())


@torch.no_grad()
def pack(network: Any) -> None:
    """Replace the blocks' and the head's modules, one at a time, so that no second copy is ever held."""
    targets = {*find_blocks(network).modules(), network.get_output_embeddings()}
    names = [name for name, module in network.named_modules() if module in targets]
    del targets
    for name in names:
        module = network.get_submodule(name)
        if type(module) is nn.Linear:
            network.set_submodule(name, PackedLinear(module))
        elif _is_gated_by_silu(module):
            module.gate_proj, module.act_fn = PackedLinear(module.gate_proj, "swish"), nn.Identity()
        elif _is_plain_rms_norm(module):
            norm = nn.RMSNorm(len(module.weight), module.variance_epsilon)
            norm.weight = module.weight
            network.set_submodule(name, norm)


def _is_gated_by_silu(mlp: Any) -> bool:
    parts = dict(mlp.named_children())
    if set(parts) != {"gate_proj", "up_proj", "down_proj", "act_fn"} or type(mlp.gate_proj) is not nn.Linear:
        return False
    return _computes(mlp, lambda x: mlp.down_proj(silu(mlp.gate_proj(x)) * mlp.up_proj(x)), mlp.gate_proj.weight)


def _is_plain_rms_norm(norm: Any) -> bool:
    if not hasattr(norm, "variance_epsilon") or [weight.ndim for weight in norm.parameters()] != [1]:
        return False

    def formula(x: Tensor) -> Tensor:
        return norm.weight * (x.float() * (x.float().pow(2).mean(-1, True) + norm.variance_epsilon).rsqrt()).to(x.dtype)

    return _computes(norm, formula, norm.weight)


def _computes(module: nn.Module, formula: Callable[[Tensor], Tensor], weight: Tensor) -> bool:
    """Bit for bit, on small and large inputs. Families give the same names to modules that differ."""
    noise = torch.randn(1, 3, weight.shape[-1], generator=torch.Generator().manual_seed(0))
    inputs = (noise * torch.tensor([[1e-3], [1], [100]])).to(weight.dtype)
    try:
        return torch.equal(module(inputs), formula(inputs))
    except (TypeError, RuntimeError):  # it takes other arguments, or another shape
        return False
