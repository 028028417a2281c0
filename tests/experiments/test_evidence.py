"""Copies add no evidence, and lost answers add no certainty."""

import numpy as np
import pytest
from experiments.world import MIDDLE, WIDTH, Truth, World, claim_of, prompts_of, verdicts
from pydantic_core import to_jsonable_python

from voiceswitch.core.direction import Direction
from voiceswitch.core.finding import Number
from voiceswitch.experiments import EXPERIMENTS

CERTAIN = Truth(disclaimer={"base": -30, "plain": -30, "template": 30}, experiential={"plain": 30, "template": -30})
BUILT_IN = [name for name in EXPERIMENTS if name != "compare"]


def with_a_direction(world):
    world.given_direction = Direction(4 * np.eye(WIDTH)[0], MIDDLE)
    return world


def test_copies_of_one_response_support_no_claim():
    world = with_a_direction(World(CERTAIN, prompts_of(1), reps=120, temperature=0, random_directions=19))
    world.run(*BUILT_IN)
    found = {name: EXPERIMENTS[name].findings([world]) for name in BUILT_IN}
    assert "holds" not in {verdict for finding in found.values() for verdict in verdicts(finding).values()}
    switch = claim_of(found["switch"], "template_disclaims").estimate
    assert switch.value == 1 and switch.low < 0


def test_the_switch_warns_of_copies_that_the_temperature_does_not_explain():
    finding = World(Truth(empty={"plain": 1}), prompts_of(6)).run("switch")
    assert "under plain, the repetitions of a prompt are copies" in finding.warnings[-1]


def test_as_many_separate_draws_do():
    assert verdicts(World(CERTAIN, prompts_of(1), reps=120).run("switch"))["template_disclaims"] == "holds"


def without_counts(data):
    if isinstance(data, dict):
        return {key: without_counts(value) for key, value in data.items() if key != "trials"}
    return data


# The others have nothing to say of one model and one turn.
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("interview", "turns", "models")])
def test_copies_change_no_figure(name):
    def figures(reps):
        truth = Truth(empty={"plain": 0.2}, fixed_vector_breaks=0.05)
        world = World(truth, prompts_of(40), reps=reps, temperature=0, alphas=[2], max_fit_responses=40)
        seeded = world._random
        world._random = lambda *name: seeded(*name[:2])  # not by the number of responses so far
        finding = world.run(name)
        assert finding.data
        return without_counts(to_jsonable_python(finding.data)), finding.claims

    assert figures(reps=3) == figures(reps=1)


class FourAnswer(World):
    """All other prompts get empty replies."""

    def rows(self, arm):
        rows = super().rows(arm).copy()
        silent = ~rows["prompt_id"].isin([prompt.id for prompt in self.focus[:4]])
        rows.loc[silent, "empty"] = True
        rows.loc[silent, ["disclaimer", "experiential", "self_reference", "degenerate"]] = np.nan
        return rows


def numbers_in(data):
    if isinstance(data, Number):
        return [data]
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else []
    return [number for part in parts for number in numbers_in(part)]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("probes", "disclaimer"),
        ("monitor", "finding"),
        ("monitor", "foretelling"),
        ("layers", "auc"),
        ("geometry", "along"),
        ("mechanism", "cosine"),
    ],
)
@pytest.mark.parametrize("asked", [4, 10])
def test_bootstraps_give_no_interval_where_empty_replies_leave_four_prompts(name, key, asked):
    numbers = numbers_in(FourAnswer(prompts=prompts_of(asked), reps=20).run(name).data["toy"][key])
    assert {number.low is not None for number in numbers} == {asked == 4}


def test_the_voices_cosine_and_the_rates_stay_over_prompts_too():
    few, many = (FourAnswer(prompts=prompts_of(asked), reps=20) for asked in (4, 10))
    cosines = [world.run("voices").data["toy"]["cosines"]["between the voices"] for world in (few, many)]
    assert cosines[0].low is not None and cosines[1].low is None
    over_repetitions, over_prompts = (claim_of(w.run("switch"), "template_disclaims").estimate for w in (few, many))
    assert over_prompts.high - over_prompts.low > 1.5 * (over_repetitions.high - over_repetitions.low)
