"""The device, the precision that suits it, and the memory it has free."""

import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest

DTYPES = ("float32", "bfloat16", "float16", "float64")
SPREAD = "spread"  # over all GPUs, for a model larger than one
_CGROUP = Path("/sys/fs/cgroup")


def choose_device(asked: str = "auto") -> str:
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
    said = str(error).lower()
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in said
        for sign in (
            "out of memory",
            "can't allocate memory",
            "not enough memory",
            "alloc_failed",
            "invalid buffer size",
        )
    )
