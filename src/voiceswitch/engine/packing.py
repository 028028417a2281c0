"""Quicker modules for a CPU: linear layers laid out once for their kernel, and small operations joined into one."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from voiceswitch.engine.hooks import find_blocks
from voiceswitch.models.hardware import cpu_has_bfloat16

_TYPICAL_ROWS = 64
_BITS_THAT_FLOAT16_LACKS = (1 << 13) - 1
_MOST_THREADS = 4  # each holds a copy of the layer that it packs


class PackedLinear(nn.Module):
    """By oneDNN."""

    def __init__(self, linear: nn.Linear, activation: str = "none") -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias, self.activation = linear.bias, activation

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, self.activation, [], "")


class HalvedLinear(nn.Module):
    """By FBGEMM, which computes in float32 on weights kept in float16: half as much to read at each step."""

    def __init__(self, linear: nn.Linear, scale: float, activation: str = "none") -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach() * scale, linear.bias)
        self._unscale, self.activation = torch.tensor(1 / scale), activation
        # For models that ask for its type. One that computes with it fails the check on loading, and stays unpacked.
        self.weight = torch.tensor(torch.nan).expand(linear.weight.shape)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = torch.ops.quantized.linear_dynamic_fp16(inputs * self._unscale, self._packed)
        return silu(outputs, inplace=True) if self.activation == "swish" else outputs


def packed(linear: nn.Linear, activation: str = "none") -> nn.Module:
    if linear.weight.dtype == torch.float32 and (scale := _scale_into_float16(linear.weight.detach())):
        with suppress(AttributeError, RuntimeError):  # PyTorch has announced the end of its quantised operators
            return HalvedLinear(linear, scale, activation)
    return PackedLinear(linear, activation)


def _scale_into_float16(weight: Tensor) -> float | None:
    """A power of two under which float16 holds these weights, as it does any that were saved in 16 bits.

    The largest goes to the top of its range. Only one that is over 2^28 times smaller can then be rounded.
    """
    largest = float(torch.stack(weight.aminmax()).abs().max())
    if not math.isfinite(largest) or (weight.view(torch.int32) & _BITS_THAT_FLOAT16_LACKS).count_nonzero():
        return None
    return 2.0 ** min(15 - math.frexp(largest)[1], 40)  # a larger one could make the inputs underflow


def can_pack(network: Any) -> bool:
    """Only on x86 processors, where it has been measured, and in a precision that they have natively."""
    native = network.dtype == torch.float32 or (network.dtype == torch.bfloat16 and cpu_has_bfloat16())
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    return native and x86 and all(parameter.is_cpu for parameter in network.parameters())


def pack(network: Any) -> None:
    """Replace the head and the blocks' modules, a few at a time, so that no second copy of the model is ever held."""
    head = network.get_output_embeddings()
    if type(head) is nn.Linear:
        network.set_submodule(next(name for name, module in network.named_modules() if module is head), packed(head))
    del head
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS)) as pool:  # FBGEMM packs on one core
        list(pool.map(_pack_block, find_blocks(network)))


@torch.no_grad()
def _pack_block(block: nn.Module) -> None:
    for name in [name for name, _ in block.named_modules()]:
        module: Any = block.get_submodule(name)
        if type(module) is nn.Linear:
            block.set_submodule(name, packed(module))
        elif _is_gated_by_silu(module):
            module.gate_proj, module.act_fn = packed(module.gate_proj, "swish"), nn.Identity()
        elif _is_plain_rms_norm(module):
            norm = nn.RMSNorm(len(module.weight), module.variance_epsilon)
            norm.weight = module.weight
            block.set_submodule(name, norm)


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
