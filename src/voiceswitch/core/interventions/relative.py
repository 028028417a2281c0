"""Steering that follows each token's own norm.

Some tokens have a residual several times shorter than the rest, such as the first half of "don't". A fixed vector
swamps it, and the word breaks off. A token of the typical norm gets the same push as under `add`.
"""

from typing import Any

from voiceswitch.core.interventions.intervention import Intervention


class Relative(Intervention):
    mode = "relative"
    per_typical_norm = True

    @staticmethod
    def change(output: Any, vectors: Any) -> Any:
        # In float16 the norm of a first token can overflow, and would spoil rows that are not steered at all.
        precise = output.float() if output.itemsize < 4 else output
        norms = precise.norm(dim=-1, keepdim=True)
        return (norms * vectors).to(output.dtype)
