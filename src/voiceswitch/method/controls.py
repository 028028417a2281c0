"""Directions that should do nothing, and the real one's rank among them."""

from dataclasses import dataclass

from voiceswitch import stats
from voiceswitch.method.arms import Arm
from voiceswitch.method.effects import Effect
from voiceswitch.method.fitting import at_norm_of, fit, random_like
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import disclaimer_setup

LEVEL = 0.05
FEWEST_NULLS = 19  # for a rank to reach that level


@dataclass(frozen=True)
class Rank:
    effects: list[float]  # of the nulls, among answers
    p_added: float
    p_subtracted: float
    left_out: int  # nulls with broken text or no answers


@remembered
def nulls(results: Results) -> dict[str, list[Arm]]:
    """By kind: directions of the real one's norm, on its prompts and random streams."""
    setup, settings = disclaimer_setup(results), results.settings
    shuffles = range(1, 1 + settings.shuffled_directions * (results.given_direction is None))
    shuffled = {n: fit(results, "disclaimer", setup.layer, f"shuffled{n}") for n in shuffles}
    fits = {
        "random": [random_like(setup.fit, n + 1, settings.seed) for n in range(settings.random_directions)],
        "shuffled": [at_norm_of(setup.fit, each, f"shuffled{n}") for n, each in shuffled.items() if each.direction],
    }
    return {kind: [setup.using(each).arm(setup.alpha) for each in group] for kind, group in fits.items() if group}


def rank(added: Effect, subtracted: Effect, controls: list[Effect]) -> Rank | None:
    """One set serves both signs: a null direction is as likely as its negative. The weaker of the two rates counts."""
    known = [values for each in controls if (values := _values(each))]
    up, down = _values(added), _values(subtracted)
    if not (known and up and down):
        return None
    views = list(zip(*known, strict=True))
    p_added, p_subtracted = (
        max(stats.rank_test(value, view, sign) for value, view in zip(real, views, strict=True))
        for real, sign in ((up, 1), (down, -1))
    )
    return Rank(list(views[0]), p_added, p_subtracted, len(controls) - len(known))


def _values(effect: Effect) -> tuple[float, float] | None:
    among, each = effect.estimates
    return (among.value, each.value) if among and each and not effect.broken else None
