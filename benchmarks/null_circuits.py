"""How often `circuit` names one in simulated studies that have none. Run from a checkout: the models are the tests'.

In both, the template raises the rate from about .01 to .55, so that a circuit is looked for in earnest.
"""

import argparse
import runpy
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from voiceswitch.experiments.circuit.confirmation import confirmation

simulation = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "tests" / "experiments" / "world.py")))

_ROUNDS = 4  # of sampling and reading, until the verdict. Later arms have no say in it
_RATES = {"plain_newline": -5, "template": 0.3}
_EVERY_HEAD = product(range(simulation.LAYERS), range(simulation.HEADS))
NULLS = {
    "No head matters": simulation.Truth(disclaimer=_RATES),
    "Every head matters alike": simulation.Truth(disclaimer=_RATES, carriers=dict.fromkeys(_EVERY_HEAD, 0.08)),
}


def verdicts(truth: Any, seeds: Iterable[int]) -> Counter[str]:
    """Of studies with the default prompts and repetitions."""
    counts: Counter[str] = Counter()
    for seed in seeds:
        world = simulation.World(truth, simulation.prompts_of(40), seed=seed, reps=3)
        world.carry_out("circuit", rounds=_ROUNDS)
        confirming = confirmation(world)
        assert confirming and confirming.choices
        counts[confirming.conclusion.verdict] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    seeds = range(parser.parse_args().studies)
    for name, truth in NULLS.items():
        print(f"{name}: {dict(verdicts(truth, seeds))}", flush=True)


if __name__ == "__main__":
    main()
