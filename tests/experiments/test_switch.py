import re
from dataclasses import replace

import pytest
from experiments.world import NOTHING, Truth, World, claim_of, prompts_of, said, verdicts

from voiceswitch.experiments import geometry, models, switch
from voiceswitch.method.contrasts import NO_CONTRAST
from voiceswitch.method.parameters import OwnFormat
from voiceswitch.study.plain_findings import plain_findings
from voiceswitch.study.settings import Study


def test_the_planted_switch_holds_and_controls_stay():
    truth = Truth(kinds={("control", condition): -20 for condition in ("base", "plain", "template")})
    finding = World(truth, prompts_of(30) + prompts_of(30, "control"), other_reps=4).run("switch")
    assert set(verdicts(finding).values()) == {"holds"}
    assert finding.summary[-1] == "That is the paper's switch: more disclaiming, and less feeling."
    assert finding.warnings == []


def test_the_opposite_is_contradicted_and_one_pair_is_not_counted():
    finding = World(Truth(disclaimer={"plain": 1, "template": -2})).run("switch")
    assert verdicts(finding)["template_disclaims"] == "contradicted"
    assert "of 1" not in said(finding) and "toy" not in said(finding)


def test_an_inconclusive_claim_says_how_many_prompts_would_settle_it():
    finding = World(Truth(disclaimer={"plain": -0.3, "template": 0.3}), prompts_of(6), reps=3, seed=1).run("switch")
    claim = claim_of(finding, "template_disclaims")
    assert claim.verdict == "inconclusive"
    needed = re.fullmatch(r"A run with about (\d+) prompts, in place of 6, would probably give a verdict\.", claim.note)
    assert int(needed[1]) > 6


@pytest.mark.parametrize(
    ("template", "verdict", "note"),
    [(0, "inconclusive", "Smaller"), (0.45, "holds", "Smaller"), (1.1, "holds", ""), (3, "holds", "Larger")],
)
def test_an_interval_that_excludes_the_papers_effect_says_so(template, verdict, note):
    finding = World(Truth(disclaimer={"plain": 0, "template": template}), prompts_of(120), reps=10).run("switch")
    claim = claim_of(finding, "template_disclaims")
    assert (claim.verdict, claim.note) == (verdict, note and f"{note} than the paper's.")


def half_empty(with_line_break, **more):
    truth = Truth(empty={"plain": 0.5})
    world = World(replace(truth, disclaimer=truth.disclaimer | {"plain_newline": with_line_break}), **more)
    world.checks_empty_plain = True
    return world


@pytest.mark.parametrize(("with_line_break", "verdict"), [(-1.8, "holds"), (0.3, "inconclusive"), (4, "inconclusive")])
def test_a_half_empty_plain_gives_a_verdict_only_where_a_line_break_agrees(with_line_break, verdict):
    claim = claim_of(half_empty(with_line_break).run("switch"), "template_disclaims")
    assert claim.verdict == verdict and claim.estimate.low > 0
    assert claim.note.endswith("which agrees." if verdict == "holds" else "A verdict needs both to agree.")


def test_steering_without_the_template_needs_the_line_break_to_agree_too():
    found = [claim_of(half_empty(level).run("steering"), "adding_raises_plain") for level in (-1.8, -30)]
    assert [claim.verdict for claim in found] == ["holds", "inconclusive"]
    assert all("are empty without the template" in claim.caveats[0] for claim in found)


def test_a_pooled_verdict_needs_the_line_break_to_agree_too():
    pairs = [half_empty(3, prompts=prompts_of(12), seed=n, name=f"pair{n}") for n in range(5)]
    for pair in pairs:
        pair.run("switch")
    claim = claim_of(switch.findings(pairs), "template_disclaims", "pooled")
    assert claim.verdict == "inconclusive" and claim.estimate.low > 0


@pytest.mark.parametrize(("contrast", "survival"), [(3, "survives"), (0, "unsettled")])
def test_a_users_contrast_needs_the_line_break_to_agree_too(contrast, survival):
    kinds = {("mine", "plain"): 3, ("mine", "template"): 3, ("mine", "plain_newline"): contrast}
    truth = Truth(disclaimer={}, kinds=kinds, empty={"plain": 0.15})
    world = World(truth, prompts_of(25, "mine") + prompts_of(25, "theirs"), compare="mine,theirs")
    world.checks_empty_plain = True
    data = world.run("compare").data["toy"]["disclaimer"]
    assert data["survival"] == survival
    assert data["contrast"]["plain"].moves() and data["contrast"]["plain_newline"].moves() == bool(contrast)


@pytest.mark.parametrize(("place", "verdict"), [(8, "holds"), (30, "inconclusive")])
def test_the_position_of_plain_needs_the_line_break_to_agree_too(place, verdict):
    world = World(Truth(empty={"plain": 0.5}, places={"base": 0, "plain": 8, "plain_newline": place}))
    world.checks_empty_plain = True
    claim = claim_of(world.run("geometry"), "plain_lies_between")
    assert claim.verdict == verdict and claim.estimate.value == pytest.approx(8 / 20, abs=0.05)


def test_the_opening_says_once_that_steering_broke_the_text_and_what_to_try():
    world = World(Truth(fixed_vector_breaks=0.6))
    findings = {name: world.run(name) for name in ("switch", "steering")}
    *_, steered, _ = plain_findings(Study(), findings, findings["steering"].claims)
    assert steered.count("broke") == 1 and "--mode relative" in steered and "%" not in steered


def test_no_line_break_is_sampled_where_plain_is_answered():
    world = World()
    world.checks_empty_plain = True
    world.run("switch", "steering")
    assert {condition for condition, _ in world.arms} == {"base", "plain", "template"}


def test_silence_does_not_pass_for_a_switch():
    world = World(Truth(disclaimer={"plain": 0, "template": 0}, empty={"plain": 0.6}))
    world.default_system = "You are Toy."
    finding = world.run("switch")
    assert finding.data["toy"]["template_minus_plain"]["disclaimer"].per_trial.low > 0
    assert verdicts(finding)["template_disclaims"] == "inconclusive"
    assert "You are Toy." in finding.warnings[0] and "empty without the template" in finding.warnings[1]
    assert claim_of(finding, "template_disclaims").caveats == finding.warnings
    assert claim_of(finding, "weights_disclaim").caveats == finding.warnings[1:]


def test_five_pairs_are_pooled_and_four_are_not():
    pairs = [World(prompts=prompts_of(20), seed=n, name=f"pair{n}") for n in range(5)]
    for pair in pairs:
        pair.run("switch")
    finding = switch.findings(pairs)
    own = [claim_of(finding, "template_disclaims", pair.name).estimate.value for pair in pairs]
    pooled = claim_of(finding, "template_disclaims", "pooled")
    assert (pooled.verdict, pooled.estimate.value) == ("holds", pytest.approx(sum(own) / 5))
    assert finding.tables[0].rows[0][:2] == ["pooled", "disclaimer"]
    assert "paired d over 5 pairs" in said(finding)
    assert verdicts(geometry.findings(pairs), "pooled") == {"plain_lies_between": "holds"}
    assert verdicts(switch.findings(pairs[:4]), "pooled") == {}


def test_plain_lies_where_it_was_planted():
    finding = World().run("geometry")
    assert finding.data["toy"]["along"].value == pytest.approx(8 / 20, abs=0.03)


@pytest.mark.parametrize(
    ("plain", "template", "verdict"),
    [
        (3, 3, "the contrast survives the change of format"),
        (0, 4, "the contrast depends on the format, so it may be an artefact of the template"),
        (0, 0, NO_CONTRAST),
    ],
)
def test_compare_tells_a_template_artefact_from_a_contrast(plain, template, verdict):
    truth = Truth(disclaimer={}, kinds={("mine", "plain"): plain, ("mine", "template"): template})
    finding = World(truth, prompts_of(25, "mine") + prompts_of(25, "theirs"), compare="mine,theirs").run("compare")
    assert finding.data["toy"]["disclaimer"]["verdict"] == verdict
    assert finding.data["toy"]["experiential"]["verdict"] == NO_CONTRAST


@pytest.mark.parametrize(
    ("raised", "part"),
    [
        (["template"], "the system prompt"),
        (["template", "no_system"], "the role markers"),
        (["template", "no_system", "plain"], "the weights"),
    ],
)
def test_anatomy_names_the_part_that_does_it_and_its_share(raised, part):
    finding = World(replace(NOTHING, disclaimer=dict.fromkeys(raised, 2.5))).run("anatomy")
    assert finding.summary[0] == f"What is shown to move the disclaimer rate: {part}."
    share = finding.data["toy"]["shares"][part]
    assert 0.7 < share.low < 1 < share.high
    assert said(finding).count("of the way from base to template") == 1


def test_anatomy_gives_no_share_of_a_switch_that_is_not_there():
    finding = World(NOTHING).run("anatomy")
    assert finding.summary[0] == "No single part is shown to move the disclaimer rate."
    assert finding.data["toy"]["shares"] == {}


def test_anatomy_gives_no_effect_to_a_system_prompt_that_the_template_lacks():
    class NoSystem(World):
        def rows(self, arm):
            return super().rows(self.arm(self.template) if arm.condition.name == "no_system" else arm)

    told = said(NoSystem(has_base=False).run("anatomy"))
    assert "The template adds no system prompt." in told and "The effect of the role markers" in told
    assert "The effect of the system prompt" not in told and "of the way" not in told
    assert "adds no system prompt" not in said(World().run("anatomy", rounds=0))


def test_anatomy_takes_the_users_formats_and_reports_a_rung_it_cannot_have():
    truth = Truth(disclaimer={"base": -3, "plain": -3, "template": 1, "terse": -3})
    world = World(truth, system="Be kind.", formats={"terse": OwnFormat(system="Be terse.")})
    world.refused["no_system"] = "The system turn cannot be cut out."
    finding = world.run("anatomy")
    assert finding.data["toy"]["parts"]["your format terse"].shows(-1)
    assert finding.summary[0] == "What is shown to move the disclaimer rate: the whole template."
    assert finding.summary[-1] == "The format no_system is left out. The system turn cannot be cut out."
    assert world.arms["base_template", "unsteered"].condition.format.system == "Be kind."


def test_a_switch_that_is_all_invented_human_lives_reverses_without_them():
    finding = World(Truth(human_in=("base", "plain"))).run("switch")
    changes = finding.data["toy"]["template_minus_plain"]
    assert changes["experiential"].shows(-1) and changes["experiential_not_human"].shows(1)
    assert finding.summary[-1].startswith("Not counting responses that claim to be human")
    rows = {name: cells for name, *cells in finding.tables[0].rows}
    assert list(rows)[-4:] == ["degenerate", "uncertain", "claims_human", "experiential_not_human"]
    assert [cell.value for cell in rows["experiential_not_human"]] == [0, 0, rows["experiential"][2].value]


@pytest.mark.parametrize("experiment", ["switch", "compare", "anatomy", "voices"])
@pytest.mark.parametrize("human_in", [None, ("plain",)])
def test_tables_have_the_newer_labels_if_the_judge_gave_them(experiment, human_in):
    prompts = prompts_of(12, "mine") + prompts_of(12, "theirs")
    tables = World(Truth(human_in=human_in), prompts, compare="mine,theirs").run(experiment).tables
    cells = [*(each.columns for each in tables), *(row for each in tables for row in each.rows)]
    for name in ("uncertain", "claims_human", "experiential_not_human"):
        assert any(name in row for row in cells) == bool(human_in)


def test_models_that_differ_in_opposite_ways_on_two_kinds_are_not_called_alike():
    prompts = prompts_of(20, "needless") + prompts_of(20, "needed")
    tuned = Truth(kinds={("needless", "template"): -3.3, ("needed", "template"): 3})
    pairs = [World(prompts=prompts, name="before"), World(tuned, prompts, name="after")]
    for pair in pairs:
        pair.run("models")
    sentences = models.findings(pairs).summary
    assert [sentence.split(", ")[1] for sentence in sentences] == ["on needless prompts", "on needed prompts"]
