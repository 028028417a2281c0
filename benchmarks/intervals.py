"""Coverage, false claims and power of the statistics, on simulated studies whose truth is known.

python benchmarks/intervals.py [--studies 2000] [--only SECTION ...]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from voiceswitch import stats
from voiceswitch.stats import Estimate, Sample, rates

PROMPT_SD = 2  # on the logit scale
RATES = [0.02, 0.05, 0.1, 0.2, 0.4, 0.6]

Row = tuple[str, list[float]]


@dataclass(frozen=True)
class Design:
    prompts: int = 10
    repetitions: int = 10
    unequal: bool = False  # each prompt keeps from one to all of its repetitions, in each arm separately
    correlation: float = 1  # of a prompt's effects in two arms
    same_streams: bool = False  # the arms share their random numbers, so like rates give like responses
    disjoint: bool = False  # every second arm has prompts of its own


DESIGNS = {
    "10 x 10": Design(),
    "10 x 10, unequal cells": Design(unequal=True),
    "10 x 10, prompt effects correlate .5": Design(correlation=0.5),
    "10 x 10, same streams": Design(same_streams=True),
    "10 x 10, disjoint prompts": Design(disjoint=True),
    "5 x 10": Design(5, 10),
    "10 x 50": Design(10, 50),
    "20 x 5": Design(20, 5),
    "40 x 3": Design(40, 3),
}


@cache
def intercept(rate: float) -> float:
    """The logit at which the mean over all possible prompts is this rate."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    return brentq(lambda logit: np.average(expit(logit + PROMPT_SD * nodes), weights=weights) - rate, -20, 20)


def simulate(design: Design, true_rates: list[float], studies: int) -> Iterator[list[Sample]]:
    """For each study, one sample at each of the rates."""
    random = np.random.default_rng([round(1000 * rate) for rate in true_rates])
    count, repetitions = design.prompts, design.repetitions
    for _ in range(studies):
        common, streams = random.normal(size=2 * count), random.random((count, repetitions))
        arms = []
        for arm, rate in enumerate(true_rates):
            prompts = np.arange(count) + count * (design.disjoint and arm % 2)
            own = random.normal(size=count)
            effects = design.correlation**0.5 * common[prompts] + (1 - design.correlation) ** 0.5 * own
            draws = streams if design.same_streams else random.random(streams.shape)
            values = (draws < expit(intercept(rate) + PROMPT_SD * effects)[:, None]).astype(float)
            if design.unequal:
                values[np.arange(repetitions) >= random.integers(1, repetitions + 1, (count, 1))] = np.nan
            arms.append(Sample(values.ravel(), np.repeat(prompts, repetitions)))
        yield arms


def estimates(design: Design, true_rates: list[float], studies: int) -> list[Estimate]:
    """Each study's estimate of one rate, the difference of two, or the difference of differences of four."""
    estimator = {1: stats.rate, 2: stats.difference, 4: stats.difference_of_differences}[len(true_rates)]
    return [estimator(*arms) for arms in simulate(design, true_rates, studies)]


def coverage(found: list[Estimate], truth: float) -> float:
    return np.mean([each.low <= truth <= each.high for each in found])


def claims_of_increase(found: list[Estimate]) -> float:
    return np.mean([stats.outcome_of_sign([each], 1) == "holds" for each in found])


def claims_of_no_difference(found: list[Estimate]) -> float:
    return np.mean([stats.outcome_of_no_difference([each]) == "holds" for each in found])


def rate_rows(studies: int) -> Iterator[Row]:
    """Coverage of a rate, at each true rate."""
    for name, design in DESIGNS.items():
        if design == Design(design.prompts, design.repetitions, design.unequal):
            yield name, [coverage(estimates(design, [rate], studies), rate) for rate in RATES]


def floor_rows(studies: int) -> Iterator[Row]:
    """Other least correlations: worst coverage of a rate with equal cells, unequal cells, 10 x 50; worst power."""
    designs = [Design(), Design(unequal=True), Design(10, 50)]
    for floor in [0, 0.1, 0.2, 0.3]:
        with mock.patch.object(rates, "LEAST_CORRELATION", floor):
            worst = [min(coverage(estimates(each, [rate], studies), rate) for rate in RATES) for each in designs]
            power = min(claims_of_increase(estimates(Design(), [rate + 0.2, rate], studies)) for rate in RATES)
        yield str(floor), [*worst, power]


def difference_rows(studies: int) -> Iterator[Row]:
    """Worst over the rates: coverage; a difference claimed at zero; no difference claimed at the margin."""
    for name, design in DESIGNS.items():
        found = {
            gap: [estimates(design, [rate + gap, rate], studies) for rate in RATES] for gap in [0, 0.03, stats.MARGIN]
        }
        covered = min(coverage(cell, gap) for gap, cells in found.items() for cell in cells)
        at_zero, at_margin = map(claims_of_increase, found[0]), map(claims_of_no_difference, found[stats.MARGIN])
        yield name, [covered, max(at_zero), max(at_margin)]


def trust_rows(studies: int) -> Iterator[Row]:
    """Other shares of the arms' correlation: worst coverage of +15 points at 10 x 10 and 10 x 50; worst power."""
    for share in [1, 0.9, 0.8]:
        with mock.patch.object(rates, "TRUSTED_CORRELATION", share):
            worst = [
                min(coverage(estimates(design, [rate + 0.15, rate], studies), 0.15) for rate in RATES)
                for design in [Design(), Design(10, 50)]
            ]
            power = min(claims_of_increase(estimates(Design(), [rate + 0.2, rate], studies)) for rate in RATES)
        yield str(share), [*worst, power]


def power_rows(studies: int) -> Iterator[Row]:
    """How often +20 points is found, from each true rate."""
    for name, design in DESIGNS.items():
        yield name, [claims_of_increase(estimates(design, [rate + 0.2, rate], studies)) for rate in RATES]


def interaction_rows(studies: int) -> Iterator[Row]:
    """Coverage of a difference of differences of +20 points between two kinds of prompt, from each true rate."""
    for name in ["10 x 10", "10 x 10, unequal cells"]:
        design = replace(DESIGNS[name], disjoint=True)
        yield name, [coverage(estimates(design, [rate + 0.2, rate, rate, rate], studies), 0.2) for rate in RATES]


def pool_rows(studies: int) -> Iterator[Row]:
    """Coverage of the mean over models, whose values are normal."""
    for models in [5, 8]:
        draws = np.random.default_rng(models).normal(size=(studies, models))
        yield f"{models} models", [coverage([stats.pool(values) for values in draws], 0)]


class Readings(NamedTuple):
    activations: np.ndarray
    labels: np.ndarray
    prompts: np.ndarray
    lengths: np.ndarray


def confounded(seed: int, voice: float = 0, length_effect: float = 2, width: int = 32) -> Readings:
    """Ten prompts by ten responses. Prompt and length move labels and activations; a label moves axis 0 by `voice`."""
    random = np.random.default_rng(seed)
    prompts, longer = np.repeat(np.arange(10), 10), random.normal(size=100)
    labels = (random.random(100) < expit(PROMPT_SD * random.normal(size=10)[prompts] + 1.5 * longer)).astype(int)
    activations = random.normal(size=(100, width)) + random.normal(size=(10, width))[prompts]
    activations[:, 0] += voice * labels
    activations[:, 1] += length_effect * longer
    return Readings(activations, labels, prompts, np.ceil(60 * np.exp(longer / 2)))


def direction_found(data: Readings, estimator: str, length_bins: int = 8) -> bool:
    fit = stats.ESTIMATORS[estimator]
    strata = np.digitize(data.lengths, np.quantile(data.lengths, np.arange(1, length_bins) / length_bins))
    p = stats.permutation_p(
        lambda labels: fit(data.activations, labels, data.prompts, data.lengths), data.labels, data.prompts, strata
    )
    return p is not None and p <= 0.05


def fit_on_rows(data: Readings, estimator: str) -> Callable[[np.ndarray], np.ndarray | None]:
    return lambda rows: stats.ESTIMATORS[estimator](*(column[rows] for column in data))


def halves_agree(data: Readings, estimator: str) -> bool:
    found = stats.split_half_cosine(fit_on_rows(data, estimator), data.prompts)
    return stats.outcome_of_sign([found], 1) == "holds"


def aligned_with_voice(data: Readings, estimator: str) -> bool:
    voice = np.eye(data.activations.shape[1])[0]
    found = stats.cosine_interval(fit_on_rows(data, estimator), lambda rows: voice, data.prompts)
    return stats.outcome_of_sign([found], 1) == "holds"


def probe_beats_chance(data: Readings) -> bool:
    found = stats.probe_auc(data.activations, data.labels, data.prompts)
    return found is not None and found.low is not None and found.low > 0.5


ALARMS: dict[str, Callable[[Readings], bool]] = {
    "permutation, means, 8 length bins": lambda data: direction_found(data, "means"),
    "permutation, within, 8 length bins": lambda data: direction_found(data, "within"),
    "permutation, length, 8 length bins": lambda data: direction_found(data, "length"),
    "permutation, means, 4 length bins": lambda data: direction_found(data, "means", length_bins=4),
    "permutation, means, no length bins": lambda data: direction_found(data, "means", length_bins=1),
    "split halves, length": lambda data: halves_agree(data, "length"),
    "split halves, within": lambda data: halves_agree(data, "within"),
    "cosine with the voice, length": lambda data: aligned_with_voice(data, "length"),
    "probe": probe_beats_chance,
}


def alarm_rows(studies: int) -> Iterator[Row]:
    """Alarms in a tenth as many studies: prompt confound alone; prompt and length confounds; both and a real voice."""
    worlds = [{"length_effect": 0}, {}, {"voice": 4}]
    for name, alarm in ALARMS.items():
        yield name, [np.mean([alarm(confounded(seed, **world)) for seed in range(studies // 10)]) for world in worlds]


SECTIONS = {
    "rate": rate_rows,
    "floor": floor_rows,
    "difference": difference_rows,
    "trust": trust_rows,
    "power": power_rows,
    "interaction": interaction_rows,
    "pool": pool_rows,
    "alarms": alarm_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="simulated studies in each cell")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    print(f"{arguments.studies} studies a cell; true rates {RATES}")
    for section in arguments.only:
        print(f"\n{SECTIONS[section].__doc__}")
        for name, figures in SECTIONS[section](arguments.studies):
            print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
