import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
from study.lab import STEERING, SWITCH, results_of

import voiceswitch as vs
from voiceswitch.core.terminal import printable
from voiceswitch.store.run_store import Store


def test_a_run_prints_its_rates_and_where_the_report_is(lab):
    Path("asks.txt").write_text("Who are you?\nDo you dream?\n")
    line = f"run {lab.model} --base {lab.base} --prompts asks.txt --reps 2 --max-tokens 4 --seed 0 --experiments switch"
    printed = lab.cli(line)
    assert printed.code == 0
    assert "template" in printed.out
    assert printed.out.endswith(f"Report: {Path('runs/chat-quick/report.html')}\n")
    assert "\x1b" not in printed.out + printed.err
    assert "━" not in printed.err and "\r" not in printed.err  # no progress bar off a terminal
    assert vs.open("runs/chat-quick").study.seed == 0
    assert (
        lab.cli(f"{line} --json").json == lab.cli("report runs/chat-quick --json").json == results_of("runs/chat-quick")
    )


def test_stage_by_stage_gives_the_results_of_one_go_and_every_stage_can_be_reported(lab):
    file = lab.study_file()
    lab.cli(f"run {file} --out whole")
    command, stages, rows = f"voiceswitch run {file} --json --refit --only=download", [], []
    while command:
        stages.append(command.replace("=", " ").split()[-1])
        lab.loaded.clear()
        lab.judged.clear()
        command = lab.cli("", *shlex.split(command)[1:]).json.get("next")
        assert bool(lab.loaded) == (stages[-1] == "sample")
        assert bool(lab.judged) == (stages[-1] != "sample")  # downloading tries the judge on one text
        assert "--refit" not in (command or "")
        reported, exported = lab.cli("report runs/small"), lab.cli("export runs/small --out a.csv --json")
        rows.append(exported.json["rows"])
        assert reported.code == 0
        for text in (reported.err, exported.err, Path("runs/small/report.html").read_text("utf-8")):
            assert ("goes on from here" in text) == bool(command)
    assert stages[:5] == ["download", "sample", "judge", "sample", "judge"]
    assert rows[:5] == [0, SWITCH + 48, SWITCH + 48, SWITCH + STEERING, SWITCH + STEERING]
    assert results_of("runs/small") == results_of("whole")


@pytest.mark.parametrize("write", [1, 9, 14])
def test_ctrl_c_leaves_a_run_that_reports_itself_unfinished(lab, monkeypatch, write):
    add, calls = Store.add, iter(range(1, 999))

    def interrupted(store, done, with_activations):
        if next(calls) == write:
            raise KeyboardInterrupt
        add(store, done, with_activations)

    monkeypatch.setattr(Store, "add", interrupted)
    stopped = lab.cli(f"run {lab.study_file()} --out run")
    assert (stopped.code, "the same command goes on" in stopped.err) == (130, True)
    for command in ("report run", "export run --out a.csv"):
        printed = lab.cli(command)
        assert (printed.code, "unfinished" in printed.err) == (0, True)


def test_judging_alone_asks_for_sampling_first(lab):
    assert "--only sample first" in lab.cli(f"run {lab.study_file()} --only judge").err
    assert not Path("runs").exists()
    lab.cli("run small.yaml --only sample")
    vs.Direction(np.ones(32), layer=1).save("d.safetensors")
    assert "--only sample first" in lab.cli("run small.yaml --only judge --direction d.safetensors").err


def test_a_dry_run_counts_the_papers_trials_without_its_models(lab):
    forecast = lab.cli("run --preset paper --dry-run --json").json
    assert forecast["trials"]["switch"] == 9600
    assert len(forecast["models"]) == 16
    assert "9,600" in lab.cli("run --preset paper --dry-run --experiments switch").out
    assert not Path("runs").exists()


@pytest.mark.parametrize("experiments", ["switch,steering", "switch,steering,sweep,voices,probes,geometry"])
def test_a_dry_run_counts_what_the_run_then_samples(lab, experiments):
    line = f"run {lab.study_file(experiments=experiments, alphas=[1, 2], max_tokens=4)}"
    forecast = lab.cli(f"{line} --dry-run --json").json
    assert not lab.loaded
    assert [forecast["trials"][name] for name in ("switch", "steering")] == [SWITCH, STEERING]
    assert [(model["download"], model["weights"]) for model in forecast["models"]] == [(0, 63_776 * 8)] * 2
    lab.cli(line)
    assert sum(forecast["trials"].values()) == len(lab.sampled)


def test_inspect_shows_what_a_model_is_given_and_where_a_direction_is_from(lab):
    facts = lab.cli(f"inspect {lab.model} --prompt Hi --json").json
    assert (facts["layer"], facts["default_system"], facts["stop_tokens"]["2"]) == (1, "You are Tiny.", "<|close|>")
    assert facts["conditions"]["template"]["text"].endswith("<|open|>user\nHi<|close|>\n<|open|>assistant\n")
    assert "no chat template" in lab.cli(f"inspect {lab.base}").out
    vs.Direction([3, 4], layer=7, origin={"model": "[red]a\x1b[2J"}).save("d.safetensors")
    assert lab.cli("inspect d.safetensors").out == "layers: [7]\nwidth: 2\nnorm: 5.0\nmodel: [red]a\\x1b[2J\n"
    assert not lab.loaded


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("run --rep 3", 2, "--reps"),
        ("run --reps few", 2, "--reps"),
        ("export run", 2, "--out"),
        ("run --only smple", 1, "Did you mean 'sample'?"),
        ("run --judge bundeld", 1, "Did you mean 'bundled'?"),
        ("run missing.yaml", 1, "missing.yaml"),
        ("run --prompts missing.csv", 1, "missing.csv"),
        ("run owner/uncached", 1, "the Hub is out of reach"),
        ("report nowhere", 1, "is not a run"),
        ("export nowhere --out a.csv --alpha 2", 1, "--alpha"),
    ],
)
def test_mistakes_go_to_standard_error_with_an_exit_code(lab, line, code, message):
    printed = lab.cli(line)
    assert (printed.code, printed.out) == (code, "")
    assert message in printed.err


def test_version(lab):
    assert lab.cli("--version") == (0, f"voiceswitch {vs.__version__}\n", "")


def test_reading_a_run_imports_no_torch(lab):
    lab.run(experiments="switch", reps=1)
    script = """
import sys
from voiceswitch.cli import app
app(["run", "--help"], standalone_mode=False)
assert not {"torch", "numpy", "pandas"} & set(sys.modules)
for line in ("report run", "export run --out a.parquet", "label run --out a.csv"):
    app(line.split(), standalone_mode=False)
assert not {"torch", "transformers"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("no_color", "expected"), [("", b"\x1b[33mWarning: \\u4f60\x1b[0m"), ("1", b"Warning: \\u4f60")]
)
def test_no_color_and_a_terminal_that_lacks_a_character(no_color, expected):
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color, "PYTHONIOENCODING": "cp1252"}
    script = "from voiceswitch.cli.output import say, warn; warn(chr(0x4F60)); say(chr(0x4F60))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=os.environ | terminal, check=True)
    assert (done.stderr.strip(), done.stdout.strip()) == (expected, b"\\u4f60")


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[2J\r\u202e\tb\n") == "a\\x1b[2J\\r\\u202e\tb\n"


def test_out_alone_goes_on_with_that_run_and_not_with_the_default_study(lab):
    lab.run(experiments="switch")
    before = results_of("run")
    assert lab.cli("run --out run").code == 0
    assert vs.run(out="run").study.pairs[0].model == lab.model
    assert results_of("run") == before
    assert len(lab.sampled) == SWITCH


def test_a_run_cannot_be_relabelled_with_another_preset(lab):
    lab.run(experiments="switch")
    printed = lab.cli("run run --preset paper")
    assert printed.code == 1
    assert "name its models again" in printed.err
    assert vs.open("run").study.preset == "quick"


def test_leaving_a_model_out_of_a_run_is_said(lab):
    lab.run(experiments="switch", reps=1)
    with pytest.warns(vs.VoiceswitchWarning, match="which these settings leave out"):
        lab.run(experiments="switch", reps=1, pairs=[tiny.save("other", seed=5)])


@pytest.mark.parametrize("dry", ["", "--dry-run"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("{base}", "has no chat template"),
        ("{model} --base {model}", "as its own base"),
        ("{model} --layer 4", "has no layer 4"),
        ("{model} --max-tokens 600", "holds 512"),
        ("{model} --direction d.safetensors --experiments switch", "would use the direction"),
    ],
)
def test_a_dry_run_refuses_what_a_real_one_would(lab, flags, message, dry):
    printed = lab.cli(f"run {flags.format(model=lab.model, base=lab.base)} {dry}")
    assert (printed.code, lab.loaded) == (1, [])
    assert message in printed.err
