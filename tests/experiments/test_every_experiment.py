"""What must hold of all experiments, on awkward runs too."""

import json
import re
import runpy
from pathlib import Path

import pytest
from experiments.world import Truth, World, prompts_of
from pydantic_core import to_jsonable_python

from voiceswitch.core.finding import cell_text
from voiceswitch.experiments import EXPERIMENTS

pytestmark = pytest.mark.filterwarnings("error")

ALL_EMPTY = dict.fromkeys(("base", "plain", "template"), 1)


def awkward(truth=None, count=6, **more):
    prompts = prompts_of(count) + prompts_of(2, "control")
    settings = {"reps": 6, "alphas": [2], "max_fit_responses": 80, "compare": "self_reference,control", **more}
    return World(truth, prompts, **settings)


def findings_of(*pairs):
    found = {name: module.findings(pairs) for name, module in EXPERIMENTS.items()}
    text = json.dumps(to_jsonable_python(found), allow_nan=False)
    assert re.findall(r".{30}\b(?:None|nan)\b", text) == []
    for finding in found.values():
        assert all(len(row) == len(table.columns) for table in finding.tables for row in table.rows)
        assert all(claim.note for claim in finding.claims if claim.verdict in ("inconclusive", "not tested"))
    return found


@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_an_unfinished_run_has_findings(rounds):
    world = awkward(alpha="auto")
    world.run(*EXPERIMENTS, rounds=rounds)
    assert {claim.verdict for claim in findings_of(world)["steering"].claims} == {"not tested"}


@pytest.mark.parametrize(
    "world",
    [
        lambda: awkward(Truth(empty=ALL_EMPTY)),
        lambda: awkward(Truth(empty={"plain": 1})),
        lambda: awkward(has_base=False, steered=False),
        lambda: awkward(count=1, reps=60),
    ],
    ids=["all empty", "plain empty", "no base and not steered", "one prompt"],
)
def test_an_awkward_run_has_findings(world):
    world = world()
    world.run(*EXPERIMENTS)
    findings_of(world)


def test_headline_tables_fit_a_terminal_beside_a_pair_with_no_direction():
    pairs = awkward(name="SmolLM2-135M-Instruct"), awkward(Truth(disclaimer={"template": -30}), has_base=False)
    for pair in pairs:
        pair.run(*EXPERIMENTS)
    tables = [table for finding in findings_of(*pairs).values() for table in finding.tables if table.headline]
    assert [table.name for table in tables] == ["compare", "table3", "table1", "anatomy", "models"]
    for table in tables:
        widths = [
            max(len(cell_text(cell)) for cell in column) for column in zip(table.columns, *table.rows, strict=True)
        ]
        assert sum(widths) + 2 * (len(widths) - 1) <= 100


def test_strengths_are_numbers_in_tables():
    world = awkward(count=12, alphas=[0.5, 6])
    world.run("sweep", "cost", "layers")
    tables = {name: EXPERIMENTS[name].findings([world]).tables[0] for name in ("sweep", "cost", "layers")}
    assert repr([row[0] for row in tables["sweep"].rows]) == "[-6, -0.5, 0, 0.5, 6]"
    assert repr([row[0] for row in tables["cost"].rows]) == "[-6, -0.5, 'unsteered', 0.5, 6, 'system prompt']"
    assert [row[1] for row in tables["layers"].rows[:4]] == [-0.4, -0.2, 0.2, 0.4]


@pytest.fixture(scope="module")
def false_alarms():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "false_alarms.py"))


def test_null_studies_raise_few_alarms(false_alarms):
    """The quick form of the benchmark, which runs 200."""
    counts = false_alarms["alarms"](range(3), list(false_alarms["ALARMS"]))
    assert len(counts) == 9 and counts.total() <= 0.1 * 3 * 9


def test_every_alarm_goes_off_where_its_effect_is_planted(false_alarms):
    planted = Truth(foretells=1, shift_along_voice=6, kinds={("other", "template"): -5, ("other", "plain"): -5})
    counts = false_alarms["alarms"]([0], list(false_alarms["ALARMS"]), prompts=30, truth=planted)
    assert len(counts) == 9 and [alarm for alarm, count in counts.items() if not count] == []


def test_an_alarm_whose_verdict_is_missing_is_an_error(false_alarms):
    for alarms in false_alarms["ALARMS"].values():
        for goes_off in alarms.values():
            with pytest.raises(KeyError):
                goes_off({"renamed": {}})
