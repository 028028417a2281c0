"""What the machine allows, from its measured matrix throughput and memory bandwidth."""

import time
from functools import partial

import torch

from voiceswitch.engine.memory import cache_bytes
from voiceswitch.engine.packing import PackedLinear
from voiceswitch.models.hardware import runs_on_onednn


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
    shapes = [(720, 384), (240, 768), (512, 1024), (1024, 2048)] if device == "cpu" else [(8192, 8192)]
    rates = []
    for rows, width in shapes:
        linear = torch.nn.Linear(width, width, bias=False, dtype=dtype, device=device)
        inputs = torch.randn(rows, width, device=device).to(dtype)
        layers = [linear]
        if runs_on_onednn(linear, dtype):
            layers.append(PackedLinear(linear))
        for layer in layers:
            seconds = _best_seconds(partial(layer, inputs), device, 30)
            rates.append(2 * rows * width**2 / seconds)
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
    multiplying = 2 * weights * timing.tokens / operations
    reading_weights = steps * weights * network.dtype.itemsize / bytes_a_second
    reading_cache = timing.positions_read * cache_bytes(network.config, network.dtype) / bytes_a_second
    return timing.tokens / (max(multiplying, reading_weights) + reading_cache)
