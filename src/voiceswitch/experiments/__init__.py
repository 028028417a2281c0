"""One module for each question, with two functions: `plan` gives the jobs it needs next, `findings` what they show."""

from voiceswitch.experiments import (
    anatomy,
    compare,
    cost,
    estimators,
    geometry,
    layers,
    mechanism,
    monitor,
    probes,
    steering,
    sweep,
    switch,
    voices,
)
from voiceswitch.method.experiment import Experiment

_IN_ORDER = {
    "compare": compare,
    "switch": switch,
    "steering": steering,
    "sweep": sweep,
    "voices": voices,
    "probes": probes,
    "geometry": geometry,
    "anatomy": anatomy,
    "estimators": estimators,
    "cost": cost,
    "layers": layers,
    "mechanism": mechanism,
    "monitor": monitor,
}
EXPERIMENTS = {name: Experiment(name, module.plan, module.findings) for name, module in _IN_ORDER.items()}
