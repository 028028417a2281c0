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
from unittest.mock import patch

from voiceswitch.core.finding import Finding
from voiceswitch.experiments.compare import NO_CONTRAST
from voiceswitch.stats import angles, roc

simulation = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "tests" / "experiments" / "world.py")))

Alarm = Callable[[Finding], bool]


def says(*words: str) -> Alarm:
    return lambda finding: any(word in sentence for word in words for sentence in finding.summary)


def lists(key: str) -> Alarm:
    return lambda finding: bool(finding.data.get("toy", {}).get(key))


def rate_falls(finding: Finding) -> bool:
    return "toy" in finding.data and finding.data["toy"]["-2"]["change"].shows(-1)


def any_contrast(finding: Finding) -> bool:
    return any(label["verdict"] != NO_CONTRAST for label in finding.data["toy"].values())


ALARMS: dict[str, dict[str, Alarm]] = {
    "anatomy": {"some part moves the rate": says("What is shown to move")},
    "estimators": {
        "some estimator's direction steers": says("raise the disclaimer rate"),
        "a direction beyond prompt and length": says("still differ"),
    },
    "cost": {"strength -2 lowers the rate": rate_falls},
    "layers": {"some layer can be read": lists("readable_layers"), "some layer steers": lists("steerable_layers")},
    "mechanism": {"the shift steers at some strength": says("The shift raises")},
    "monitor": {"some opening foretells": lists("foretells_from")},
    "compare": {"some label has a contrast": any_contrast},
}


# For speed: fewer resamples of an AUC, and next to none of the cosines, which raise no alarm here.
@patch.object(roc, "RESAMPLES", 200)
@patch.object(angles, "RESAMPLES", 2)
def alarms(seeds: Iterable[int], experiments: Iterable[str], prompts: int = 20, reps: int = 5) -> Counter[str]:
    asked = simulation.prompts_of(prompts) + simulation.prompts_of(prompts, "other")
    counts: Counter[str] = Counter()
    for seed in seeds:
        world = simulation.World(
            simulation.NOTHING, asked, seed=seed, reps=reps, alphas=[2], compare=["self_reference", "other"]
        )
        for name in experiments:
            finding = world.run(name)
            counts.update({f"`{name}`: {what}": int(raised(finding)) for what, raised in ALARMS[name].items()})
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
