from dataclasses import replace

import numpy as np
import pytest
from experiments.world import CONDITION_AXIS, LENGTH_AXIS, MIDDLE, WIDTH, Truth, World, prompts_of, said, verdicts

from voiceswitch.method.fitting import fit
from voiceswitch.method.samples import examples
from voiceswitch.stats import cosine

AXIS = np.eye(WIDTH)


def test_the_planted_direction_is_recovered_from_samples_of_its_own():
    world = World()
    world.run("steering")
    vector = fit(world, "disclaimer", MIDDLE).direction.vector
    assert vector[0] == pytest.approx(4, abs=0.5) and cosine(vector, AXIS[0]) > 0.85
    assert all("/fit:" in key for key in examples(world, "disclaimer").rows["key"])


@pytest.mark.parametrize("setting", ["held_out", "all"])
def test_a_prompt_is_steered_with_the_direction_of_the_others(setting):
    world = World(fit=setting)
    world.run("steering")
    rows = examples(world, "disclaimer").rows
    rows = rows if setting == "all" else rows[rows["prompt_id"] != "self_reference-3"]
    with_it, without = (world.activations(rows[rows["disclaimer"] == side]).mean(0) for side in (1, 0))
    steer = world.arms["template", "disclaimer+2"].steers["self_reference-3"]
    assert steer.direction.vector == pytest.approx(2 * (with_it - without), abs=1e-4)


def test_repetitions_double_until_a_rare_voice_has_enough_examples():
    world = World(Truth(disclaimer={"template": -4}), prompts_of(10), reps=3)
    world.run("steering")
    reps, rows = world.fixed_estimates["examples/disclaimer"].metadata["reps"], examples(world, "disclaimer").rows
    assert reps in (12, 24, 48) and rows["disclaimer"].sum() >= 10 > rows[rows["rep"] < reps // 2]["disclaimer"].sum()
    assert world.arms["template", "disclaimer+2"].reps == 3


def test_past_the_limit_there_is_no_direction_and_the_finding_says_why():
    world = World(Truth(disclaimer={"template": -30}), prompts_of(10), reps=3, max_fit_responses=200)
    finding = world.run("steering")
    assert said(finding).startswith(
        "There is no disclaimer direction: 0 of 120 non-degenerate responses had the disclaimer"
    )
    assert list(verdicts(finding).values()) == ["not tested"] * 6
    assert list(world.arms) == [("template", "fit:unsteered")]


def test_the_experiential_direction_is_free_of_the_shift_between_conditions():
    world = World()
    finding = world.run("voices")
    direction = fit(world, "experiential", MIDDLE).direction
    assert direction.origin["conditions"] == ["plain", "template"]
    assert direction.vector[1] == pytest.approx(4, abs=0.5) and abs(direction.vector[CONDITION_AXIS]) < 0.6
    assert set(verdicts(finding).values()) == {"holds"} and len(verdicts(finding)) == 3


def test_the_other_voice_is_not_called_unmoved_where_nothing_moves():
    finding = World(Truth(gain=0), prompts_of(60)).run("voices")
    assert verdicts(finding)["other_voice_unmoved"] == "inconclusive"


def test_a_label_of_the_users_gets_a_rate_a_direction_steering_and_a_probe():
    world = World(prompts=prompts_of(20), labels={"hedging": "It hedges."})
    assert world.run("switch").data["toy"]["template_minus_plain"]["hedging"].shows(1)
    assert world.run("voices").data["toy"]["template/hedging+2"]["hedging"].shows(1)
    assert world.run("probes").data["toy"]["hedging"]["Responses"].low > 0.8


def test_a_probe_finds_the_voice_and_is_not_fooled_by_condition_and_length():
    real, empty = (World(Truth(size=size), prompts_of(20)).run("probes") for size in (4, 0))
    assert set(verdicts(real).values()) == {"holds"}
    assert abs(real.data["toy"]["disclaimer"]["Shuffled labels"].value - 0.5) < 0.1
    assert empty.claims[0].estimate.low > 0.5 and empty.claims[0].verdict == "inconclusive"
    assert all(claim.note.startswith("Condition and length alone give 0.") for claim in [*real.claims, *empty.claims])


def test_estimators_find_the_voice_and_the_length_estimator_drops_length():
    world = World(prompts=prompts_of(60), reps=3)
    finding = world.run("estimators")
    means, length = (fit(world, "disclaimer", MIDDLE, method).direction.vector for method in ("means", "length"))
    assert means[LENGTH_AXIS] > 1 > 0.5 > abs(length[LENGTH_AXIS])
    assert finding.summary[0].endswith("raise the disclaimer rate: means, within, length and sentences.")
    assert finding.data["toy"]["permutation_p"] == 0.005
    assert finding.data["toy"]["effects"]["ablation"][0].shows(-1)
    steers = [world.arms["template", f"{n}+2"].steers["self_reference-0"] for n in ("disclaimer", "disclaimer_within")]
    assert steers[0].direction.norm == pytest.approx(steers[1].direction.norm)


def test_a_judge_that_marks_no_sentences_leaves_the_other_estimators_and_no_token_auc():
    world = World(replace(Truth(), has_spans=False), prompts_of(12), layer=2)
    assert "There is no sentences direction: the judge marked no deciding sentences." in world.run("estimators").summary
    assert list(world.run("monitor").data["toy"]["finding"].values())[1:] == [None, None]
