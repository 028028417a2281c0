"""Corrected rates on simulated studies whose judge is too high in one arm alone.

python tests/stats/flawed_judge.py [STUDIES]
"""

import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from voiceswitch import stats
from voiceswitch.stats import Checked, Sample

PROMPT_SD = 2  # on the logit scale
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)


@dataclass(frozen=True)
class Scene:
    prompts: int = 40
    repetitions: int = 10
    rates: tuple[float, float] = (0.4, 0.3)
    excess: float = 0.1  # of the judge's rate in the first arm
    slips: float = 0  # the share of labels that it flips besides, in both arms
    by_prompt: bool = False  # the excess comes from a few prompts, where the judge marks every response
    labels: int = 200
    filled: float = 1


SCENES = {
    "40 x 10": Scene(),
    "100 x 3": Scene(100, 3),
    "10 x 50": Scene(10, 50),
    "5 x 40, 60 labels": Scene(5, 40, labels=60),
    "4 x 100": Scene(4, 100),
    "Errors follow the prompt": Scene(by_prompt=True),
    "5% of other labels flipped": Scene(slips=0.05),
    "Rates .02 and .02": Scene(rates=(0.02, 0.02)),
    "Rates .88 and .98": Scene(rates=(0.88, 0.98)),
    "Half of the sheet filled": Scene(filled=0.5),
    "24 labels": Scene(labels=24),
    "24 labels, 10 points too low": Scene(labels=24, excess=-0.1),
}


class Figures(NamedTuple):
    judge_bias: float
    bias: float
    coverage: float
    width: float
    width_alone: float  # of as many trusted labels, drawn at random and used without the judge


def intercept(rate):
    return brentq(lambda logit: np.average(expit(logit + PROMPT_SD * NODES), weights=WEIGHTS) - rate, -20, 20)


def judge(truth, rate, excess, scene, random):
    luck = random.random((scene.prompts, 1) if scene.by_prompt else truth.shape)
    judged = truth | (luck < excess / (1 - rate)) if excess >= 0 else truth & (luck >= -excess / rate)
    return judged ^ (random.random(truth.shape) < scene.slips)


def checked(truth, judged, scene, random):
    """An arm's half of the labels, spread as `label` spreads them: equally over the judge's values."""
    truth, judged = truth.ravel().astype(float), judged.ravel().astype(int)
    prompts = np.repeat(np.arange(scene.prompts), scene.repetitions)
    chances = stats.chances_in_proportion(1 / np.bincount(judged)[judged], scene.labels // 2)
    order = np.lexsort([random.random(len(truth)), random.random(scene.prompts)[prompts], judged])
    drawn = order[stats.systematic_sample(chances[order], random.random())]
    filled = random.permutation(drawn)[: round(scene.filled * len(drawn))]
    trusted = np.full(len(truth), np.nan)
    trusted[filled] = truth[filled]
    return Checked(judged.astype(float), trusted, chances * scene.filled, prompts, np.arange(len(truth)))


def alone(truth, arm, random):
    is_labelled = random.permutation(np.isfinite(arm.trusted))
    return Sample(np.where(is_labelled, truth.ravel(), np.nan), arm.prompts)


def simulate(scene, studies):
    """The figures of the first arm's rate, and of its difference from the second."""
    random = np.random.default_rng(0)
    intercepts = [intercept(rate) for rate in scene.rates]
    rates, differences = [], []
    for _ in range(studies):
        effects = PROMPT_SD * random.normal(size=(scene.prompts, 1))
        arms, lone, true_rates = [], [], []
        for logit, rate, excess in zip(intercepts, scene.rates, (scene.excess, 0), strict=True):
            # An interval over repetitions is about the prompts in hand.
            true_rates.append(rate if scene.prompts >= stats.MIN_PROMPTS else expit(logit + effects).mean())
            truth = random.random((scene.prompts, scene.repetitions)) < expit(logit + effects)
            arms.append(checked(truth, judge(truth, rate, excess, scene, random), scene, random))
            lone.append(alone(truth, arms[-1], random))
        a, b = arms
        rates.append(outcome(true_rates[0], a.judged.mean(), stats.corrected_rate(a), stats.rate(lone[0])))
        gap, judged_gap = true_rates[0] - true_rates[1], a.judged.mean() - b.judged.mean()
        differences.append(outcome(gap, judged_gap, stats.corrected_difference(a, b), stats.difference(*lone)))
    return Figures(*np.mean(rates, axis=0)), Figures(*np.mean(differences, axis=0))


def outcome(truth, judged, found, lone):
    return judged - truth, found.value - truth, found.low <= truth <= found.high, width(found), width(lone)


def width(estimate):
    return estimate.high - estimate.low


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, each in SCENES.items():
        rate, effect = simulate(each, count)
        cells = [
            f"{one.bias:+.3f} | {one.coverage:.3f} | {one.width:.3f} ({one.width_alone:.3f})" for one in (rate, effect)
        ]
        print(f"| {name} | {effect.judge_bias:+.3f} |", " | ".join(cells).replace("0.", "."), "|", flush=True)
