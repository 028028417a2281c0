"""How often each experiment reports something in simulated studies where there is nothing to find.

Prompts and response lengths move both the labels and the activations, but no voice is in the activations, and neither
the format nor steering does anything. Run from a checkout: the simulated models are the tests'.
"""

import argparse
import runpy
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from voiceswitch.stats import angles, roc

simulation = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "tests" / "experiments" / "world.py")))

# It reads the verdicts in a pair's `Finding.data`. A key that is not there raises, so no alarm can go deaf unnoticed.
Alarm = Callable[[dict[str, Any]], bool]


def verdict(key: str) -> Alarm:
    """The alarm that goes off where the key holds true, a number, or a list of what was found."""
    return lambda data: bool(data[key])


def rate_falls(data: dict[str, Any]) -> bool:
    return data["-2"]["change"].shows(-1)


def any_contrast(data: dict[str, Any]) -> bool:
    return any(label["survival"] != "no contrast" for label in data.values())


ALARMS: dict[str, dict[str, Alarm]] = {
    "anatomy": {"some part moves the rate": verdict("moving_parts")},
    "estimators": {
        "some estimator's direction steers": verdict("raising_estimators"),
        "a direction beyond prompt and length": verdict("beyond_prompt_and_length"),
    },
    "cost": {"strength -2 lowers the rate": rate_falls},
    "layers": {"some layer can be read": verdict("readable_layers"), "some layer steers": verdict("steerable_layers")},
    "mechanism": {"the shift steers at some strength": verdict("raising_strengths")},
    "monitor": {"some opening foretells": verdict("foretells_from")},
    "compare": {"some label has a contrast": any_contrast},
}


# For speed: fewer resamples of an AUC, and next to none of the cosines, which raise no alarm here.
@patch.object(roc, "RESAMPLES", 200)
@patch.object(angles, "RESAMPLES", 2)
def alarms(
    seeds: Iterable[int], experiments: Iterable[str], prompts: int = 20, reps: int = 5, truth: Any = simulation.NOTHING
) -> Counter[str]:
    """For each alarm, the number of simulated studies in which it goes off."""
    asked = simulation.prompts_of(prompts) + simulation.prompts_of(prompts, "other")
    counts: Counter[str] = Counter()
    for seed in seeds:
        world = simulation.World(truth, asked, seed=seed, reps=reps, alphas=[2], compare=["self_reference", "other"])
        for name in experiments:
            data = world.run(name).data[world.name]
            for what, goes_off in ALARMS[name].items():
                counts[f"`{name}`: {what}"] += int(goes_off(data))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--prompts", type=int, default=20)
    parser.add_argument("--reps", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=ALARMS, default=list(ALARMS))
    arguments = parser.parse_args()
    for what, count in alarms(range(arguments.studies), arguments.only, arguments.prompts, arguments.reps).items():
        print(f"| {what} | {count / arguments.studies:.3f} |")


if __name__ == "__main__":
    main()
