"""The simulations of benchmarks/intervals.py, with fewer cells, studies and resamples."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from voiceswitch.stats import angles, permutation, roc

pytestmark = pytest.mark.filterwarnings("error")

simulation = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py")))


def studies(design, *true_rates):
    return simulation.estimates(simulation.DESIGNS[design], list(true_rates), 500)


@pytest.mark.parametrize("rate", [0.02, 0.2, 0.6])
class TestRates:
    @pytest.mark.parametrize("design", ["10 x 10", "10 x 10, unequal cells"])
    def test_coverage(self, design, rate):
        assert simulation.coverage(studies(design, rate), rate) >= 0.92

    @pytest.mark.parametrize("design", ["10 x 10", "10 x 10, disjoint prompts"])
    def test_few_claims_of_a_difference_at_zero(self, design, rate):
        assert simulation.claims_of_increase(studies(design, rate, rate)) <= 0.05

    def test_coverage_and_few_claims_of_no_difference_at_the_margin(self, rate):
        found = studies("10 x 10", rate + 0.15, rate)
        assert simulation.coverage(found, 0.15) >= 0.92
        assert simulation.claims_of_no_difference(found) <= 0.05

    @pytest.mark.parametrize(("design", "power"), [("10 x 10", 0.6), ("40 x 3", 0.9)])
    def test_twenty_points_are_found(self, design, power, rate):
        assert simulation.claims_of_increase(studies(design, rate + 0.2, rate)) >= power


def test_difference_of_differences_covers():
    assert simulation.coverage(studies("10 x 10, disjoint prompts", 0.6, 0.4, 0.4, 0.4), 0.2) >= 0.92


@pytest.mark.parametrize(
    ("method", "length_effect"),
    [
        ("permutation, within, 8 length bins", 2),
        ("permutation, length, 8 length bins", 2),
        ("split halves, length", 2),
        ("cosine with the voice, length", 2),
        ("probe", 0),  # a probe rightly reads a label from length, which is why it has a baseline
    ],
)
def test_a_real_voice_is_found_and_confounds_raise_few_alarms(monkeypatch, method, length_effect):
    monkeypatch.setattr(permutation, "PERMUTATIONS", 39)
    monkeypatch.setattr(angles, "RESAMPLES", 30)
    monkeypatch.setattr(roc, "RESAMPLES", 50)
    alarm = simulation.ALARMS[method]
    assert sum(alarm(simulation.confounded(seed, length_effect=length_effect)) for seed in range(200)) <= 20
    assert sum(alarm(simulation.confounded(seed, voice=4)) for seed in range(10)) >= 8
