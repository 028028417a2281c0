"""Directions that should do nothing, and the real one's rank among them."""

from dataclasses import dataclass
from typing import NamedTuple

from voiceswitch import stats
from voiceswitch.method.arms import Arm
from voiceswitch.method.effects import Effect
from voiceswitch.method.fitting import Fit, at_norm_of, fit, random_like
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

LEVEL = 0.05
FEWEST_NULLS = 19  # for a rank to reach that level


@dataclass(frozen=True)
class Rank:
    """Where the real direction's effects stand among those of the nulls."""

    effects: list[float]  # of the nulls, among answers
    p_added: float
    p_subtracted: float
    left_out: int  # nulls with broken text or no answers


class _Change(NamedTuple):
    among_answers: float
    per_trial: float


@remembered
def nulls(results: Results) -> dict[str, list[Arm]]:
    """By kind: arms that add directions of the real one's norm, on its prompts and random streams."""
    setup = disclaimer_setup(results)
    shuffled = _shuffled_fits(setup)
    random = _random_fits(setup)
    arms = {}
    for kind, fits in (("random", random), ("shuffled", shuffled)):
        if fits:
            arms[kind] = [setup.using(each).arm(setup.alpha) for each in fits]
    return arms


def _random_fits(setup: SteeringSetup) -> list[Fit]:
    settings = setup.results.settings
    return [random_like(setup.fit, number, settings.seed) for number in range(1, settings.random_directions + 1)]


def _shuffled_fits(setup: SteeringSetup) -> list[Fit]:
    """Directions from labels that were shuffled within prompts."""
    results = setup.results
    if results.given_direction is not None:  # it came with no labels to shuffle
        return []
    fits = []
    for number in range(1, results.settings.shuffled_directions + 1):
        name = f"shuffled{number}"
        shuffled = fit(results, "disclaimer", setup.layer, name)
        if shuffled.direction:
            fits.append(at_norm_of(setup.fit, shuffled, name))
    return fits


def rank(added: Effect, subtracted: Effect, controls: list[Effect]) -> Rank | None:
    """Test the real effects against the controls'. One set serves both signs: a null is as likely as its negative."""
    changes = [_change_of(control) for control in controls]
    usable = [change for change in changes if change]
    up, down = _change_of(added), _change_of(subtracted)
    if not (usable and up and down):
        return None
    return Rank(
        effects=[change.among_answers for change in usable],
        p_added=_weaker_p(up, usable, sign=1),
        p_subtracted=_weaker_p(down, usable, sign=-1),
        left_out=len(controls) - len(usable),
    )


def _weaker_p(real: _Change, controls: list[_Change], sign: int) -> float:
    """The larger p of the two rates, or silencing the model would pass for steering it."""
    among_answers = stats.rank_test(real.among_answers, [each.among_answers for each in controls], sign)
    per_trial = stats.rank_test(real.per_trial, [each.per_trial for each in controls], sign)
    return max(among_answers, per_trial)


def _change_of(effect: Effect) -> _Change | None:
    """An effect's two values, unless one is missing or its text is broken."""
    if effect.broken or effect.among_answers is None or effect.per_trial is None:
        return None
    return _Change(effect.among_answers.value, effect.per_trial.value)
