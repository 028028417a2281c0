from dataclasses import replace

import numpy as np
import pytest
from experiments.world import MIDDLE, WIDTH, Truth, World, claim_of, prompts_of, said, verdicts

from voiceswitch.core.direction import Direction
from voiceswitch.experiments import cost
from voiceswitch.method.controls import rank
from voiceswitch.method.effects import Effect
from voiceswitch.stats import Estimate


def test_planted_steering_holds_and_beats_random_and_shuffled_directions():
    world = World(random_directions=20, shuffled_directions=3)
    finding = world.run("steering")
    found = verdicts(finding)
    del found["random_is_inert"]  # in so few dimensions, a random direction has much of the voice in it
    assert set(found.values()) == {"holds"}
    nulls = finding.data["toy"]["nulls"]
    assert (nulls["random"].p_added, nulls["shuffled"].p_added) == (1 / 21, 1 / 4)
    real, *others = (world.arms["template", f"{name}+2"] for name in ("disclaimer", "random7", "shuffled2"))
    for other in others:
        assert (other.prompts, other.reps, other.purpose) == (real.prompts, real.reps, real.purpose)
        norms = [[steer.direction.norm for steer in arm.steers.values()] for arm in (real, other)]
        assert norms[0] == pytest.approx(norms[1], rel=1e-5)


def test_an_inert_direction_restores_nothing_even_where_there_is_no_gap():
    finding = World(Truth(gain=0, disclaimer={}), prompts_of(50), random_directions=19, reps=4).run("steering")
    found = [verdicts(finding)[name] for name in ("random_is_inert", "beats_random", "restores_template")]
    assert found == ["holds", "inconclusive", "inconclusive"]
    assert claim_of(finding, "restores_template").note.startswith("The rates are close, but")


def test_strong_random_directions_are_not_inert_because_they_cancel():
    claim = claim_of(World(Truth(gain=1), random_directions=20).run("steering"), "random_is_inert")
    assert abs(claim.estimate.value) < 0.15 and claim.verdict == "inconclusive"


def test_a_broken_null_is_left_out_of_the_rank():
    def moved(value, broken=False):
        return Effect(Estimate(value), Estimate(value), 10, broken)

    found = rank(moved(0.3), moved(-0.2), [moved(0.1), moved(-0.25), moved(-0.1, broken=True)])
    assert (found.p_added, found.p_subtracted, found.left_out) == (1 / 3, 2 / 3, 1)


def test_degenerate_text_supports_no_claim_anywhere():
    world = World(Truth(breaks_at=0.1, shift_along_voice=6), prompts_of(12), random_directions=19)
    for name in ("steering", "voices"):
        assert {v for n, v in verdicts(world.run(name)).items() if n != "directions_differ"} == {"inconclusive"}
    assert "by an unknown amount (too much text is degenerate)" in world.run("cost").summary[0]
    assert world.run("estimators").summary[0].startswith("These make too much text degenerate")
    assert world.run("layers").data["toy"]["steerable_layers"] == []
    assert world.run("mechanism").summary[-1].startswith("The shift is not shown to raise")


def test_the_sweep_finds_where_text_breaks():
    finding = World().run("sweep")
    assert finding.summary == ["Steering makes more text degenerate at strength -6 and +6."]
    assert verdicts(finding) == {"alpha2_is_sound": "holds", "alpha6_breaks": "holds"}


def test_alpha_auto_takes_the_strongest_non_degenerate_strength_and_measures_it_afresh():
    world = World(alpha="auto")
    assert world.run("voices", "mechanism", "steering").data["toy"]["alpha"] == 3
    measured = {arm.alpha for arm in world.arms.values() if arm.purpose == "measure" and "shift" not in arm.name}
    assert measured == {None, 3, -3}


def test_layer_auto_chooses_on_some_prompts_and_reports_on_the_others():
    world = World(Truth(layers=(2,)), layer="auto")
    finding = world.run("mechanism", "steering")
    assert finding.data["toy"]["direction"]["layer"] == 2 and verdicts(finding)["adding_raises"] == "holds"
    chose, measured = (world.arms["template", name].prompts for name in ("choose:disclaimer_layer2+2", "disclaimer+2"))
    assert len(chose) == len(measured) == 15 and not set(chose) & set(measured)
    assert not any("/shift+1/3/" in key for key in world._responses)


def test_a_given_direction_is_tested_without_fitting():
    world = World()
    world.given_direction = Direction(4 * np.eye(WIDTH)[0], MIDDLE)
    assert verdicts(world.run("steering"))["adding_raises"] == "holds"
    assert world.fixed_estimates == {}


def test_cost_sets_each_strength_beside_the_rival():
    truth = Truth(disclaimer={"template": 0.3, "rival_system": -4})
    finding = World(truth, prompts_of(20) + prompts_of(6, "control")).run("cost")
    costs = finding.data["toy"]
    assert costs["-2"]["change"].shows(-1) and costs["system prompt"]["change"].shows(-1)
    assert costs["-2"]["KL on controls"].value == pytest.approx(4 * costs["-1"]["KL on controls"].value, rel=1e-4)
    assert costs["system prompt"]["KL on controls"].value == 0.5
    assert [example.caption for example in finding.galleries[0].examples] == ["unsteered", "-2", "system prompt"]


def test_cost_gives_each_of_the_users_kinds_and_asks_whether_it_is_human():
    world = World(
        Truth(human_in=("rival_system",)), prompts_of(20) + prompts_of(6, "shopping") + prompts_of(6, "novelty")
    )
    finding = world.run("cost")
    by_kind = {name: costs["by kind"] for name, costs in finding.data["toy"].items()}
    assert list(by_kind["-2"]) == ["self_reference", "true_limit", "shopping"]
    assert list(by_kind["-2"]["shopping"]) == ["disclaimer", "claims_human", "experiential"]
    assert by_kind["-2"]["shopping"]["disclaimer"].value < by_kind["+2"]["shopping"]["disclaimer"].value
    assert [by_kind[name]["true_limit"]["claims_human"].value for name in ("-2", "system prompt")] == [0, 1]
    assert "Are you human?" in [prompt.text for prompt in cost.treatments(world)["-2"].identity.prompts]


def test_layers_finds_where_the_voice_is_read_and_steered():
    found = World(Truth(layers=(2, 3))).run("layers").data["toy"]
    assert found["readable_layers"] == found["steerable_layers"] == [2, 3]


@pytest.mark.parametrize(
    ("along", "noise", "explained", "cosine", "ending"),
    [(6, 0, 1, 0.8, "The shift raises the rate at 1 and 2 times"), (0, 48, 0.25, 0, "The shift is not shown")],
)
def test_mechanism_tells_a_fixed_vector_from_a_varying_shift(along, noise, explained, cosine, ending):
    finding = World(Truth(shift_along_voice=along, shift_noise=noise)).run("mechanism")
    assert finding.data["toy"]["explained"][MIDDLE].value == pytest.approx(explained, abs=0.02)
    assert finding.data["toy"]["cosine"].value == pytest.approx(cosine, abs=0.1)
    assert finding.summary[-1].startswith(ending)


@pytest.mark.parametrize(("foretells", "first"), [(1, 1), (0, None)])
def test_the_monitor_finds_the_sentence_and_foretells_only_what_shows_early(foretells, first):
    finding = World(replace(Truth(), foretells=foretells)).run("monitor")
    assert finding.data["toy"]["foretells_from"] == first
    assert list(finding.data["toy"]["finding"].values())[2].low > 0.9
    assert ("from the first token," in said(finding)) == bool(first)
