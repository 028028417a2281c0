"""The device, and what suits it. Other files ask here, and never look at the processor themselves."""

import gc
import os
import shutil
import warnings
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest

DTYPES = ("float32", "bfloat16", "float16", "float64")
SPREAD = "spread"  # over all GPUs, for a model larger than one
_CGROUP = Path("/sys/fs/cgroup")
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "invalid buffer size")


class WorkSizes(NamedTuple):
    """How much to give a device at once. More gains little, and costs memory."""

    rows: int  # in a batch
    reading_tokens: int  # in one pass; a pass that runs out of memory is halved


_CPU_SIZES = WorkSizes(rows=384, reading_tokens=1024)
_ACCELERATOR_SIZES = WorkSizes(rows=1024, reading_tokens=8192)


def work_sizes(device_type: str) -> WorkSizes:
    return _CPU_SIZES if device_type == "cpu" else _ACCELERATOR_SIZES


def is_accelerator(device: torch.device) -> bool:
    """Whether the host runs ahead of the device, so that many small calls and each wait for a result cost time."""
    return device.type != "cpu"


def choose_device(asked: str = "auto") -> str:
    """The best device for "auto". Any other is checked, and returned as it is."""
    if asked == "auto":
        if torch.cuda.is_available():
            return "cuda"
        if shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
            advice = "Check the driver and that PyTorch is a CUDA build, or choose --device cpu."
            warnings.warn(f"PyTorch cannot use this machine's NVIDIA GPU. {advice}", VoiceswitchWarning, stacklevel=2)
        return "mps" if torch.backends.mps.is_available() else "cpu"
    if asked != SPREAD:
        try:
            torch.zeros(1, device=asked).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise VoiceswitchError(
                f"PyTorch cannot use the device '{asked}' here. Choose auto, cpu, cuda, cuda:N, mps or {SPREAD}."
            ) from error
    return asked


def choose_dtype(asked: str, device: str) -> str:
    """bfloat16 where the processor has it natively. Never float16 unasked: it overflows on some models."""
    if (asked, device) == ("float64", "mps"):
        raise VoiceswitchError("Apple's GPU has no float64. Choose --device cpu, or another dtype.")
    if asked in DTYPES:
        return asked
    if asked != "auto":
        raise VoiceswitchError(f"Unknown dtype '{asked}'. {suggest(asked, ('auto', *DTYPES))}")
    if device.startswith("cuda") or (device == SPREAD and torch.cuda.is_available()):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = cpu_has_bfloat16()
    return "bfloat16" if native else "float32"


def cpu_has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def runs_on_x86(network: torch.nn.Module) -> bool:
    """Whether all of a model lies on an x86 processor with vector instructions."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return x86 and all(weight.is_cpu for weight in network.parameters())


def runs_on_onednn(network: torch.nn.Module, dtype: torch.dtype) -> bool:
    """Whether oneDNN can run a model's layers on an x86 processor that has their precision natively."""
    native = dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has_bfloat16())
    return native and torch.backends.mkldnn.is_available() and runs_on_x86(network)


def runs_on_one_cuda_device(network: torch.nn.Module) -> bool:
    first, *others = {weight.device for weight in network.parameters()}
    return first.type == "cuda" and not others


def devices_named(name: str) -> list[torch.device]:
    """The devices that a model is loaded onto, for a name that `choose_device` gave."""
    if name != SPREAD:
        return [torch.device(name)]
    gpus = [torch.device("cuda", number) for number in range(torch.cuda.device_count())]
    return gpus or [torch.device("cpu")]


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to a device, unless it is there, and without waiting where that is safe."""
    # MPS may read a temporary's memory after it has been freed, so only CUDA is not waited for.
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def attention_kernels() -> AbstractContextManager[object]:
    """Inside a `with` block, PyTorch may use any attention kernel but cuDNN's.

    It prefers that one on recent cards, where each new shape takes a large part of a second to build. It has also
    been reported to give wrong results with few key heads.
    """
    kernels = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.OVERRIDEABLE, SDPBackend.MATH
    return sdpa_kernel(list(kernels))


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        held_idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held_idle
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return min([psutil.virtual_memory().available, *container_room()])


def container_room(root: Path = _CGROUP, membership: Path = Path("/proc/self/cgroup")) -> list[int]:
    """Bytes left under each control group above this process: a container's limit, or a Slurm job's."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            own = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {own, *own.parents}
    room = []
    for group in groups:
        for folder, limit, usage in (
            (root / group, "memory.max", "anon"),
            (root / "memory" / group, "memory.limit_in_bytes", "total_rss"),
        ):
            with suppress(OSError, ValueError, KeyError):  # no such group, or "max"
                # Cached files count towards a group's usage, but give way when memory is needed.
                used = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())[usage]
                room.append(int((folder / limit).read_text()) - int(used))
    return room


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    message = str(error).lower()
    return any(sign in message for sign in _OUT_OF_MEMORY)
