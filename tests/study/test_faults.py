import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from study.lab import SWITCH, files_of, query, read_only_copy, results_of

import voiceswitch as vs
from voiceswitch.store.folder import writing_run

posix = pytest.mark.skipif(os.name != "posix", reason="the fault is staged with POSIX calls")
QUICK = {"experiments": "switch", "reps": 1}
COMMANDS = ["run run", "report run", "export run --out a.csv", "label run --out a.csv"]


@contextmanager
def files_up_to(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@posix
@pytest.mark.parametrize("size", [1000, 80_000])
def test_a_full_disk_stops_the_run_and_the_same_command_finishes_it(lab, size):
    whole = lab.run("whole", experiments="switch")
    with files_up_to(size), pytest.raises(vs.VoiceswitchError, match="Free some space"):
        lab.run(experiments="switch")
    assert lab.run(experiments="switch").responses.equals(whole.responses)
    assert results_of("run") == results_of("whole")


@posix
def test_a_full_disk_leaves_the_earlier_report_and_export(lab):
    lab.run(experiments="switch")
    lab.cli("export run --out run/a.csv")
    before = files_of("run")
    with files_up_to(3000):
        for command in ("report run", "export run --out run/a.csv"):
            assert "Free some space" in lab.cli(command).err
    assert files_of("run") == before


@posix
def test_a_read_only_run_can_be_read_and_says_that_it_cannot_be_written(lab):
    lab.run(experiments="switch")
    with read_only_copy("run") as folder:
        before = files_of(folder)
        run = vs.open(folder)
        assert len(run.responses) == SWITCH
        with pytest.raises(vs.VoiceswitchError, match=r"Cannot write .* Permission denied"):
            run.report()
        for out in (folder, folder / "figures/new"):
            with pytest.raises(vs.VoiceswitchError, match="Cannot write to"), writing_run(out):
                pass
        assert files_of(folder) == before


def test_a_second_process_is_kept_out_but_may_read(lab):
    lab.run(**QUICK)
    holder = "import filelock\nwith filelock.FileLock('run/.run.lock'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        refused, exported = lab.cli("run run --reps 2"), lab.cli("export run --out a.csv")
        other.kill()
    assert (refused.code, exported.code, vs.open("run").study.reps) == (1, 0, 1)
    assert "Another process is writing" in refused.err
    assert lab.cli("run run --reps 2").code == 0  # a lock dies with its process


def execute(statement):
    return lambda path: query(path.parent, statement)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_bytes(b"not a database" * 99), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x")), "is damaged"),
        (execute("UPDATE facts SET value = '{oops' WHERE name LIKE 'model/%'"), "is damaged"),
        (execute("PRAGMA user_version = 3"), "from a newer voiceswitch"),
    ],
)
def test_a_damaged_or_newer_run_is_refused_and_left_alone(lab, harm, message):
    lab.run(**QUICK)
    harm(Path("run/run.db"))
    before = files_of("run")
    for command in COMMANDS:
        printed = lab.cli(command)
        assert (printed.code, message in printed.err) == (1, True), command
    assert files_of("run") == before


def test_a_damaged_plan_is_named_and_the_same_command_makes_it_again(lab):
    rows = lab.run(**QUICK).responses
    query("run", "UPDATE plans SET outline = '{oops'")
    assert "is damaged" in lab.cli("report run").err
    assert lab.run(**QUICK).responses.equals(rows)


def test_damaged_reports_and_directions_are_written_again(lab):
    lab.run(experiments="steering")
    before = files_of("run")
    for name in before.keys() - {"run.db", "study.yaml", ".run.lock"}:
        Path("run", name).write_text("oops")
    assert lab.cli("report run").code == 0
    assert files_of("run") == before


def test_a_folder_that_is_not_a_run_is_left_alone(lab):
    Path("run").mkdir()
    Path("run/study.yaml").write_text("reps: 1")
    for command in [f"run {lab.model} --out run", "run run/study.yaml --out run/study.yaml", *COMMANDS[1:]]:
        assert "is not a run" in lab.cli(command).err
    assert files_of("run") == {"study.yaml": b"reps: 1"}


def test_no_command_overwrites_its_input_or_writes_where_a_report_would_remove_it(lab):
    lab.run(experiments="steering")
    before = files_of("run")
    for command in (
        "run run --direction run/directions/chat/disclaimer.safetensors --refit",
        "export run --out run/results.json",
        "export run --out run/tables/mine.csv",
        "label run --out run/tables/mine.csv",
    ):
        assert "anew with each report" in lab.cli(command).err
    assert lab.cli("export run --out run/run.db").code == 1
    assert files_of("run") == before


def test_an_edited_study_file_in_a_run_keeps_its_comments(lab):
    lab.run(**QUICK)
    file = Path("run/study.yaml")
    edited = file.read_text("utf-8").replace("\nreps: 1\n", "\nreps: 2  # for power\n")
    file.write_text(edited, "utf-8")
    assert vs.run(file).study.reps == 2
    assert file.read_text("utf-8") == edited


@posix
def test_a_killed_study_ends_with_the_same_results():
    script = Path(__file__).parents[2] / "benchmarks/kills.py"
    done = subprocess.run([sys.executable, script, "--kills", "3"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 of 3" in done.stdout
