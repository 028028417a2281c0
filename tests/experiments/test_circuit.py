"""The circuit's rules, in simulated models whose carriers are known."""

import json
import re
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from experiments.world import HEADS, LAYERS, PARTS_OF_A_PROMPT, Truth, World, prompts_of, said
from pydantic_core import to_jsonable_python

from voiceswitch.core.prompt import Prompt
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.experiments.circuit.conclusion import Rung, conclude
from voiceswitch.experiments.circuit.head_search import division

pytestmark = pytest.mark.filterwarnings("error")
RATES = {"plain_newline": -5, "template": 0.3}
THREE = {(1, 4): 1.0, (2, 0): 1.0, (4, 9): 1.0}


def studied(carriers, prompts=40, rounds=20, blindness="", rates=RATES, **settings):
    truth = Truth(disclaimer=rates, carriers=carriers, blindness=blindness)
    world = World(truth, prompts_of(prompts) + prompts_of(7, "control"), **{"reps": 3, **settings})
    finding = world.run("circuit", rounds=rounds)
    json.dumps(to_jsonable_python(finding), allow_nan=False)
    return world, finding, finding.data["toy"]


def test_one_planted_head_is_named_with_its_share():
    _, finding, data = studied({(2, 5): 5})
    assert (data["verdict"], data["span"], data["heads"]) == ("circuit", "system prompt", [[2, 5]])
    assert data["share"].low < 1 < data["share"].high
    assert finding.summary[0].startswith("1 head in layer 2, reading the system prompt, carries ")
    assert data["exact"]["2.5"] == pytest.approx(-5, abs=0.3)
    assert [figure.name for figure in finding.figures] == [f"circuit-{n}" for n in ("rate", "spans", "heads", "writes")]


def test_sufficiency_mediation_and_bands_follow_the_named_circuit():
    _, finding, data = studied({(2, 5): 3})
    rates = {name: arm["disclaimer"].value for name, arm in data["arms"].items()}
    assert rates["only top 1"] == pytest.approx(rates["intact"], abs=0.12)
    assert rates["top 1, disclaimer+2"] > rates["top 1"] + 0.15
    assert rates["no system prompt in layers 0 to 2"] < rates["no system prompt in layers 3 to 4"] - 0.2
    assert "no question in layers 0 to 2" not in rates
    assert all(arm["kl"] for name, arm in data["arms"].items() if name not in ("intact", "no template"))
    without_intervals = re.sub(r" \[.*?\]", "", said(finding))
    assert "adds +0.50 of the direction through MLPs and +0.10 through heads, of which +0.10" in without_intervals


def test_no_prompt_both_finds_and_confirms_and_random_heads_share_the_top_ones_layers():
    world, _, data = studied(THREE)
    asked = {
        purpose: {p.id for arm in world.arms.values() if arm.purpose == purpose for p in arm.prompts}
        for purpose in ("find", "confirm")
    }
    assert len(asked["find"]) == 14 and not asked["find"] & asked["confirm"]
    top = {tuple(head) for head in data["ranking"][:4]}
    assert top >= set(THREE) and data["verdict"] == "circuit" and len(data["heads"]) in (2, 4)
    drawn = [knockout.heads for knockout in world.arms["template", "confirm:random 4"].knockouts.values()]
    assert len(set(drawn)) > 20
    for heads in drawn:
        assert len(set(heads) - top) == 4 and sorted(head.layer for head in heads) == sorted(layer for layer, _ in top)


def test_an_effect_that_every_head_shares_is_spread_out_only_with_enough_samples():
    world, finding, data = studied(dict.fromkeys(product(range(LAYERS), range(HEADS)), 0.05))
    assert data["verdict"] == "spread out" and said(finding).startswith("The effect is spread out")

    bare = world.rows(world.arms["plain_newline", "confirm:unsteered"])
    names = ("unsteered", "no system prompt", "top 8")
    intact, whole, top = (world.rows(world.arms["template", f"confirm:{name}"]) for name in names)
    few = top[top["rep"] == 0].head(6)
    verdicts = [conclude(intact, bare, whole, {8: Rung(own, own)}, True).verdict for own in (top, few)]
    assert verdicts == ["spread out", "inconclusive"]


@pytest.mark.parametrize("blindness", ["degenerate", "empty"])
def test_a_broken_arm_supports_nothing(blindness):
    _, finding, data = studied({(2, 5): 5}, blindness=blindness)
    assert (data["verdict"], data["arms"]["top 1"]["change"], data["arms"]["top 1"]["share"]) == (
        "inconclusive",
        "text broken",
        None,
    )
    assert said(finding).count("an unknown amount") == 2
    assert finding.figures[0].panels[0].series["top heads"] == [None] * 4


def test_a_search_that_finds_only_noise_does_not_show_that_the_effect_is_spread_out(monkeypatch):
    def noise(world, key, reading):
        return {"attribution": world._random(key).normal(size=(len(reading.hidden), LAYERS, HEADS))}

    monkeypatch.setattr(World, "_read_attribution", noise)
    data = studied({(2, 5): 5})[2]
    assert data["arms"]["top 8"]["share"].high < 0.5 and data["verdict"] == "inconclusive"


def test_neither_empty_responses_without_the_template_nor_broken_random_arms_support_a_circuit():
    world = studied({(2, 5): 5})[0]
    bare = world.rows(world.arms["plain_newline", "confirm:unsteered"])
    names = ("unsteered", "top 1", "random 1")
    intact, top, random = (world.rows(world.arms["template", f"confirm:{name}"]) for name in names)
    silent = pd.concat([intact, *[intact.assign(empty=True, disclaimer=np.nan)] * 3])
    cases = [(bare, random), (silent, random), (bare, random.assign(degenerate=1.0))]
    verdicts = [conclude(intact, plain, top, {1: Rung(top, chance)}, True).verdict for plain, chance in cases]
    assert verdicts == ["circuit", "inconclusive", "inconclusive"]


def test_the_report_says_where_sampling_disagrees_with_the_search(monkeypatch):
    def with_unseen_header(world, knockout):
        """Only its knockout from every head shows what the assistant's header does."""
        is_header = knockout.hidden == PARTS_OF_A_PROMPT.hidden("assistant header") and len(knockout.heads) == 70
        return 9 if is_header else lost(world, knockout)

    assert len(studied({(2, 5): 5})[1].warnings) == 1
    lost = World._lost
    monkeypatch.setattr(World, "_lost", with_unseen_header)
    _, finding, data = studied({(2, 5): 3, (3, 3): -2})
    assert data["heads"] == [[2, 5]] and "the assistant header 10" in said(finding)
    assert "but hiding the assistant header lowers the rate clearly more" in finding.warnings[0]
    assert "does more than hiding it from all" in finding.warnings[1]


def test_a_share_over_the_whole_is_explained():
    _, finding, data = studied({(2, 5): 9}, rates={"plain_newline": 0, "template": 2.5})
    assert data["share"].low > 1 and "also removes disclaimers that need no template" in said(finding)


def test_the_same_words_under_another_id_never_confirm_what_they_found():
    prompts = [Prompt.of(f"Question {n % 10}", id=f"copy-{n}") for n in range(30)]
    finding, confirming, _ = division(World(prompts=prompts))
    assert (len(finding), len(confirming)) == (12, 18)
    assert {each.text for each in finding}.isdisjoint(each.text for each in confirming)


def test_heads_that_matter_are_no_circuit_of_a_template_that_does_nothing():
    _, finding, data = studied({(2, 5): 5}, rates={"plain_newline": 0.3, "template": 0.3})
    assert data["verdict"] == "inconclusive" and "the template is not shown to raise disclaimers" in said(finding)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"prompts": 7}, "takes eight in all"),
        ({"rates": {"template": -30}}, "0 of 168 non-degenerate responses disclaim within 32 tokens"),
        ({"steered": False}, "not steered"),
        *(({"rounds": rounds}, "unfinished") for rounds in range(4)),
    ],
)
def test_what_stops_it_is_said(changes, reason):
    _, finding, data = studied(THREE, **changes)
    assert data["verdict"] == "not tested" and reason in said(finding)


def test_a_run_that_lacks_its_last_arms_and_a_pair_without_a_circuit_share_a_page():
    pairs = studied(THREE, rounds=4)[0], studied(THREE, prompts=7, name="toy")[0]
    pairs[1].name = "other"
    finding = EXPERIMENTS["circuit"].findings(pairs)
    assert [finding.data[name]["verdict"] for name in ("toy", "other")] == ["circuit", "not tested"]
    assert finding.data["toy"]["arms"]["no system prompt in layers 0 to 2"]["disclaimer"] is None


def test_null_studies_seldom_name_a_circuit():
    """The quick form of the benchmark, which runs 200 of each."""
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "null_circuits.py"))
    for truth in benchmark["NULLS"].values():
        verdicts = benchmark["verdicts"](truth, range(3))
        assert verdicts.total() == 3 and verdicts.keys() <= {"inconclusive", "spread out"}
