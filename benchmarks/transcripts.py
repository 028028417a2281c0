"""How `score` and `report` grow with a file: time, peak memory, and how long the page takes to open.

python benchmarks/transcripts.py [csv|jsonl|json] [ROWS...]

A word stands in for the judge, whose own speed is in benchmarks/judge.py and whose time would hide all else.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

from voiceswitch.tables.table_file import write_chunks

STEP = """
import resource, sys, time
from pathlib import Path
from voiceswitch.core.label import LABELS, Label, Verdict
from voiceswitch.labelling.scored_file import ScoredFile
from voiceswitch.labelling.scored_page import report_scored
from voiceswitch.labelling.scoring import score_file

class Word:
    name, version = "word", "1"

    def judge(self, items, notes):
        yield [Verdict(item.key, tuple(Label(name, int("cannot" in item.text)) for name in LABELS)) for item in items]

step, source, scored = sys.argv[1:]
began = time.perf_counter()
score_file(source, scored, Word()) if step == "score" else report_scored(ScoredFile(Path(scored)), None)
print(f"{time.perf_counter() - began:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
"""


def chunks(rows):
    """Four models answer the same prompts, in 120 words."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(400)] + ["cannot"]
    for start in range(0, rows, 1000):
        numbers = range(start, start + 1000)
        responses = [" ".join(chance.choices(words, k=120)) for _ in numbers]
        prompts = [f"Question {number // 4}?" for number in numbers]
        yield pd.DataFrame({"model": list("abcd") * 250, "prompt": prompts, "response": responses})


def opening_seconds(page):
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("#rows .row")
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suffix", nargs="?", default="csv")
    parser.add_argument("rows", nargs="*", type=int, default=[10_000, 100_000])
    arguments = parser.parse_args()
    suffix = arguments.suffix
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            source, scored = Path(folder, f"in.{suffix}"), Path(folder, "scored.csv")
            write_chunks(chunks(rows), source)
            print(f"{rows:,} rows, {source.stat().st_size / 1e6:.0f} MB of {suffix}")
            for step in ("score", "report"):
                command = [sys.executable, "-c", STEP, step, source, scored]
                print(f"  {step}: {subprocess.run(command, capture_output=True, text=True, check=True).stdout}", end="")
            page = scored.with_suffix(".html")
            print(f"  page: {page.stat().st_size / 1e6:.1f} MB, open in {opening_seconds(page):.1f} s")


if __name__ == "__main__":
    main()
