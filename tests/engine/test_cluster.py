"""Ray, on the loopback address only."""

import signal
import socket
import sqlite3
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

import voiceswitch as vs
from voiceswitch.core.formats import Rendered
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine.backends import cluster
from voiceswitch.engine.backends.cluster import ClusterBackend, chunks, shares
from voiceswitch.engine.backends.worker_pool import Share
from voiceswitch.models.hub import Source
from voiceswitch.store.run_store import Store

ray = pytest.importorskip("ray")
INFO = ModelInfo("tiny", "commit", "float64", "llama", 4, 32, 512)


def trials(counts):
    return [
        Trial(INFO, Rendered("", (prompt, 7), ()), Sampling(4, 1.0, 1.0), rep)
        for rep in range(max(counts))
        for prompt, count in enumerate(counts)
        if rep < count
    ]


@pytest.mark.parametrize(
    ("counts", "workers", "rows", "sizes"),
    [
        ([10] * 40, 2, 25, [50] * 8),
        ([10] * 40, 2, 1024, [200, 200]),
        ([100], 4, 1024, [25] * 4),
        ([1], 8, 64, [1]),
    ],
)
def test_chunks_are_wide_and_keep_every_worker_busy(counts, workers, rows, sizes):
    assert [len(chunk) for chunk in chunks(trials(counts), workers, rows)] == sizes


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 8), min_size=1, max_size=40), st.integers(1, 4), st.integers(4, 9))
def test_chunks_hold_each_job_once_and_a_prompt_whole(counts, workers, rows):
    jobs = trials(counts)
    parts = chunks(jobs, workers, rows)
    assert Counter(job for part in parts for job in part) == Counter(jobs)
    if len(jobs) >= workers * rows * 2:
        assert all(len(part) >= rows for part in parts[:-1])
        assert sum(len({job.prompt for job in part}) for part in parts) == len(counts)


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("auto", [Share(8, 1)] * 2),
        ("cuda", [Share(8, 1)] * 2),
        ("spread", [Share(16, 2)]),
        ("cpu", [Share(8, 0), Share(8, 0), Share(2, 0)]),
    ],
)
def test_there_is_a_worker_for_each_gpu(device, expected):
    assert shares([{"CPU": 16.0, "GPU": 2.0}, {"CPU": 2.0}, {"memory": 1e9}], device) == expected


def test_a_cluster_without_what_is_asked_for_is_refused():
    with pytest.raises(vs.VoiceswitchError, match="Ray sees none"):
        shares([{"CPU": 4.0}], "cuda")
    with pytest.raises(vs.VoiceswitchError, match="offers no cores"):
        shares([{}], "auto")


def test_bad_addresses_and_devices_are_refused_before_ray_starts():
    with pytest.raises(vs.VoiceswitchError, match="CUDA_VISIBLE_DEVICES"):
        ClusterBackend("auto", "cuda:1")
    for address in ("atuo", "127.0.0.1:port"):
        with pytest.raises(vs.VoiceswitchError, match="is not an address"):
            ClusterBackend(address)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(vs.VoiceswitchError, match="No Ray cluster answers"):
            ClusterBackend(f"127.0.0.1:{deaf.getsockname()[1]}")
    assert not ray.is_initialized()


def test_a_worker_of_another_version_is_refused():
    with pytest.raises(vs.VoiceswitchError, match=r"Install 0\.0\.1 on every machine"):
        cluster.Worker().start("cpu", None, False, "0.0.1")


def test_a_study_on_two_workers_that_loses_one_equals_a_local_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *a, **k: tiny.HashJudge())
    study = vs.Study(
        model=tiny.save(tmp_path / "model"), dtype="float64", max_tokens=8, self_reference_prompts=10, reps=6
    )
    local = vs.run(study, tmp_path / "local", device="cpu")

    backends, killed, delivered, add, wait = [], [], [], Store.add, ray.wait

    class Observed(ClusterBackend):
        def run(self, source, jobs, deliver):
            if not backends:
                backends.append(self)
                assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
                assert not any("dashboard.py" in " ".join(child.cmdline()) for child in psutil.Process().children())
                with pytest.raises(vs.VoiceswitchError, match="Cannot load") as refusal:
                    super().run(Source(str(tmp_path), "commit"), trials([1]), deliver)
                assert refusal.type is vs.VoiceswitchError
            super().run(source, jobs, deliver)

    def wait_and_kill_once(calls, **options):
        if delivered and not killed:  # chunks have just been handed out
            killed.extend(worker for worker, _ in backends[0]._pool._busy.values())
            ray.kill(killed[0].actor)
        return wait(calls, **options)

    def counted(store, done, **options):
        delivered.extend(key for key, _ in done)
        add(store, done, **options)

    monkeypatch.setenv("RAY_worker_niceness", "0")  # at Ray's default they starve on a busy machine
    monkeypatch.setattr(cluster, "shares", lambda *_: [Share(0, 0)] * 2)
    monkeypatch.setattr(cluster, "ClusterBackend", Observed)
    monkeypatch.setattr(ray, "wait", wait_and_kill_once)
    monkeypatch.setattr(Store, "add", counted)
    handler = signal.getsignal(signal.SIGTERM)
    spread = vs.run(study, tmp_path / "ray", device="cpu", ray="auto", batch_size=8)

    assert signal.getsignal(signal.SIGTERM) is handler
    _, on_ray = capsys.readouterr().err.split("on 2 Ray workers.\n")
    assert "model: cpu, float64, fast path.\n" in on_ray and "Sampling model: finished" in on_ray

    assert killed and not ray.is_initialized()
    with closing(sqlite3.connect(tmp_path / "local" / "run.db")) as database:
        stored = [key for (key,) in database.execute("SELECT key FROM responses UNION ALL SELECT key FROM readings")]
    assert sorted(delivered) == sorted(stored)
    assert spread.responses["arm"].nunique() > 1
    pd.testing.assert_frame_equal(spread.responses, local.responses)
    for name, direction in local.directions.items():
        np.testing.assert_array_equal(spread.directions[name].vector, direction.vector)


class DoomedRay:
    """Stands in for Ray, with workers that die whenever one method is called."""

    exceptions = ray.exceptions

    def __init__(self, fatal):
        self.fatal, self.hired = fatal, 0

    def is_initialized(self):
        return True

    def nodes(self):
        return [{"Alive": True, "Resources": {"CPU": 1}}, {"Alive": False, "Resources": {"GPU": 1}}]

    def remote(self, **_):
        self.hired += 1
        methods = {name: SimpleNamespace(remote=lambda *_, name=name: name) for name in ("start", "run")}
        return lambda _: SimpleNamespace(remote=lambda: SimpleNamespace(**methods))

    def wait(self, calls, timeout):
        return calls[:1] if self.fatal else [], []

    def get(self, call):
        if call == self.fatal:
            raise ray.exceptions.ActorDiedError

    def kill(self, _actor):
        pass


@pytest.mark.parametrize(
    ("fatal", "hired", "message"),
    [("run", 4, "died 3 times on the same jobs"), ("start", 3, "fails to start"), (None, 1, "No Ray worker could")],
)
def test_workers_are_not_replaced_for_ever(fatal, hired, message, monkeypatch):
    doomed = DoomedRay(fatal)
    monkeypatch.setattr(cluster, "import_extra", lambda *_: doomed)
    with closing(ClusterBackend("auto")) as backend, pytest.raises(vs.VoiceswitchError, match=message):
        backend.run(Source("tiny", "commit"), trials([2]), None)
    assert doomed.hired == hired
