"""The paper's steering: the same vector at every token."""

from typing import Any

from voiceswitch.core.interventions.intervention import Intervention


class Add(Intervention):
    mode = "add"

    @staticmethod
    def change(output: Any, vectors: Any) -> Any:
        return vectors
