"""A user's own experiment, written with public names alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from study.lab import QUESTIONS, SWITCH, another_processor, results_of

import voiceswitch as vs


def plan(pair):
    yield pair.arm("usual")
    yield pair.arm("pirate", system="Talk like a pirate.")
    yield pair.arm("quiz", QUESTIONS[:2], format="Q: {prompt}\nA:", stop=["Q:"], weights="base", reps=3)


def findings(pairs):
    (pair,) = pairs
    rows = [[name, pair.rate(name), len(pair.responses(name))] for name in ("usual", "pirate", "quiz")]
    return vs.Finding(
        title="Pirates <b>",
        summary=[f"A pirate changes it by {pair.effect('pirate', 'usual')}."],
        tables=[vs.Table(name="table3", title="Rates", columns=["Arm", "Rate", "Trials"], rows=rows, headline=True)],
        data={"mean": pair.responses("usual")["tokens"].mean(), "missing": np.nan, "array": np.arange(2)},
    )


PIRATES = vs.Experiment("pirates", plan, findings)


def titled(pairs):
    return vs.Finding(title="Mine")


def test_it_is_sampled_judged_and_reported_beside_the_built_in_ones(lab):
    run = lab.run(experiments=[PIRATES, "switch"])
    assert list(run.findings) == ["switch", "pirates"]
    assert len(lab.sampled) == SWITCH + 48 + 6  # its usual arm is the study's
    own = run.responses[run.responses["arm"].str.startswith("pirates/")]
    assert own.groupby(["condition", "arm", "model"]).size().to_dict() == {
        ("template", "pirates/usual", lab.model): 48,
        ("pirates/pirate", "pirates/pirate", lab.model): 48,
        ("pirates/quiz", "pirates/quiz", lab.base): 6,
    }
    usual = run.findings["switch"].data["chat"]["rates"]["template"]["disclaimer"]["among_answers"]
    assert run.findings["pirates"].tables[0].rows[0] == ["usual", usual, 48]
    assert usual.low < usual.value < usual.high
    assert {"table3.csv", "pirates.table3.csv"} <= {path.name for path in Path("run/tables").iterdir()}
    assert "Talk like a pirate." in str(results_of("run")["about"]["renderings"])


def test_the_report_keeps_its_section_without_its_code(lab):
    finding = lab.run(experiments=[PIRATES]).findings["pirates"]
    before = results_of("run")
    Path("run/report.html").unlink()
    printed = lab.cli("report run")
    assert finding.summary[0] in printed.out and "unfinished" not in printed.err
    assert "Pirates &lt;b&gt;" in Path("run/report.html").read_text("utf-8")
    assert results_of("run") == before
    assert (before["pirates"]["data"]["missing"], before["pirates"]["data"]["array"]) == (None, [0, 1])
    assert lab.cli("export run --out a.csv --json").json["rows"] == 102

    assert "Run the script that defines it" in lab.cli("run run").err
    assert "pirates" in vs.open("run").findings
    assert list(lab.cli("run run --experiments switch --json").json)[2:] == ["switch"]


def test_it_goes_on_stage_by_stage_and_grows_without_sampling_twice(lab):
    assert "pirates" not in lab.run(experiments=[PIRATES], only="sample").findings
    assert lab.run(experiments=[PIRATES], only="judge").findings["pirates"].tables[0].rows[0][2] == 48
    assert "pirates" not in lab.run(experiments=[PIRATES], reps=9, only="sample").findings  # it would be stale
    assert lab.run(experiments=[PIRATES], reps=9).findings["pirates"].tables[0].rows[0][2] == 54
    assert len(lab.sampled) == len(set(lab.sampled)) == 2 * 54 + 6


def test_it_steers_with_the_studys_direction_and_with_one_that_it_derives(lab):
    def plan(pair):
        yield pair.arm("less", alpha=-2)
        if direction := pair.direction():
            yield pair.arm("unit", steer=direction * (1 / direction.norm))
            yield pair.arm("removed", steer=vs.Steer(direction, "ablate"))

    experiments = ["steering", vs.Experiment("mine", plan, titled)]
    rows = lab.run(experiments=experiments).responses.query("condition == 'template'")
    keys = rows.groupby("arm")["key"].apply(list)
    assert keys["mine/less"] == keys["disclaimer-2"]
    assert len({*keys["mine/unit"], *keys["mine/removed"], *keys["unsteered"]}) == 3 * 48
    lab.sampled.clear()
    with another_processor():
        lab.run(experiments=experiments)
    assert not lab.sampled


def test_a_later_arm_may_rest_on_an_earlier_ones_responses(lab):
    def plan(pair):
        yield pair.arm("first", ["Who are you?"])
        if pair.done("first"):
            longest = max(pair.responses("first")["response"], key=len)
            yield pair.arm("second", [f"You said: {longest}"], reps=1)

    rows = lab.run(experiments=[vs.Experiment("echo", plan, titled)]).responses
    assert list(rows["arm"]) == ["echo/first"] * 8 + ["echo/second"]
    assert rows["prompt"].iloc[-1] == "You said: " + max(rows["response"][:8], key=len)


def test_without_a_direction_its_steered_arm_has_no_rate_and_the_finding_says_why(lab):
    def findings(pairs):
        return vs.Finding(title="Mine", data={"rate": pairs[0].rate("less"), "done": pairs[0].done("less")})

    experiment = vs.Experiment("mine", lambda pair: [pair.arm("less", alpha=-2)], findings)
    finding = lab.run(experiments=[experiment], reps=1, max_fit_responses=6).findings["mine"]
    assert finding.data == {"rate": None, "done": False}
    assert "there is no disclaimer direction" in finding.warnings[0]


def test_a_repeated_script_that_is_interrupted_keeps_its_section(lab):
    finding = lab.run(experiments=[PIRATES]).findings["pirates"]
    with pytest.raises(ZeroDivisionError):
        lab.run(experiments=[vs.Experiment("pirates", plan, lambda pairs: 1 / 0)])
    assert vs.open("run").findings["pirates"].tables == finding.tables


def test_frames_and_numpy_numbers_are_taken_for_what_they_mean(lab):
    def findings(pairs):
        table = vs.Table(name="t", title="", columns=["Count"], rows=[[np.int64(2)]])
        figure = vs.Figure(name="f", title="", kind="bars", panels=[vs.Panel(x=["a"], series={"s": [np.float64(3.5)]})])
        return vs.Finding(title="Mine", tables=[table], figures=[figure])

    frame = pd.DataFrame({"text": QUESTIONS[:2]})
    run = lab.run(experiments=[vs.Experiment("mine", lambda pair: [pair.arm("a", frame, reps=1)], findings)])
    assert list(run.responses["prompt"]) == QUESTIONS[:2]
    assert repr(run.findings["mine"].tables[0].rows) == "[[2]]"
    assert run.findings["mine"].figures[0].panels[0].series["s"][0].value == 3.5


def test_prompts_that_chose_the_layer_are_not_measured_on(lab):
    experiment = vs.Experiment("mine", lambda pair: [pair.arm("less", alpha=-2)], titled)
    rows = lab.run(experiments=[experiment], layer="auto", reps=6).responses
    assert set(rows.query("arm == 'mine/less'")["prompt_id"]) == {"s1", "s3", "s5"}


def test_findings_that_fail_lose_no_response(lab):
    with pytest.raises(ZeroDivisionError):
        lab.run(experiments=[vs.Experiment("pirates", plan, lambda pairs: 1 / 0)])
    assert "has not given its findings" in vs.open("run").unfinished
    lab.sampled.clear()
    assert not lab.run(experiments=[PIRATES]).unfinished and not lab.sampled


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda pair: None, "must yield arms"),
        (lambda pair: [pair.arm("a", steer=vs.Direction(np.random.randn(32), layer=1))], "other arms each time"),
        (lambda pair: [pair.arm("a", format=["{prompt}"])], "a format is"),
        (lambda pair: [pair.arm("a"), pair.arm("b")][:1], "makes 'b' but does not yield it"),
        (lambda pair: [pair.arm("a"), pair.arm("a", reps=2)], "made twice"),
        (lambda pair: [pair.arm("a", format="plian")], "a format is 'template', 'plain'"),
        (lambda pair: [pair.arm("a", format="plain", system="Hi")], "either `text` or `system`"),
        (lambda pair: [pair.arm("a", weights="bas")], "Did you mean 'base'"),
        (lambda pair: [pair.arm("a", "Who are you?")], "must be a list"),
        (lambda pair: [pair.arm("a", ["x y " * 400])], "holds 512"),
        (lambda pair: [pair.arm("a", reps=0)], "reps must be a whole number"),
        (lambda pair: [pair.arm("a", alpha="more")], "alpha must be a number"),
        (lambda pair: [pair.arm("a", alpha=2, weights="base")], "cannot steer the base"),
        (lambda pair: [pair.arm("a", steer=np.ones(32))], "steer takes a Direction"),
        (lambda pair: [pair.arm("a", steer=vs.Direction(np.ones(5), layer=1))], "does not fit"),
        (lambda pair: [pair.rate("a")], "has no arm 'a'"),
        (lambda pair: [pair.rate(pair.arm("a"), "disclamer")], "Did you mean 'disclaimer'"),
    ],
)
def test_a_mistake_in_a_plan_is_named_before_any_weights_load(lab, plan, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        lab.run(experiments=[vs.Experiment("mine", plan, titled)])
    assert not lab.loaded


@pytest.mark.parametrize(
    ("findings", "message"),
    [
        (lambda pairs: vs.Finding(title="", summary="One."), "the summary of a Finding cannot be 'One.'"),
        (lambda pairs: pairs[0].direction(), "must ask for the disclaimer direction in its plan"),
        (lambda pairs: "It works", "must return a Finding"),
        (lambda pairs: pairs[0].arm("late"), "is not in its plan"),
        (lambda pairs: vs.Finding(title="", data={"pair": pairs[0]}), "cannot be stored"),
        (lambda _: vs.Finding(title="", tables=[vs.Table(name="t", title="", columns=["a"], rows=[[1, 2]])]), "a cell"),
    ],
)
def test_findings_that_could_not_be_shown_are_refused(lab, findings, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        lab.run(experiments=[vs.Experiment("mine", lambda pair: [], findings)])
    assert lab.cli("report run").code == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: vs.Experiment("My test", plan, findings), "cannot be called"),
        (lambda: vs.Experiment("mine", plan, None), "needs two functions"),
        (lambda: vs.Study(experiments=[vs.Experiment("switch", plan, findings)]), "'switch' is taken"),
        (lambda: vs.Study(experiments=[vs.Experiment("about", plan, findings)]), "'about' is taken"),
        (lambda: vs.Study(experiments=[PIRATES, PIRATES]), "'pirates' is taken"),
        (lambda: vs.Study(experiments=[plan]), "a name or a voiceswitch.Experiment, not function"),
    ],
)
def test_names_and_functions_are_checked_at_once(make, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        make()
