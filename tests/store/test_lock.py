"""Writers are kept apart, and a dead one's place is taken, whatever the disk's locks do."""

import errno
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.job import Response
from voiceswitch.core.label import Label, Verdict
from voiceswitch.store import lock
from voiceswitch.store.folder import reading_run, writing_run
from voiceswitch.store.label_cache import open_label_cache

fcntl = pytest.importorskip("fcntl")
RESULT = [("a", Response("x", [1], "stop"))]


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK], ids=["locks", "ENOSYS", "ENOLCK"])
def disk(request, monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param:
        monkeypatch.setattr(fcntl, "flock", refuse)
    return tmp_path


@pytest.fixture(params=["run", "score"])
def writer(request, disk):
    """A marker's place, and a block that holds it and gives a way to write."""

    @contextmanager
    def run():
        with writing_run(disk) as store:
            yield lambda: store.add(RESULT, set())

    @contextmanager
    def score():
        with open_label_cache(disk / "v.db", "judge 1") as cache:
            yield lambda: cache.store([Verdict("a", (Label("disclaimer", 1),))])

    if request.param == "run":
        return SimpleNamespace(marker=disk / ".run.writer", writing=run)
    return SimpleNamespace(marker=disk / ".v.db.writer", writing=score)


@pytest.fixture
def time(monkeypatch):
    """Waiting takes none. `meanwhile` is what happens in each wait."""
    fake = SimpleNamespace(waited=0, meanwhile=lambda: None)

    def sleep(seconds):
        fake.waited += seconds
        fake.meanwhile()

    monkeypatch.setattr(lock, "time", SimpleNamespace(sleep=sleep))
    return fake


@pytest.mark.parametrize("left", ["node7 12 ab\n....", ""])
def test_a_job_that_was_killed_on_another_node_is_taken_over(writer, time, left, capsys):
    writer.marker.write_text(left)
    with writer.writing() as write:
        write()
    assert time.waited == 60
    assert "Waiting up to 60 s" in capsys.readouterr().err
    assert not writer.marker.exists()


def test_a_dead_process_of_this_machine_is_not_waited_for(writer, time):
    with subprocess.Popen(["true"]) as dead:
        pass
    writer.marker.write_text(f"{socket.gethostname()} {dead.pid} ab\n")
    with writer.writing() as write:
        write()
    assert time.waited == 0


def test_a_live_writer_on_another_node_is_named_and_left_alone(writer, time):
    writer.marker.write_text("node7 12 ab\n")
    time.meanwhile = lambda: time.waited == 15 and writer.marker.write_text("node7 12 ab\n.")
    with pytest.raises(VoiceswitchError, match=r"Another process .*process 12 on node7"), writer.writing():
        pass
    assert writer.marker.read_text() == "node7 12 ab\n."


def test_a_writer_shows_that_it_lives(writer, time, monkeypatch):
    beats = []

    @contextmanager
    def repeating(beat, seconds):
        beats.append(beat)
        yield

    monkeypatch.setattr(lock, "repeating", repeating)
    time.meanwhile = lambda: beats[0]()
    with writer.writing() as write:
        with pytest.raises(VoiceswitchError, match="Another process"), writer.writing():
            pass
        write()


def test_a_writer_that_stood_still_and_was_replaced_writes_no_more(writer):
    with pytest.raises(VoiceswitchError, match="no longer holds"), writer.writing() as write:
        writer.marker.write_text("node7 12 ab\n")
        write()
        pytest.fail("It wrote.")
    assert writer.marker.read_text() == "node7 12 ab\n"


def test_what_an_earlier_versions_lock_left_is_no_obstacle(disk):
    (disk / ".run.lock").write_text("12\nnode7\n")
    with writing_run(disk) as store:
        store.add(RESULT, set())
        with reading_run(disk) as reader:
            assert reader.stored(["a"]) == {"a"}


KILLED_IN_A_WRITE = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.execute("DELETE FROM responses")
database.executemany("INSERT INTO responses (key, text) VALUES (?, ?)", [(n, "x" * 999) for n in range(999)])
os._exit(9)
"""


def test_without_locks_only_the_writer_undoes_a_write_that_was_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr("voiceswitch.store.database.has_locks", lambda folder: False)
    with writing_run(tmp_path) as store:
        store.add(RESULT, set())
    subprocess.run([sys.executable, "-c", KILLED_IN_A_WRITE, tmp_path / "run.db"])
    with pytest.raises(VoiceswitchError, match="has no locks") as refusal, reading_run(tmp_path):
        pass
    assert isinstance(refusal.value.__cause__, sqlite3.Error) and (tmp_path / "run.db-journal").exists()
    with writing_run(tmp_path) as store:
        assert store.response_keys() == {"a"}
