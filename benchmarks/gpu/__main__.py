"""All there is to learn from a borrowed GPU, offline and on random weights, in under eight minutes.

python benchmarks/gpu [--wheels FOLDER] [--out FOLDER]. It needs a checkout, and no installation: see docs/gpu.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# Each part's share of the time. It has a process of its own, since one error in a kernel spoils all later work there.
PARTS = {"check_tests": 0.3, "check_speed": 0.3, "check_judge": 0.15, "check_study": 0.25}


def environment(wheels, scratch, device):
    folders = [ROOT / "src", ROOT / "tests", ROOT / "benchmarks" / "speed"]
    if wheels:
        files = sorted(wheels.glob("*.whl"))
        if not files:
            sys.exit(f"{wheels} holds no wheels. docs/gpu.md says how to fetch them.")
        folders.append(scratch / "packages")
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
        if subprocess.run([*install, "--target", folders[-1], *files]).returncode:
            sys.exit(f"The wheels in {wheels} cannot be installed. Fetch them for this machine's Python.")
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    path = os.pathsep.join(filter(None, [*map(str, folders), *inherited]))
    graphs = str(int(device.startswith("cuda")))
    settings = {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1", "VOICESWITCH_CUDA_GRAPHS": graphs}
    return os.environ | settings


def run_part(part, options, variables, scratch, seconds):
    """Its rows of the table, with one more if it did not end well. Those that it wrote before that are kept."""
    name = part.removeprefix("check_")
    rows_file = scratch / f"{name}.jsonl"
    rows_file.touch()
    task = {"device": options.device, "tiny": options.tiny, "rows": str(rows_file), "out": str(options.out)}
    command = [sys.executable, HERE / f"{part}.py", json.dumps(task)]
    log = options.out / f"{name}.log"
    with log.open("w") as output:
        try:
            done = subprocess.run(command, cwd=scratch, env=variables, stdout=output, stderr=output, timeout=seconds)
            failure = last_line(log) if done.returncode else None
        except subprocess.TimeoutExpired:
            failure = f"not done in {seconds:.0f} s"
    rows = [[name, *json.loads(line)] for line in rows_file.read_text().splitlines()]
    if failure:
        rows.append([name, f"see {log.name}", failure, False])
    return rows


def last_line(log):
    lines = log.read_text(errors="replace").strip().splitlines()
    return lines[-1][:150] if lines else "ended without a word"


def table(rows):
    cells = [["Part", "Measure", "Result"], ["---"] * 3]
    for part, measure, result, passed in rows:
        cells.append([part, measure, result if passed else f"FAILED: {result}"])
    part_width, measure_width, _ = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = [f"| {part:{part_width}} | {measure:{measure_width}} | {result} |" for part, measure, result in cells]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--wheels", type=Path, help="a folder of wheels for the packages that this Python lacks")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="for the table, the logs and the profile")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that the command works")
    parser.add_argument("--only", choices=[part.removeprefix("check_") for part in PARTS], nargs="+")
    parser.add_argument("--seconds", type=float, default=460, help="the time limit, over all parts")
    options = parser.parse_args()
    options.out = options.out.resolve()
    options.out.mkdir(parents=True, exist_ok=True)
    waiting = [part for part in PARTS if not options.only or part.removeprefix("check_") in options.only]

    start, rows = time.monotonic(), []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        variables = environment(options.wheels, Path(folder), options.device)
        while waiting:
            seconds_left = options.seconds - (time.monotonic() - start)
            share = PARTS[waiting[0]] / sum(PARTS[part] for part in waiting)  # what one leaves, the others get
            part = waiting.pop(0)
            print(f"{time.monotonic() - start:3.0f} s: {part.removeprefix('check_')}", flush=True)
            rows += run_part(part, options, variables, Path(folder), share * seconds_left)
    passed = all(row[-1] for row in rows)
    rows.append(["all", "time", f"{time.monotonic() - start:.0f} s", True])
    (options.out / "table.md").write_text(table(rows) + "\n", "utf-8")
    print(f"\n{table(rows)}\n\n{'Passed' if passed else 'Failed'}. The logs are in {options.out}.")
    sys.exit(0 if passed else 1)


main()
