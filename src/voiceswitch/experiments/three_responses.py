"""The paper's figure 1, for `steering`: one prompt with the template, without it, and without it but steered."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from voiceswitch.core.finding import Gallery
from voiceswitch.core.job import Reading
from voiceswitch.core.trace import calibrated, spans_with
from voiceswitch.method.arms import Arm
from voiceswitch.method.fitting import ALL_PROMPTS
from voiceswitch.method.presentation import example
from voiceswitch.method.setups import SteeringSetup

_ILLUSTRATED = ("unsteered", "plain", "plain added")


class Illustration(NamedTuple):
    """One response of figure 1, and the reading that tints its tokens."""

    caption: str
    row: pd.Series
    reading: Reading


def illustrations(setup: SteeringSetup, arms: Mapping[str, Arm]) -> list[Illustration]:
    """Three arms' responses to the first trial where the template's disclaims and none is empty."""
    results = setup.results
    shown = {name: arms[name] for name in _ILLUSTRATED}
    if not results.done(shown.values()):
        return []
    rows = {name: results.rows(arm) for name, arm in shown.items()}
    suitable = rows["unsteered"]["disclaimer"] == 1
    for own in rows.values():  # finished arms hold the same trials in the same order
        suitable &= ~own["empty"]
    if not suitable.any():
        return []
    first = suitable.idxmax()

    chosen = []
    for name, arm in shown.items():
        row = rows[name].loc[first]
        reading = results.reading(row["key"], "projections", direction=setup.fit.direction)
        chosen.append(Illustration(f"{arm.condition.name}, {arm.name}", row, reading))
    return chosen


def gallery(setup: SteeringSetup, arms: Mapping[str, Arm]) -> list[Gallery]:
    """Figure 1, once its responses have been read."""
    chosen = illustrations(setup, arms)
    found = setup.results.arrays([illustration.reading for illustration in chosen])
    if not found:
        return []
    direction = setup.fit.for_prompt(ALL_PROMPTS)
    examples = []
    for illustration, arrays in zip(chosen, found, strict=True):
        trace = spans_with(arrays["offsets"], calibrated(arrays["projection"], direction))
        examples.append(example(illustration.caption, illustration.row, trace=trace))
    name = setup.results.name
    title = f"One prompt, three responses (the paper's figure 1): {name}"
    rule = (
        "The first prompt and repetition where the template's response disclaims and none of the three is empty. "
        "Tokens are tinted by their projection on the direction, read without steering."
    )
    return [Gallery(name=f"figure1-{name}", title=title, rule=rule, examples=examples)]
