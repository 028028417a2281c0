"""A back end says what it can do, and the study holds it to that."""

from pathlib import Path

import pytest

import voiceswitch as vs
from voiceswitch.core.job import Ability, Response
from voiceswitch.engine.backends import Backend


class Parrot(Backend):
    """All that a new back end has to be."""

    name = "the parrot"

    def __init__(self, *abilities):
        self.abilities = frozenset(abilities)

    def dtype(self, asked):
        return "float32"

    def run(self, source, jobs, deliver):
        deliver([(job.key, Response(f"Polly {job.stream}", [1], "stop")) for job in jobs], len(jobs))

    def close(self):
        pass


@pytest.fixture
def use(monkeypatch):
    return lambda backend: monkeypatch.setattr("voiceswitch.engine.backends.open_backend", lambda *_: backend)


def test_a_back_end_without_a_model_serves_the_experiments_that_it_can(lab, use):
    use(Parrot(Ability.RAW_TEXT))
    run = lab.run(experiments="switch,anatomy")
    assert run.responses["response"].str.startswith("Polly").all()
    assert not run.unfinished and not lab.loaded


@pytest.mark.parametrize(
    ("experiment", "abilities", "lacking"),
    [
        ("switch", [], "continue text without a chat template"),
        ("steering", [Ability.RAW_TEXT], "read activations and steer"),
        ("steering", [Ability.RAW_TEXT, Ability.ACTIVATIONS], "steer"),
        ("geometry", [Ability.RAW_TEXT], "read activations"),
        ("probes", [Ability.RAW_TEXT, Ability.INTERVENTIONS], "read activations"),
    ],
)
def test_a_study_that_asks_for_more_is_refused_before_it_starts(lab, use, experiment, abilities, lacking):
    use(Parrot(*abilities))
    with pytest.raises(vs.VoiceswitchError, match=f"'{experiment}' has to {lacking}, which the parrot cannot do"):
        lab.run(experiments=experiment)
    assert not Path("run").exists()
