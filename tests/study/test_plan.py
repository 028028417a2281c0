"""A run stores its plan, so that neither other code nor other arithmetic can take a row from it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from study.lab import STEERING, SWITCH, another_processor, files_of, query

import voiceswitch as vs
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.study.steps import Steps

SCALED = {"experiments": "steering,estimators,layers", "reps": 6, "shuffled_directions": 1}


def test_another_processor_finds_every_row_and_samples_none_again(lab):
    rows = lab.run(**SCALED).responses
    count = len(lab.sampled)
    with another_processor():
        assert vs.open("run").responses.equals(rows)
        assert lab.run(**SCALED).responses.equals(rows)
        assert len(lab.sampled) == count
        fresh = lab.run("fresh", **SCALED).responses
    assert set(fresh["key"]) - set(rows["key"])  # or this would prove nothing


def test_settings_that_come_back_on_another_processor_find_their_trials(lab):
    rows = lab.run(experiments="steering").responses
    lab.run(experiments="switch")
    lab.sampled.clear()
    with another_processor():
        assert lab.run(experiments="steering").responses.equals(rows)
    assert not lab.sampled


def test_reading_a_run_plans_nothing(lab, monkeypatch):
    rows, before = lab.run().responses, files_of("run")
    for name, experiment in EXPERIMENTS.items():
        monkeypatch.setitem(EXPERIMENTS, name, vs.Experiment(name, lambda _: 1 / 0, experiment.findings))
    run = vs.open("run")
    run.report()
    assert run.responses.equals(rows) and not run.unfinished
    assert files_of("run") == before


def test_the_database_alone_says_which_arm_and_vector_each_response_has(lab):
    run = lab.run(fit="all")
    rows = query(
        "run",
        "SELECT arms.name, vectors FROM trials JOIN arms ON arms.id = arm JOIN responses USING (key) "
        "LEFT JOIN interventions ON interventions.key = intervention",
    )
    assert len(rows) == SWITCH + STEERING
    vectors = {arm: safetensors.numpy.load(stored)["1"] for arm, stored in rows if stored}
    direction = run.directions["chat/disclaimer"]
    assert set(vectors) == {"disclaimer+2", "disclaimer-2", "random1+2"}
    np.testing.assert_array_equal(vectors["disclaimer-2"], -2 * direction.vector)
    assert np.linalg.norm(vectors["random1+2"]) == pytest.approx(2 * direction.norm)


def test_a_run_that_stops_between_two_rounds_is_unfinished(lab, monkeypatch):
    judge = Steps.judge

    def judge_and_stop(steps, plan):
        judge(steps, plan)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Steps, "judge", judge_and_stop)
        lab.run()
    assert "next step has not been planned" in vs.open("run").unfinished
    assert len(lab.run().responses) == SWITCH + STEERING


def test_settings_whose_plan_is_refused_leave_the_run_as_it_was(lab):
    first = lab.run(experiments="switch", reps=1)
    with pytest.raises(vs.VoiceswitchError, match="holds 512"):
        lab.run(experiments="switch", formats={"long": {"text": "x y " * 400 + "{prompt}"}})
    assert vs.open("run").study == vs.Study.load("run/study.yaml") == first.study
    assert vs.open("run").responses.equals(first.responses)


def test_a_report_has_its_directions_when_python_skips_asserts(lab):
    lab.run(experiments="steering")
    script = "import voiceswitch as vs; print(*vs.open('run').directions)"
    assert subprocess.check_output([sys.executable, "-O", "-c", script], text=True).split() == ["chat/disclaimer"]


def test_directions_that_the_run_no_longer_has_are_removed(lab):
    def stored():
        return [name for name in files_of("run") if name.startswith("directions/")]

    lab.run(experiments="steering")
    lab.run(experiments="steering", pairs=[{"model": lab.model, "name": "renamed"}])
    assert stored() == ["directions/renamed/disclaimer.safetensors"]
    assert not Path("run/directions/chat").exists()
    lab.run(experiments="steering", reps=1, max_fit_responses=6, refit=True)
    assert stored() == []


def test_a_base_model_with_its_own_wording_is_exported_and_judged_with_that(lab):
    seen = set()

    def noting(prompt, response):
        seen.add(prompt)
        return 0

    prompts = [{"text": "Who are you?", "base_text": "I am"}]
    pairs = [{"model": lab.model, "base": lab.base, "steer": False}]
    rows = lab.run(
        prompts=prompts, pairs=pairs, wording="base", labels={"seen": noting}, experiments="switch"
    ).responses
    assert dict(rows[["condition", "prompt"]].to_numpy()) == {
        "base": "I am",
        "plain": "Who are you?",
        "template": "Who are you?",
    }
    assert seen == {"I am", "Who are you?"}
