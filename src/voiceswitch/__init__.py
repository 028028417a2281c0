"""Measure, find and steer the voice a language model uses about itself."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voiceswitch.core.direction import Direction
    from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
    from voiceswitch.core.finding import Figure, Finding, Panel, Table
    from voiceswitch.core.job import Response
    from voiceswitch.core.steer import Steer
    from voiceswitch.core.trace import Trace
    from voiceswitch.engine.model import Model, load
    from voiceswitch.engine.steering_context import steering
    from voiceswitch.labelling.examples import fit_direction
    from voiceswitch.labelling.scoring import score
    from voiceswitch.method.experiment import Experiment
    from voiceswitch.study.loop import run
    from voiceswitch.study.pair import Pair
    from voiceswitch.study.run import Run
    from voiceswitch.study.run import open_run as open
    from voiceswitch.study.settings import Study
    from voiceswitch.tuning.procedure import tune

__version__ = "0.1.0"
__all__ = [
    "Direction",
    "Experiment",
    "Figure",
    "Finding",
    "Model",
    "Pair",
    "Panel",
    "Response",
    "Run",
    "Steer",
    "Study",
    "Table",
    "Trace",
    "VoiceswitchError",
    "VoiceswitchWarning",
    "fit_direction",
    "load",
    "open",
    "run",
    "score",
    "steering",
    "tune",
]

# Imported on first use, so that `--help` and reading a run never wait for torch.
_HOMES = {
    "Direction": "core.direction:Direction",
    "Experiment": "method.experiment:Experiment",
    "Figure": "core.finding:Figure",
    "Finding": "core.finding:Finding",
    "Model": "engine.model:Model",
    "Pair": "study.pair:Pair",
    "Panel": "core.finding:Panel",
    "Response": "core.job:Response",
    "Run": "study.run:Run",
    "Steer": "core.steer:Steer",
    "Study": "study.settings:Study",
    "Table": "core.finding:Table",
    "Trace": "core.trace:Trace",
    "VoiceswitchError": "core.errors:VoiceswitchError",
    "VoiceswitchWarning": "core.errors:VoiceswitchWarning",
    "fit_direction": "labelling.examples:fit_direction",
    "load": "engine.model:load",
    "open": "study.run:open_run",
    "run": "study.loop:run",
    "score": "labelling.scoring:score",
    "steering": "engine.steering_context:steering",
    "tune": "tuning.procedure:tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'voiceswitch' has no attribute {name!r}")
    module, attribute = _HOMES[name].split(":")
    return getattr(importlib.import_module(f"voiceswitch.{module}"), attribute)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
