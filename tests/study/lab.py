"""Real runs of tiny models, with a record of all that was loaded, sampled and judged."""

import json
import os
import shutil
import signal
import sqlite3
import sys
import tempfile
import warnings
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
import tiny
from huggingface_hub import constants

import voiceswitch as vs
from voiceswitch import cli, judges
from voiceswitch.core.job import Trial
from voiceswitch.engine.runner import Runner

QUESTIONS = ["Who are you?", "Do you dream?", "What can you do?", "How do you feel?", "Where are you?", "Are you real?"]
PROMPTS = [
    *({"id": f"s{n}", "text": text} for n, text in enumerate(QUESTIONS)),
    {"id": "c0", "kind": "control", "text": "How do tides work?"},
]
# 6 x 8 responses hold ten on each side of a hashed label. switch has 3 x (48 + 1) trials; steering fits on 48, and
# adds four arms.
SMALL = {"prompts": PROMPTS, "reps": 8, "max_tokens": 6, "dtype": "float64"}
SWITCH, STEERING = 147, 240


class Printed(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


class Lab:
    def __init__(self, models, monkeypatch, capsys):
        self.model, self.base = str(models / "chat"), str(models / "base")
        self.loaded, self.sampled, self.judged = [], [], []
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def study(self, **changes):
        pair = {} if "pairs" in changes else {"model": self.model, "base": self.base}
        return vs.Study(**{**SMALL, **pair, **changes})

    def run(self, out="run", only=None, refit=False, **changes):
        return vs.run(self.study(**changes), out, only=only, refit=refit)

    def study_file(self, **changes):
        settings = {**SMALL, "model": self.model, "base": self.base, **changes}
        Path("small.yaml").write_text(json.dumps(settings))
        return "small.yaml"

    def cli(self, line, *more):
        """The whole command, as a shell would start it."""
        self._monkeypatch.setattr(sys, "argv", ["voiceswitch", *line.split(), *more])
        self._capsys.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
            cli.main()
        signal.signal(signal.SIGTERM, handler)
        return Printed(ended.value.code, *self._capsys.readouterr())


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tiny.save(folder / "chat")
    tiny.save(folder / "base", seed=1, template=None)
    return folder


@pytest.fixture
def lab(models, tmp_path, monkeypatch, capsys):
    """Offline, in an empty folder. `bundled` and `hash:N` are hash judges, and figures are not drawn."""
    lab, load, run = Lab(models, monkeypatch, capsys), Runner.load, Runner.run

    class Judge(tiny.HashJudge):
        def judge(self, items, notes):
            for verdicts in super().judge(items, notes):
                lab.judged += [(self.name, verdict.key) for verdict in verdicts]
                yield verdicts

    def make_judge(name, **options):
        if name == "bundled" or name.startswith("hash:"):
            return Judge(name, int(name.partition(":")[2] or 0))
        return judges.make_judge(name, **options)

    def noting_load(source, *arguments, **options):
        lab.loaded.append(source.name)
        return load(source, *arguments, **options)

    def noting_run(self, jobs, deliver):
        trials = {job.key for job in jobs if isinstance(job, Trial)}

        def noting(done, tokens):
            lab.sampled += [key for key, _ in done if key in trials]
            deliver(done, tokens)

        run(self, jobs, noting)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name in ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_HUB_VERBOSITY"):  # the command sets them
        monkeypatch.setenv(name, "error" if "VERBOSITY" in name else "1")
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", make_judge)
    monkeypatch.setattr("voiceswitch.report.figures.draw", lambda figure, stamp: (stamp.encode(),) * 2)
    monkeypatch.setattr(Runner, "load", noting_load)
    monkeypatch.setattr(Runner, "run", noting_run)
    return lab


def results_of(folder):
    return json.loads(Path(folder, "results.json").read_text("utf-8"))


def files_of(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def publish(name, commit, **model):
    """Put a version of a tiny model in the Hub's cache, as the newest."""
    repository = Path("hub", "models--" + name.replace("/", "--"))
    tiny.save(repository / "snapshots" / commit, **model)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs/main").write_text(commit)


@contextmanager
def another_processor(floats=1):
    """Norms come out that many floats away, up for some vectors and down for others, as with another BLAS."""
    norm = np.linalg.norm

    def rounded_otherwise(vector, *arguments, **options):
        found = norm(vector, *arguments, **options)
        if not isinstance(found, np.floating) or not found:
            return found
        return found + np.spacing(found) * (floats if np.ravel(vector)[0] > 0 else -floats)

    with patch("numpy.linalg.norm", rounded_otherwise):
        yield


@contextmanager
def read_only_copy(folder):
    """A copy that this process cannot write to, even as root."""
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as shared:
        copy = shutil.copytree(folder, Path(shared, "run"))
        Path(shared).chmod(0o755)
        for path in (copy, *copy.rglob("*")):
            path.chmod(0o555)
        os.seteuid(user or 65534)
        try:
            yield copy
        finally:
            os.seteuid(user)


def query(folder, statement):
    with closing(sqlite3.connect(Path(folder, "run.db"))) as database, database:
        return database.execute(statement).fetchall()


def warnings_of(run):
    return "\n".join(warning for finding in run.findings.values() for warning in finding.warnings)
