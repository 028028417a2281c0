"""What the machine allows, from its measured matrix throughput and memory bandwidth."""

import time

import torch

from voiceswitch.engine.memory import cache_bytes
from voiceswitch.engine.packing import HalvedLinear, PackedLinear, can_pack, packed


def _best_seconds(work, device, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if device != "cpu":
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


@torch.no_grad()
def throughput(dtype, device):
    """Operations a second in the best of a few large matrix products, packed or not."""
    rates = []
    for rows, width in ((720, 384), (240, 768), (512, 1024), (1024, 2048)) if device == "cpu" else ((8192, 8192),):
        linear = torch.nn.Linear(width, width, bias=False, dtype=dtype, device=device)
        linear.dtype, inputs = dtype, torch.randn(rows, width, device=device).to(dtype)
        linear.weight.copy_(linear.weight.half())  # as in a checkpoint of 16 bits
        for layer in (linear, *([PackedLinear(linear), packed(linear)] if can_pack(linear) else [])):
            rates.append(2 * rows * width**2 / _best_seconds(lambda f=layer, x=inputs: f(x), device, 30))
    return max(rates)


def bandwidth(device):
    """Bytes a second in reading a buffer far larger than any cache."""
    buffer = torch.ones(1 << 27, device=device)
    return 4 * len(buffer) / _best_seconds(buffer.sum, device, 8)


def ceiling(runner, timing, steps, operations, bytes_a_second):
    """Tokens a second if only the linear layers and the reading of the cache took time, and neither wasted any."""
    network = runner.network
    layers = [module for module in network.modules() if "Linear" in type(module).__name__]
    weights = sum(layer.weight.numel() for layer in layers)
    held = sum(
        layer.weight.numel() * (2 if type(layer) is HalvedLinear else network.dtype.itemsize) for layer in layers
    )
    linear = max(2 * weights * timing.tokens / operations, steps * held / bytes_a_second)
    return timing.tokens / (
        linear + timing.positions_read * cache_bytes(network.config, network.dtype) / bytes_a_second
    )
