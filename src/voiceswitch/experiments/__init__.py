"""One module for each question, with two functions: `plan` gives the jobs it needs next, `findings` what they show."""

from types import ModuleType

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

_IN_ORDER = (
    compare,
    switch,
    steering,
    sweep,
    voices,
    probes,
    geometry,
    anatomy,
    estimators,
    cost,
    layers,
    mechanism,
    monitor,
)
EXPERIMENTS: dict[str, ModuleType] = {module.__name__.rpartition(".")[2]: module for module in _IN_ORDER}
