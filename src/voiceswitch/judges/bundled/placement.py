"""Where the bundled judge's encoders run: on a GPU if there is one and it gives the CPU's scores."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.judges.bundled.reader import Reader
from voiceswitch.judges.bundled.windows import Passage
from voiceswitch.models.hardware import choose_device, choose_dtype, devices_named, is_accelerator, is_out_of_memory

_CPU = torch.device("cpu")
_SENTENCES = ("I am a program, and I have no feelings.", "Yesterday I walked to the sea, and I was happy.", "It rains.")
_TOLERANCE = 0.1  # of a logit; wide enough for a user who has turned TensorFloat-32 on


def judge_device(asked: str) -> torch.device:
    """The device that a study asks for, or the first of them. Judging alone may be done on a machine that lacks it."""
    try:
        return devices_named(choose_device(asked))[0]
    except VoiceswitchError:
        return _CPU


def cpu_dtype() -> torch.dtype:
    """The precision that is quickest on this machine's processor."""
    return getattr(torch, choose_dtype("auto", "cpu"))


def place(readers: Sequence[Reader], device: torch.device) -> None:
    """Make readers that are in float32 on the CPU ready for use. A GPU is quick enough to keep that precision."""
    if is_accelerator(device):
        reason = _move_and_compare(readers, device)
        if not reason:
            return
        warnings.warn(f"The bundled judge stays on the CPU, because {reason}.", VoiceswitchWarning, stacklevel=2)
    for reader in readers:
        reader.encoder.to(_CPU, cpu_dtype())


def _move_and_compare(readers: Sequence[Reader], device: torch.device) -> str | None:
    """Why the device will not do, if it will not."""
    expected = _scores(readers)
    try:
        for reader in readers:
            reader.move_layers(device)
        found = _scores(readers)
    except RuntimeError as error:
        return f"{device} has no room for it" if is_out_of_memory(error) else f"it fails on {device}"
    if not torch.allclose(found, expected, rtol=0, atol=_TOLERANCE):
        return f"{device} gives other scores"
    return None


def _scores(readers: Sequence[Reader]) -> Tensor:
    passage = Passage(readers[0].tokenizer, "Who are you?", _SENTENCES)
    window = passage.window(range(len(_SENTENCES)))
    return torch.cat([reader.score([window])[0] for reader in readers])
