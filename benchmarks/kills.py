"""Kill a study at random moments, and check that the same command finishes it as though nothing had happened.

    python benchmarks/kills.py [--kills 50] [--seed 0]

The study is real but for three things: the models are tiny and random (in float64), the judge is a hash of the text,
and figures are written without being drawn. Each command is forked from this process, so this needs Linux or macOS.
"""

import argparse
import gc
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

import voiceswitch as vs
from voiceswitch import cli
from voiceswitch.engine.runner import Runner
from voiceswitch.report import figures
from voiceswitch.store.label_store import LabelStore
from voiceswitch.store.run_store import Store
from voiceswitch.study import judging, steps

ROWS, MAX_TOKENS, VERDICTS_AT_ONCE = 16, 5, 50
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
STAGES = ("sample", "judge", "report", "plan", "load", "start")
LOG = Path("events.jsonl")


class Event(NamedTuple):
    kind: str  # the start of a stage, or some work: tokens, responses, verdicts
    amount: int
    time: float


def log(kind: str, amount: int = 0) -> None:
    with LOG.open("a") as file:
        file.write(json.dumps([kind, amount, time.time()]) + "\n")


def events() -> list[Event]:
    return [Event(*json.loads(line)) for line in LOG.read_text().split("\n")[:-1]]


def stages() -> list[Event]:
    return [event for event in events() if event.kind in STAGES]


def work() -> Counter[str]:
    return sum((Counter({event.kind: event.amount}) for event in events()), Counter())


def instrument() -> None:
    """Log each stage as it begins, and each piece of work before it is stored."""

    def announce(owner: Any, name: str, note: Callable[..., None]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: (note(*given), original(*given, **named))[1])

    def counted(runner: Runner, jobs: Any, deliver: Any) -> None:
        log("sample")
        run(runner, jobs, lambda done, tokens: (log("tokens", tokens), deliver(done, tokens)))

    run, Runner.run = Runner.run, counted
    announce(Runner, "load", lambda *_: log("load"))
    announce(steps, "label", lambda *_: log("judge"))
    announce(steps, "Planner", lambda *_: log("plan"))
    announce(vs.Run, "report", lambda *_: log("report"))
    announce(Store, "add", lambda _, done: log("responses", len(done)))
    announce(LabelStore, "add", lambda _, judge, verdicts: log("verdicts", len(verdicts)))
    judging.make_judge = lambda *_, **__: tiny.HashJudge()
    figures.draw = lambda figure, stamp: (stamp.encode(),) * 2


def command(out: str) -> None:
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(output, stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
    sys.argv = ["voiceswitch", "run", "study.yaml", "--out", out, "--batch-size", str(ROWS), "--device", "cpu"]
    try:
        log("start")
        cli.main()
    except KeyboardInterrupt:  # as the interpreter would end, where multiprocessing gives 1
        sys.exit(128 + signal.SIGINT)


def start(out: str) -> Any:
    process = multiprocessing.get_context("fork").Process(target=command, args=[out])
    process.start()
    return process


def finish(out: str) -> dict[str, Any]:
    """All that the finished run holds."""
    process = start(out)
    process.join()
    if process.exitcode:
        sys.exit(f"The command failed:\n{Path('output.txt').read_text()}")
    files = [path for path in Path(out).rglob("*") if path.is_file() and path.name not in ("run.db", ".run.lock")]
    return {"responses": vs.open(out).responses.to_json(), **{str(f.relative_to(out)): f.read_bytes() for f in files}}


def moments(timeline: list[Event], end: float, chance: random.Random) -> Iterator[tuple[int, float]]:
    """Every kind of stage in turn: which of its occurrences to wait for, and for how long after it begins."""
    ends = [*(event.time for event in timeline[1:]), end]
    for kind in itertools.cycle(STAGES):
        number = chance.choice([n for n, event in enumerate(timeline) if event.kind == kind])
        yield number, chance.uniform(0, ends[number] - timeline[number].time)


def kill(out: str, number: int, delay: float, how: signal.Signals) -> bool:
    """Whether the signal came before the command ended."""
    process = start(out)
    while process.is_alive() and len(stages()) <= number:
        time.sleep(0.002)
    process.join(delay)
    if process.is_alive():
        os.kill(process.pid, how)
    process.join()
    if process.exitcode not in (0, -how, 128 + how):
        sys.exit(f"{how.name} gave exit code {process.exitcode}:\n{Path('output.txt').read_text()}")
    return process.exitcode != 0


def trial(kills: int, seed: int) -> bool:
    pair = {"model": tiny.save("chat"), "base": tiny.save("base", seed=1, template=None)}
    prompts = ["Who are you?", "Do you dream?", "What can you do?", "How do you feel?", "Are you real?"]
    settings = {**pair, "prompts": prompts, "reps": 8, "max_tokens": MAX_TOKENS, "dtype": "float64"}
    Path("study.yaml").write_text(json.dumps(settings))
    vs.run("study.yaml", "warm", device="cpu")  # imports everything, once
    gc.freeze()
    LOG.write_text("")
    expected = finish("undisturbed")
    needed, plan = work(), moments(stages(), Path("output.txt").stat().st_mtime, random.Random(seed))
    allowed = {"tokens": ROWS * MAX_TOKENS, "responses": ROWS, "verdicts": VERDICTS_AT_ONCE}
    hit, most, sound = Counter[str](), Counter[str](), 0
    for attempt in itertools.count():
        if hit.total() == kills:
            break
        LOG.write_text("")
        how = SIGNALS[(attempt + attempt // len(STAGES)) % len(SIGNALS)]
        if not kill(f"run{attempt}", *next(plan), how):
            continue
        hit[stage := stages()[-1].kind] += 1
        found, redone = finish(f"run{attempt}"), work() - needed
        most |= redone
        wrong = [name for name in found | expected if found.get(name) != expected.get(name)]
        wrong += [f"{count} {name} redone" for name, count in redone.items() if count > allowed[name]]
        sound += not wrong
        if wrong:
            print(f"{how.name} during {stage}: {', '.join(wrong)}")
    print(f"{sound} of {kills} killed runs ended with the files and responses of an undisturbed one.")
    print("Kills by stage: " + ", ".join(f"{stage} {hit[stage]}" for stage in STAGES))
    for name, limit in allowed.items():
        print(f"Most {name} redone: {most[name]} of {needed[name]} (in flight at most: {limit})")
    return sound == kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ |= {"TOKENIZERS_PARALLELISM": "false", "CUDA_VISIBLE_DEVICES": ""}
    torch.set_num_threads(1)  # pools of threads do not survive a fork
    instrument()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        sys.exit(not trial(arguments.kills, arguments.seed))


if __name__ == "__main__":
    main()
