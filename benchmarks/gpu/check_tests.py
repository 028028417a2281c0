"""The tests that need a GPU. Without one they are collected and skipped."""

import importlib.util
import os
import re
from collections import Counter

import pytest
from task import ON_CUDA, ROOT, note

# Other files may import packages that the machine lacks.
MARKED = re.compile(rb"families\.(DEVICES|GPU)|mark\.gpu")
FILES = [file for file in sorted(ROOT.glob("tests/**/test_*.py")) if MARKED.search(file.read_bytes())]
MOST_WORKERS = 6  # tiny models leave the card idle, and each process takes half a gigabyte of it


class Outcomes:
    def __init__(self):
        self.counts = Counter()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1
        if report.failed:
            print(report.longreprtext)  # now, since the time limit may come before pytest's summary
            if self.counts["failed"] <= 5:
                note("test", report.nodeid.rpartition("/")[2], passed=False)


def main():
    arguments = ["-q", "-m", "gpu", "-p", "no:cacheprovider", "--tb=short", "--rootdir", ROOT, *FILES]
    if ON_CUDA and importlib.util.find_spec("xdist"):
        os.environ["OMP_NUM_THREADS"] = "2"
        arguments += ["--numprocesses=logical", f"--maxprocesses={MOST_WORKERS}"]
    os.environ.pop("VOICESWITCH_CUDA_GRAPHS")  # the tests of graphs ask for them
    outcomes = Outcomes()
    status = pytest.main(list(map(str, arguments)), plugins=[outcomes])
    counts = outcomes.counts
    result = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))
    some_ran = counts["passed" if ON_CUDA else "skipped"] > 0
    note("tests marked gpu", result, passed=status == 0 and some_ran)


main()
