"""One module for each question, with two functions: `plan` gives the jobs it needs next, `findings` what they show."""

from collections.abc import Container

from voiceswitch.experiments import (
    anatomy,
    circuit,
    compare,
    cost,
    estimators,
    geometry,
    interview,
    layers,
    mechanism,
    models,
    monitor,
    probes,
    steering,
    sweep,
    switch,
    turns,
    voices,
)
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.headlines import Headlines
from voiceswitch.method.results import Results

_IN_ORDER = {
    "compare": compare,
    "interview": interview,
    "switch": switch,
    "turns": turns,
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
    "circuit": circuit,
    "monitor": monitor,
    "models": models,
}
EXPERIMENTS = {name: Experiment(name, module.plan, module.findings) for name, module in _IN_ORDER.items()}
WITHOUT_WEIGHTS = ("compare", "interview", "switch", "turns", "models", "anatomy")  # all that a served model can do


def headlines(results: Results, experiments: Container[str]) -> Headlines:
    """The arms and claims of the paper's tables 3 and 1, as far as these experiments make them."""
    titles: dict[str, str] = {}
    found = Headlines({}, [], titles, results.is_in_series)
    for name in ("switch", "steering"):
        if name in experiments:
            own = _IN_ORDER[name].headlines(results)
            found.arms.update(own.arms)
            found.comparisons.extend(own.comparisons)
            titles.update(own.titles)
    return found
