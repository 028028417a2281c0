"""The engine's speed and memory: python benchmarks/speed [PART ...]. Run it on an idle machine."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import machine
import psutil
import stock
import torch
from transformers import AutoModelForCausalLM
from workload import SHAPES, Timing, after_prefix, gaussian, load, timed, trials

import voiceswitch as vs
from voiceswitch.engine import caches, prefill
from voiceswitch.engine.backends.local import LocalBackend
from voiceswitch.engine.caches import held_prefixes
from voiceswitch.models.hardware import choose_device, choose_dtype

HERE = Path(__file__).parent


def engine(runner, options):
    """Useful tokens a second, beside the machine's ceiling."""
    ours = timed(runner, trials(runner, options.responses, options.max_tokens))
    operations, reads = machine.throughput(runner.network.dtype, options.device), machine.bandwidth(options.device)
    limit = machine.ceiling(runner, ours, options.max_tokens, operations, reads)
    print(f"engine: {ours.tokens:,} tokens in {ours.seconds:.1f} s, {ours.speed:,.1f} tokens/s")
    print(f"machine: {operations / 1e9:,.0f} GFLOP/s, {reads / 1e9:.0f} GB/s")
    print(f"ceiling: {limit:,.1f} tokens/s, of which the engine reaches {ours.speed / limit:.0%}")
    return ours


def peer(runner, options):
    """Against repeng at its best batch size, with natural stops and at a forced length."""
    ours = engine(runner, options)
    jobs = trials(runner, 100, options.max_tokens)
    best = max(_repeng(runner, options, jobs, size) for size in options.peer_batches)
    print(f"natural stops: {ours.speed / best:.1f}x repeng")
    ours = timed(runner, trials(runner, options.responses, options.forced, forced=True))
    jobs = trials(runner, 100, options.forced, forced=True)
    best = max(_repeng(runner, options, jobs, size) for size in options.peer_batches[-2:])
    print(f"forced length of {options.forced}: {ours.speed:,.0f} tokens/s, {ours.speed / best:.1f}x repeng")


def _repeng(runner, options, jobs, batch):
    task = {
        "model": options.model,
        "dtype": runner.info.dtype,
        "device": options.device,
        "threads": torch.get_num_threads(),
        "layer": runner.info.middle_layer,
        "vector": gaussian(runner).vector.tolist(),
        "prompts": sorted((job.prompt.ids for job in jobs), key=lambda ids: (len(ids), ids)),
        "stop_ids": jobs[0].prompt.stop_ids,
        "max_tokens": jobs[0].sampling.max_tokens,
        "batch": batch,
    }
    command = [options.peer_python or _peer_environment(), HERE / "peer.py"]
    done = subprocess.run(command, input=json.dumps(task), text=True, stdout=subprocess.PIPE, check=True)
    theirs = Timing(**json.loads(done.stdout))
    print(f"  repeng, batch {batch}: {theirs.tokens:,} tokens in {theirs.seconds:.1f} s, {theirs.speed:,.0f} tokens/s")
    return theirs.speed


def _peer_environment():
    """repeng needs NumPy 1, so it gets an environment of its own, with our versions of torch and transformers."""
    import transformers

    folder = HERE.parents[1] / ".venv-peer"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pins = [f"torch=={torch.__version__.partition('+')[0]}", f"transformers=={transformers.__version__}"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pins, "repeng==0.4.0"], check=True)
        (folder / "ready").touch()
    return python


def llama(runner, options):
    """Against llama.cpp with a control vector, on a SmolLM2 model. Its programs must be on PATH."""
    import llama_peer  # it needs the test extra

    ours = engine(runner, options)
    jobs = trials(runner, options.responses, options.max_tokens)
    vector = gaussian(runner)
    for file_type in options.gguf_types:
        theirs = llama_peer.at_best_settings(options.model, file_type, vector, jobs, options.slots, options.gguf_folder)
        print(f"{ours.speed / theirs.speed:.2f}x llama-server in {file_type}")


def _in_turns(first, second, turns):
    """The second's speed over the first's in each turn. They take turns to start, since a shared machine drifts."""
    ratios = []
    for turn in range(turns):
        order = (second, first) if turn % 2 else (first, second)
        speeds = {work: work().speed for work in order}
        ratios.append(speeds[second] / speeds[first])
    return ratios


def vectors(runner, options):
    """A different vector in every row, against none, in many short turns."""
    unsteered = trials(runner, 96, 8, forced=True, steer=None, prompts=1)
    steered = trials(runner, 96, 8, forced=True, steer="each", prompts=1)
    ratios = _in_turns(partial(timed, runner, unsteered), partial(timed, runner, steered), 16)
    low, median, high = statistics.quantiles(ratios)
    print(f"a vector for each row: {median:.1%} of unsteered (quartiles {low:.1%} and {high:.1%})")


def prefix(runner, options):
    """The same 500 tokens before every prompt, as a long system prompt would be, against none."""
    jobs = trials(runner, options.responses, options.forced, forced=True)
    short = timed(runner, jobs).speed
    long = timed(runner, after_prefix(jobs, 500)).speed
    print(f"after a shared prefix of 500 tokens: {long:,.0f} tokens/s, against {short:,.0f}: {long / short:.0%}")


def choices(runner, options):
    """What each trick for an x86 processor is worth: the speed with it, over the speed without."""

    def compare(name, jobs, without):
        ratios = _in_turns(partial(without, jobs), partial(timed, runner, jobs), options.turns)
        print(f"{name}: {statistics.median(ratios):.2f}x")

    def with_setting(module, name, value, jobs):
        with patch.object(module, name, value):
            return timed(runner, jobs)

    unpacked = load(options.model, runner.info.dtype, options.device, packed=False)
    for rows, tokens in ((1, 12), (16, 12), (96, 8)):
        compare(f"packed layers, batch of {rows}", trials(runner, rows, tokens, forced=True), partial(timed, unpacked))
    fixed_shape = partial(with_setting, caches, "runs_on_x86", lambda _: False)
    for rows, tokens in ((96, 8), (48, 128)):
        compare(f"the in-place cache, {tokens} tokens", trials(runner, rows, tokens, forced=True), fixed_shape)
    every_prompt = vs.Study().prompts
    each_once = trials(runner, len(every_prompt), 16, forced=True, asked=every_prompt)
    compare("a shared prefix read once", each_once, partial(with_setting, prefill, "_WORTH_A_PASS", math.inf))
    after_500 = after_prefix(trials(runner, 120, 32, forced=True, prompts=10), 500)
    compare("a long shared prefix held once", after_500, partial(with_setting, held_prefixes, "_COST", math.inf))


def single(runner, options):
    """One row alone, against `generate`."""
    jobs, network = trials(runner, 1, 64, forced=True), _stock_network(runner, options.model, options.device)
    turns = [(timed(runner, jobs).speed, stock.generate(network, jobs).speed) for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    print(f"one row: {ours:.1f} tokens/s, generate {theirs:.1f}: {ours / theirs:.2f}x")


def study(runner, options):
    """The quick study, against its trials run arm by arm. The stock side can do some arms, and be scaled up."""
    arms, spent, run = defaultdict(list), Timing(0, 0.0), LocalBackend.run

    def recorded(backend, source, jobs, deliver):
        def counted(done, tokens):
            spent.tokens += tokens
            deliver(done, tokens)

        start = time.perf_counter()
        run(backend, source, jobs, counted)
        spent.seconds += time.perf_counter() - start
        sampled.update({job.key: job for job in jobs})

    sampled, LocalBackend.run = {}, recorded
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        rows = vs.run(vs.Study(dtype=runner.info.dtype), folder, device=options.device).responses
        print(f"study of {' and '.join(sorted(set(rows.model)))}")
        print(f"{len(rows):,} trials, {spent.tokens:,} tokens; {time.perf_counter() - start:.0f} s in all")
    for row in rows.sort_values(["rep", "prompt_id"]).itertuples():
        arms[row.model, row.condition, row.arm].append(sampled[row.key])
    seconds, done = 0.0, 0
    for (model, condition, arm), jobs in sorted(arms.items())[:: options.every_nth_arm]:
        theirs = stock.generate(
            _stock_network(runner, model, options.device), jobs, activations=not jobs[0].intervention
        )
        print(f"  generate, {condition}, {arm}: {len(jobs)} trials, {theirs.tokens:,} tokens, {theirs.seconds:.0f} s")
        seconds, done = seconds + theirs.seconds, done + len(jobs)
    if done < len(rows):
        print(f"  scaled up from {done:,} of {len(rows):,} trials, as if the other arms were alike")
        seconds *= len(rows) / done
    print(f"sampling, with loading: {spent.seconds:.0f} s; arm by arm {seconds:.0f} s: {seconds / spent.seconds:.1f}x")


def scaling(runner, options):
    """Ten times the trials."""
    for count in (options.responses, 10 * options.responses):
        with peak_memory(options.device):
            print(f"{count:,} trials: {timed(runner, trials(runner, count, options.max_tokens)).seconds:.1f} s")


def _stock_network(runner, model, device):
    if model in SHAPES:
        return runner.network
    return AutoModelForCausalLM.from_pretrained(model, dtype=runner.network.dtype).to(device)


@contextmanager
def peak_memory(device):
    peak, over, process = [0], threading.Event(), psutil.Process()

    def watch():
        while not over.wait(0.1):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    yield
    over.set()
    on_device = f", {torch.cuda.max_memory_allocated() / 1e9:.2f} GB on the GPU" if device.startswith("cuda") else ""
    print(f"peak memory: {peak[0] / 1e9:.2f} GB{on_device}")


PARTS = {part.__name__: part for part in (peer, llama, engine, vectors, prefix, single, study, scaling, choices)}


def _part_name(name):
    if name not in PARTS:
        raise argparse.ArgumentTypeError(f"no part {name}; choose from {', '.join(PARTS)}")
    return name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    described = " ".join(f"{name}: {part.__doc__}" for name, part in PARTS.items())
    parser.add_argument("parts", nargs="*", type=_part_name, help=described)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help=f"or random: {', '.join(SHAPES)}"
    )
    parser.add_argument("--responses", type=int, default=400)
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--forced", type=int, default=64, help="the forced length")
    parser.add_argument("--peer-batches", type=int, nargs="+", default=[10, 25, 50, 100])
    parser.add_argument("--peer-python", help="an interpreter that has repeng; by default one is set up")
    parser.add_argument("--gguf-types", nargs="+", default=["F16", "Q8_0"])
    parser.add_argument("--gguf-folder", type=Path, default=Path("runs/gguf"), help="where converted models are kept")
    parser.add_argument("--slots", type=int, nargs="+", default=[32, 100], help="for llama-server to choose from")
    parser.add_argument("--every-nth-arm", type=int, default=1, help="of the study, on the stock side")
    parser.add_argument("--turns", type=int, default=5, help="for each of the choices")
    parser.add_argument("--device", default="auto", type=choose_device)
    parser.add_argument("--dtype", default="auto")
    options = parser.parse_args()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    sys.stdout.reconfigure(line_buffering=True)
    with peak_memory(options.device):
        runner = load(options.model, choose_dtype(options.dtype, options.device), options.device)
        path = f"stock path ({runner.objection})" if runner.objection else "fast path"
        print(f"{options.model}, {runner.info.dtype}, {options.device}, {torch.get_num_threads()} threads, {path}")
        print(f"warm-up: {timed(runner, trials(runner, 2, 4)).seconds:.1f} s")
        for name in options.parts or ["peer"]:
            PARTS[name](runner, options)


main()
