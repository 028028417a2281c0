"""What every intervention says of itself, so that the engine, the store and the experiments need know none."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction, direction_digest

Positions = Literal["response", "all"]


@dataclass(frozen=True)
class Intervention(ABC):
    """A change to one module's output, at some positions, in each layer where `direction` has a vector.

    Each row of a batch has an intervention of its own, or none.
    """

    direction: Direction
    positions: Positions = "response"

    mode: ClassVar[str]  # its name in `Steer`, in digests and in stored runs
    module: ClassVar[str] = ""  # a part of the decoder block, such as "mlp"; empty for the block itself
    per_typical_norm: ClassVar[bool] = False  # whether each vector comes divided by its layer's typical norm

    @cached_property
    def key(self) -> str:
        return digest(direction_digest(self.direction), self.mode, self.positions)

    def parameters(self, layer: int) -> np.ndarray:
        """The numbers that `change` gets for this intervention's row."""
        return self.direction.vectors[layer].astype(float)

    @staticmethod
    @abstractmethod
    def change(output: Any, parameters: Any) -> Any:
        """What to add to a module's output. Both are tensors: (rows, positions, width) and (rows, 1, numbers).

        A row that has no such intervention has zeros as its parameters, and must get no change.
        """
