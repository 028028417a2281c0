"""Where a model's weights go while they load, and what to say when they do not fit there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.models.hardware import SPREAD, devices_named, free_memory, is_out_of_memory
from voiceswitch.models.hub import causes

# Of a file that cannot be mapped, and of some or all layers left for the disk.
_SIGNS = ("cannot allocate memory", "offload_folder", "disk_offload")


def device_options(device: str) -> dict[str, Any]:
    """Keywords for `from_pretrained` that send each weight straight to its device, not the model to the host first."""
    if device != SPREAD:
        return {"device_map": {"": device}}
    room = {each.type if each.index is None else each.index: free_memory(each) for each in devices_named(device)}
    return {"device_map": "auto", "max_memory": room}


def refuse_offloading(network: Any) -> None:
    """What finds no room on the devices is left on the disk with only a line in a log, and read again at each step."""
    if "disk" in getattr(network, "hf_device_map", {}).values():
        raise MemoryError


@contextmanager
def needing_room(name: str, dtype: str, device: str) -> Iterator[None]:
    """Turn running out of memory into advice, whatever error it was wrapped in."""
    try:
        yield
    except Exception as error:
        if not any(map(_lacks_room, causes(error))):
            raise
        raise VoiceswitchError(_advice(name, dtype, device)) from error


def _lacks_room(error: BaseException) -> bool:
    return is_out_of_memory(error) or any(sign in str(error).lower() for sign in _SIGNS)


def _advice(name: str, dtype: str, device: str) -> str:
    if dtype in ("float32", "float64"):
        fixes = ["--dtype bfloat16 (or float16 on an older GPU), which takes half the memory of float32"]
    else:
        fixes = ["a quantised checkpoint, since no --dtype is smaller"]
    if device.startswith("cuda"):
        fixes.append(f"--device {SPREAD} for several GPUs")
    place = "on this machine's devices together" if device == SPREAD else f"on {device}"
    return f"{name} does not fit {place} in {dtype}: it is out of memory. Use {', or '.join(fixes)}."
