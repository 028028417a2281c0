"""Removing the component along a direction."""

from typing import Any

import numpy as np

from voiceswitch.core.interventions.intervention import Intervention


class Ablate(Intervention):
    mode = "ablate"

    def parameters(self, layer: int) -> np.ndarray:
        vector = super().parameters(layer)
        return vector / (np.linalg.norm(vector) or 1)

    @staticmethod
    def change(output: Any, unit_vectors: Any) -> Any:
        components = (output * unit_vectors).sum(-1, keepdim=True)
        return -components * unit_vectors
