"""What can be done to a model while it samples. Each mode is one file, and is listed here."""

from voiceswitch.core.interventions.ablate import Ablate
from voiceswitch.core.interventions.add import Add
from voiceswitch.core.interventions.intervention import Intervention
from voiceswitch.core.interventions.relative import Relative

__all__ = ["MODES", "Intervention"]

MODES: dict[str, type[Intervention]] = {kind.mode: kind for kind in (Add, Relative, Ablate)}
