"""A text's scores on a direction, token by token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from voiceswitch.core.direction import Direction


def calibrated(projections: np.ndarray, direction: Direction) -> np.ndarray:
    """Projections on the unit direction, rescaled: 0 is the mean without the voice and 1 the mean with it."""
    if "calibration" not in direction.origin:
        return projections
    absent, present = direction.origin["calibration"]
    sign = -1 if direction.origin.get("strength", 1) < 0 else 1  # the score is the voice's, whichever way one steers
    return (sign * projections - absent) / (present - absent)


def spans_with(offsets: Iterable[Sequence[int]], scores: np.ndarray) -> list[tuple[int, int, float]]:
    return [(int(start), int(end), round(float(score), 3)) for (start, end), score in zip(offsets, scores, strict=True)]


@dataclass(frozen=True, eq=False)
class Trace:
    """What `Model.monitor` gives. In a notebook it draws the text with each token tinted."""

    text: str
    offsets: list[tuple[int, int]]
    scores: np.ndarray

    @property
    def tokens(self) -> list[str]:
        return [self.text[start:end] for start, end in self.offsets]

    def _repr_html_(self) -> str:
        from voiceswitch.report.notebook import trace_html

        return trace_html(self.text, spans_with(self.offsets, self.scores))
