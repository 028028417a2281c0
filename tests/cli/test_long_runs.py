"""What a log says while the work goes on, and when it is stopped."""

import io
import os
import re
import shlex
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from judges.fake_api import items, judge_all, serve
from study.lab import SWITCH, query

import voiceswitch as vs
from voiceswitch.core import stage as stages
from voiceswitch.core.repeating import repeating
from voiceswitch.core.stage import BYTES, stage
from voiceswitch.core.terminal import has_bars, stderr
from voiceswitch.judges import judging_stage
from voiceswitch.judges.function import FunctionJudge
from voiceswitch.labelling import scoring
from voiceswitch.models import downloading
from voiceswitch.models.hub import Source
from voiceswitch.store.run_store import Store

server = pytest.fixture(serve)


def lines(log):
    """Each without its time, which each must have."""
    return [re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ([^\x1b\r]+)", line)[1] for line in log.split("\n")[:-1]]


@pytest.fixture
def wait(monkeypatch):
    """Lets seconds pass, in place of the clock and of the thread that watches it."""
    now = [0]

    def wait(seconds):
        for _ in range(seconds):
            now[0] += 1
            stages.speak_if_due()

    monkeypatch.setattr(stages, "clock", lambda: now[0])
    monkeypatch.setattr(stages, "repeating", lambda *_: nullcontext())
    return wait


def test_a_line_a_minute_even_while_nothing_finishes(wait, capsys):
    with stage("Command", announced=False):
        with stage("Sampling \x1b[2J", 4000, "trials") as sampling:
            wait(60)
            sampling.advance(10, 24_000, share=0.25)
            wait(60)
            sampling.advance(3990, 6000, share=1)
            wait(30)
        wait(30)
    assert lines(capsys.readouterr().err) == [
        "Sampling \\x1b[2J: 4,000 trials.",
        "Sampling \\x1b[2J: 0 of 4,000 trials in 1 min, time left not known yet.",
        "Sampling \\x1b[2J: 10 of 4,000 trials in 2 min, 200 tokens/s, about 6 min left.",
        "Sampling \\x1b[2J: finished 4,000 trials in 2 min, 200 tokens/s.",
        "Command: 3 min so far.",
    ]


@pytest.mark.parametrize(
    ("total", "unit", "done", "said"),
    [
        (16_000_000_000, BYTES, 120_000_000, "120 of 16,000 MB in 1 min, 2.0 MB/s, about 2 h 12 min left"),
        (9, "responses", 6, "6 of 9 responses in 1 min, 6.0 responses/min, about 30 s left"),
        (None, "rows", 6000, "6,000 rows in 1 min, 100 rows/s"),
    ],
)
def test_speed_and_time_left(wait, capsys, total, unit, done, said):
    with stage("Work", total, unit) as work:
        work.advance(done)
        wait(60)
    assert lines(capsys.readouterr().err)[1] == f"Work: {said}."


def test_another_thread_speaks_while_this_one_is_stuck(monkeypatch):
    spoken = threading.Event()
    with repeating(spoken.set, 0):
        assert spoken.wait(60)
    spoken.clear()
    monkeypatch.setattr(stages, "_LOOK_SECONDS", 0)
    with stage("Loading"):
        monkeypatch.setattr(stages, "announce", lambda text: spoken.set())
        monkeypatch.setattr(stages, "LINE_SECONDS", 0)
        assert spoken.wait(60)


def test_forced_colour_draws_no_bar_in_a_log_and_a_full_log_stops_nothing(monkeypatch):
    class Full(io.StringIO):
        def flush(self):
            raise OSError("No space left")

    monkeypatch.setattr(stderr, "is_interactive", True)
    monkeypatch.setattr(sys, "stderr", Full())
    with stage("Work", 1, "rows"):
        assert not has_bars()
    assert lines(sys.stderr.getvalue())[0] == "Work: 1 row."


@pytest.mark.parametrize(("terminal", "minutes"), [(False, [1, 2, 3, 4]), (True, [1, 2, 4])])
def test_a_judge_that_has_gone_quiet_is_mentioned(wait, capsys, monkeypatch, server, terminal, minutes):
    monkeypatch.setattr(stages, "has_bars", lambda: terminal)
    with judging_stage(server.judge("openai"), 99) as judging:
        for _ in range(4):
            wait(30)
            judging.advance(1)
        wait(240)
    said = re.findall(rf"No verdict has come for (\d+) min\. {server.url}/v1 is slow", capsys.readouterr().err)
    assert list(map(int, said)) == minutes


def test_waiting_for_a_batch_is_named_and_waiting_for_the_user_is_not(wait, capsys, monkeypatch, server):
    monkeypatch.setattr("voiceswitch.providers.server.Server.is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("voiceswitch.providers.batches.time", SimpleNamespace(sleep=lambda seconds: wait(60)))
    server.polls_left = 1
    judge = server.judge("anthropic", batch=True, confirm=lambda message: not wait(60))
    with judging_stage(judge, 2):
        judge_all(judge, items([0, 1]))
    _, asking, polling, _ = lines(capsys.readouterr().err)
    assert asking.endswith("time left not known yet.")
    assert "Waiting for batch batch0 for 1 min now. It can take 24 hours" in polling


def test_a_download_counts_the_bytes_of_the_missing_weights(wait, capsys, monkeypatch, tmp_path):
    def snapshot_download(name, revision, allow_patterns, tqdm_class, dry_run=False):
        assert allow_patterns == ["b.safetensors"]
        if dry_run:
            return [SimpleNamespace(file_size=240_000_000, will_download=True)]
        for bar in (tqdm_class(unit="B", total=0), tqdm_class(unit="B", total=0), tqdm_class(total=1)):
            bar.update(60_000_000)
        return wait(60)

    (tmp_path / "index").write_text('{"weight_map": {"a": "a.safetensors", "b": "b.safetensors", "c": "c.bin"}}')
    monkeypatch.setattr(downloading, "cached_file", lambda *_, **__: tmp_path / "index")
    monkeypatch.setattr(downloading, "try_to_load_from_cache", lambda _, name, **__: {"a": "here"}.get(name[0]))
    monkeypatch.setattr(downloading, "snapshot_download", snapshot_download)
    downloading.download_weights(Source("a/b", "commit"))
    status = "Downloading the weights of a/b: 60 of 240 MB in 1 min, 1.0 MB/s, about 3 min left."
    assert lines(capsys.readouterr().err)[1] == status


def test_each_stage_of_a_run_and_of_a_fit_has_its_line(lab):
    printed = lab.cli(f"run {lab.study_file(experiments='steering,probes')} --out run --json")
    assert printed.json["format"]
    log = lines(printed.err)
    stages_seen = list(dict.fromkeys(line.split()[0].rstrip(".") for line in log))
    assert stages_seen == "Finding Planning Loading Loaded Sampling Judging Fitting Reading Writing".split()  # noqa: SIM905
    assert f"Loaded {lab.model}: cpu, float64, fast path." in log

    lab.cli("export run --out a.csv")
    log = lines(lab.cli(f"fit {lab.model} a.csv --out d.safetensors --dtype float32").err)
    assert [line.split()[0] for line in log] == ["Finding", "Loading", "Loaded", "Reading", "Reading"]
    vs.fit_direction(vs.load(lab.model), "a.csv")
    vs.score(["Hi"], judge=FunctionJudge("disclaimer", lambda prompt, response: 0))
    assert lab._capsys.readouterr().err == ""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGTERM")
def test_sigterm_gives_the_command_that_goes_on(lab, monkeypatch):
    add, handler = Store.add, signal.getsignal(signal.SIGTERM)

    def terminated(store, done, with_activations):
        add(store, done, with_activations)
        if done:
            monkeypatch.setattr(Store, "add", add)
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Store, "add", terminated)
    stopped = lab.cli(f"run {lab.study_file(experiments='switch')} --out", "my run")
    assert (stopped.code, stopped.out) == (143, "")
    assert stopped.err.endswith(f"In {Path.cwd()}:\n  voiceswitch run small.yaml --out 'my run'\n")
    assert lab.cli("", *shlex.split(stopped.err.splitlines()[-1])[1:]).code == 0
    assert len(lab.sampled) == SWITCH
    vs.run("my run")
    assert signal.getsignal(signal.SIGTERM) is handler


@pytest.mark.skipif(os.name != "posix", reason="sends SIGTERM")
def test_sigterm_keeps_the_verdicts_of_a_file(lab, monkeypatch):
    asked = []

    def label(prompt, response):
        asked.append(response)
        if len(asked) == 3:
            signal.raise_signal(signal.SIGTERM)
        return 0

    monkeypatch.setattr(scoring, "make_judge", lambda *_, **__: FunctionJudge("disclaimer", label))
    Path("in.csv").write_text("response\na\nb\nc\n")
    stopped = lab.cli("score in.csv --out out.csv")
    assert (stopped.code, stopped.err.splitlines()[-1]) == (143, "  voiceswitch score in.csv --out out.csv")
    log = lines(lab.cli("score in.csv --out out.csv").err)
    assert log[:6] == [
        "Reading in.csv.",
        "in.csv is read as responses in 'response', with no prompts.",
        "Responses: 3, of which 0 are empty. The first:",
        "  prompt:   (none)",
        "  response: a",
        "Judging with function:disclaimer: 1 response.",
    ]
    assert log[7] == "Writing out.csv: 3 rows."
    assert asked == ["a", "b", "c", "c"]


def test_what_an_earlier_version_stored_as_rejected_for_credit_is_asked_again(lab):
    whole = lab.run(experiments="switch", reps=1).responses
    key = lab.judged[0][1]
    reason = "rejected: Error code: 400 - Your credit balance is too low"
    judged = f"FROM labels WHERE response = '{key}'"
    query("run", f"INSERT INTO failures SELECT DISTINCT response, judge, version, '{reason}' {judged}")
    query("run", f"DELETE {judged}")
    lab.judged.clear()
    assert lab.run(experiments="switch", reps=1).responses.equals(whole)
    assert lab.judged == [("bundled", key)]
