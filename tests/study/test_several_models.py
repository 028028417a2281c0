"""One model against another, and what is not pooled."""

import pytest
import tiny
from study.lab import warnings_of

import voiceswitch as vs


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return [
        tiny.save(folder / name, seed=seed) for seed, name in enumerate(["sft", "dpo", "rl", "rl2", "rl3"], start=5)
    ]


def is_pooled(run):
    switch = run.findings["switch"]
    in_claims = any(claim.scope == "pooled" for claim in switch.claims)
    assert in_claims == any(row[0] == "pooled" for table in switch.tables for row in table.rows)
    return in_claims


def test_differences_are_paired_by_prompt_and_in_the_studys_order(lab, checkpoints):
    run = lab.run(pairs=checkpoints[:3], experiments="models")
    finding, rows = run.findings["models"], run.responses
    assert [tuple(row[:2]) for row in finding.tables[0].rows[::2]] == [("dpo", "sft"), ("rl", "dpo"), ("rl", "sft")]
    assert [panel.x for panel in finding.figures[0].panels] == [["sft", "dpo", "rl"]] * 2
    means = rows[rows["condition"] == "template"].groupby(["pair", "prompt_id"])["disclaimer"].mean()
    assert finding.tables[0].rows[0][3].value == pytest.approx((means["dpo"] - means["sft"]).mean())


def test_a_series_is_not_pooled_and_models_that_may_be_one_are_warned_of(lab, checkpoints):
    sample = lab.run(pairs=checkpoints, experiments="switch", reps=1)
    assert is_pooled(sample) and "models" in sample.findings
    assert "sft, dpo, rl, rl2 and rl3 have the same architecture and size" in warnings_of(sample)
    asked = lab.run(pairs=checkpoints, experiments="switch,models", reps=1)
    assert not is_pooled(asked) and "nothing is pooled" in warnings_of(asked)
    with_one_base = [{"model": name, "base": lab.base} for name in checkpoints]
    assert not is_pooled(lab.run(pairs=with_one_base, experiments="switch", reps=1))


def test_it_takes_two_models(lab):
    with pytest.raises(vs.VoiceswitchError, match="needs several models"):
        lab.study(experiments="models")
