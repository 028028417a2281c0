"""A study in the relative mode, and a run as the source of a direction."""

import numpy as np
import pytest
import safetensors.numpy
from study.lab import query, results_of

import voiceswitch as vs
from voiceswitch.engine.runner import Runner


def test_every_steered_arm_is_relative_and_gives_what_the_model_gives_in_python(lab):
    run = lab.run(mode="relative", fit="all", experiments="steering,cost", alphas=[2], shuffled_directions=1)
    assert query("run", "SELECT DISTINCT mode FROM interventions") == [("relative",)]
    assert {"random1+2", "shuffled1+2"} <= set(run.responses["arm"]) and not run.unfinished
    assert "typical norm" in results_of("run")["about"]["methods"]

    rows = run.responses.query("condition == 'template' and arm == 'disclaimer+2' and prompt_id == 's0'")
    model, direction = vs.load(lab.model, dtype="float64"), 2 * run.directions["chat/disclaimer"]

    def texts(mode):
        responses = model.generate(run.study.prompts[0], reps=8, max_tokens=6, steer=vs.Steer(direction, mode))
        return [response.text for response in responses]

    assert list(rows["response"]) == texts("relative") != texts("add")


def test_typical_norms_are_measured_once_and_stored(lab, monkeypatch):
    measured, run = [], Runner.run

    def noting(runner, jobs, deliver):
        measured.extend(job.key for job in jobs if getattr(job, "keep", "") == "norms")
        run(runner, jobs, deliver)

    monkeypatch.setattr(Runner, "run", noting)
    direction = lab.run(mode="relative", fit="all", experiments="steering").directions["chat/disclaimer"]
    lab.run(mode="relative", fit="all", experiments="steering", alpha=3, refit=True)
    (key,) = measured
    ((norms,),) = query("run", f"SELECT arrays FROM readings WHERE key = '{key}'")
    ((vectors,),) = query(
        "run",
        "SELECT DISTINCT vectors FROM trials JOIN arms ON id = arm JOIN interventions "
        "ON interventions.key = intervention WHERE name = 'disclaimer+3'",
    )
    pushed = safetensors.numpy.load(vectors)["1"] * safetensors.numpy.load(norms)["norm"][1]
    np.testing.assert_allclose(pushed, 3 * direction.vector, rtol=1e-5)


def test_changing_the_mode_keeps_the_direction_and_samples_the_steered_arms_alone(lab):
    first = lab.run(experiments="steering")
    lab.sampled.clear()
    assert lab.cli("run run --mode relative").code == 0
    assert len(lab.sampled) == 4 * 48
    assert vs.open("run").directions == first.directions


def test_each_mode_chooses_its_own_strength(lab):
    for mode in ("add", "relative"):
        lab.run(experiments="steering", alpha="auto", alphas=[1, 2], mode=mode)
    assert len(query("run", "SELECT name FROM facts WHERE name LIKE '%/choice/%'")) == 2


def test_a_relative_run_goes_stage_by_stage(lab):
    whole = lab.run("whole", mode="relative", experiments="steering")
    for stage in ("sample", "judge", "sample", "judge", "sample"):
        run = lab.run(mode="relative", experiments="steering", only=stage)
    assert not run.unfinished and run.responses.equals(whole.responses)


def test_a_control_vector_is_refused_for_the_relative_mode(lab):
    lab.run(mode="relative", experiments="steering")
    file = "run/directions/chat/disclaimer.safetensors"
    for source in ("run", file):
        printed = lab.cli(f"export {source} --out a.gguf")
        assert (printed.code, "cannot hold the mode 'relative'" in printed.err) == (1, True)
    assert lab.cli("export run --out a.gguf --mode add").code == 0
    assert vs.Direction.load("a.gguf") == vs.Direction.load(file)
    assert "cannot hold" in lab.cli("export a.gguf --out b.gguf --mode relative").err
    assert lab.cli("export a.gguf --out b.gguf").code == 0
    with pytest.warns(vs.VoiceswitchWarning, match="was tested in the mode 'relative'"):
        lab.run("other", direction="run", experiments="steering", reps=1)


def test_a_run_stands_for_its_direction_whether_it_was_fitted_or_given(lab):
    direction = lab.run("first", experiments="steering").directions["chat/disclaimer"]
    assert lab.cli(f"run {lab.study_file(experiments='steering')} --direction first --out second").code == 0
    assert "given+2" in set(vs.open("second").responses["arm"])
    assert lab.cli("export second --out a.gguf").code == 0
    assert vs.Direction.load("a.gguf") == direction
    assert "Choose another --out" in lab.cli("run first --direction first").err


def test_a_given_direction_is_exported_even_where_another_was_fitted_beside_it(lab):
    given = vs.Direction(np.ones(32), layer=1)
    given.save("mine.safetensors")
    assert "chat/disclaimer" in lab.run(direction="mine.safetensors", experiments="estimators", reps=6).directions
    assert lab.cli("export run --out a.gguf").code == 0
    assert vs.Direction.load("a.gguf") == given


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"experiments": "switch"}, "with steering among its experiments"),
        ({"experiments": "steering", "only": "sample"}, "It is unfinished"),
        ({"experiments": "steering", "max_fit_responses": 6}, "`voiceswitch report run` says why"),
    ],
)
def test_a_run_without_a_direction_says_what_to_do(lab, changes, advice):
    lab.run(reps=1, **changes)
    assert advice in lab.cli("export run --out a.gguf").err
    if "says why" in advice:
        assert "a direction needs 10 with it" in lab.cli("report run").out
