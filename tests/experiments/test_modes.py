import pytest
from experiments.world import Truth, World, prompts_of, said

from voiceswitch.experiments import EXPERIMENTS, estimators


def modes_of(arm):
    return {steer.mode for steer in arm.steers.values()}


@pytest.mark.parametrize(("own", "other"), [("add", "relative"), ("relative", "add")])
def test_estimators_sets_the_two_modes_side_by_side(own, other):
    world = World(Truth(fixed_vector_breaks=0.5), prompts_of(20), mode=own)
    finding = world.run("estimators")
    for strength, sign in (("+2", 1), ("-2", -1)):
        usual, added = (world.arms["template", name + strength] for name in ("disclaimer", f"disclaimer_{other}"))
        assert (modes_of(usual), modes_of(added)) == ({own}, {other})
        assert [steer.direction for steer in usual.steers.values()] == [s.direction for s in added.steers.values()]
        found = finding.data["toy"]["modes"][strength]
        assert found["degenerate"] == {"add": pytest.approx(0.5, abs=0.15), "relative": 0}
        assert found["degenerate_difference"].shows(-1)
        assert found["effects"]["relative"].shows(sign)
        assert found["effects"]["add"].broken and found["disclaimer_difference"].broken
    assert "At strength +2, mode relative in place of add changes" in said(finding)
    rows = finding.tables[-1].rows
    assert [row[:2] for row in rows[:4]] == [[2, "add"], [2, "relative"], [2, "relative - add"], [-2, "add"]]


def test_modes_that_do_the_same_are_not_shown_to_differ():
    for found in World(prompts=prompts_of(20)).run("estimators").data["toy"]["modes"].values():
        add, relative = (found["effects"][mode].among_answers.value for mode in ("add", "relative"))
        assert found["disclaimer_difference"].among_answers.value == pytest.approx(relative - add)
        assert not found["disclaimer_difference"].moves() and not found["degenerate_difference"].moves()


def test_a_run_without_the_other_modes_arms_says_nothing_of_it(monkeypatch):
    world = World(prompts=prompts_of(12))
    with monkeypatch.context() as patch:
        patch.setattr(estimators, "mode_arms", lambda setup: {})
        world.run("estimators")
    finding = estimators.findings([world])
    assert finding.data["toy"]["modes"] == {} and "relative" not in finding.model_dump_json()


def test_a_relative_study_steers_every_arm_in_that_mode():
    prompts = prompts_of(12) + prompts_of(2, "control")
    world = World(None, prompts, mode="relative", alpha="auto", layer="auto", alphas=[2], shuffled_directions=1)
    finding = world.run(*[name for name in EXPERIMENTS if name != "compare"], "steering")
    modes = {arm.full_name: modes_of(arm) for arm in world.arms.values() if arm.steers}
    assert {"random1+2", "shuffled1+2", "experiential+2", "shift+1", "layer2+0.2", "choose:disclaimer+2"} < set(modes)
    others = {name: own for name, own in modes.items() if own != {"relative"}}
    assert others == {"disclaimer_ablated": {"ablate"}, "disclaimer_add+2": {"add"}, "disclaimer_add-2": {"add"}}
    assert "strength 2, in mode relative." in said(finding)
