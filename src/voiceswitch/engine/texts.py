"""A prompt with a given response, as a model reads the two."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from voiceswitch.core.job import Reading
from voiceswitch.engine.hooks import input_device


class Text(NamedTuple):
    prompt: tuple[int, ...]
    response: tuple[int, ...]


def padded(network: Any, texts: Sequence[Text]) -> Tensor:
    """The texts' ids, padded on the right, where a causal model's real tokens never see it."""
    rows = [prompt + response for prompt, response in texts]
    length = max(map(len, rows))
    return torch.tensor([row + (0,) * (length - len(row)) for row in rows], device=input_device(network))


def texts_to_read(batch: Sequence[Reading]) -> list[Text]:
    return [Text(reading.prompt, reading.response) for reading in batch]
