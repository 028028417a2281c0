"""Tokens a second with a different vector in each row and activations kept, beside the ceiling and `generate`."""

from dataclasses import replace

import machine
import numpy as np
import stock
import torch
import transformers
from task import DEVICE, ON_CUDA, OUT, TINY, note
from workload import load, timed, trials

from voiceswitch.models.hardware import attention_kernels, choose_device, choose_dtype

SHAPE, ROWS, TOKENS, STUDY_TRIALS = ("tiny", 8, 8, 24) if TINY else ("qwen2.5-1.5b", 256, 256, 4600)
AIM = 15_000  # tokens a second, on an H100


def best_of_two(runner, jobs):
    return min((timed(runner, jobs) for _ in range(2)), key=lambda timing: timing.seconds)


def like_a_study(runner):
    """Random weights never stop, so each trial is given a length: 150 tokens on average, and 500 at most."""
    most = TOKENS if TINY else 500
    lengths = np.random.default_rng(0).gamma(2, 0.15 * most, STUDY_TRIALS).clip(1, most).astype(int).tolist()
    jobs = trials(runner, STUDY_TRIALS, most, forced=True)
    return [replace(job, sampling=job.sampling._replace(max_tokens=n)) for job, n in zip(jobs, lengths, strict=True)]


def write_profile(runner):
    jobs = trials(runner, ROWS, min(TOKENS, 32), forced=True, steer="each")
    with torch.profiler.profile() as profile:
        timed(runner, jobs)
    orders = ["self_device_time_total", "self_cpu_time_total"]
    tables = [profile.key_averages().table(sort_by=order, row_limit=25) for order in orders]
    (OUT / "profile.txt").write_text("\n".join(tables), "utf-8")


def main():
    device = choose_device(DEVICE)
    card = torch.cuda.get_device_name(device) if ON_CUDA else device
    note("machine", f"{card}, torch {torch.__version__}, transformers {transformers.__version__}")
    runner = load(SHAPE, choose_dtype("auto", device), device)
    note(f"{SHAPE} in {runner.info.dtype}", runner.objection or "fast path", passed=not runner.objection)
    if ON_CUDA:
        note("a replay matches the uncaptured step", "yes" if runner.graphs else "no: see speed.log", runner.graphs)

    jobs = trials(runner, ROWS, TOKENS, forced=True, steer="each")
    workload = f"{ROWS} rows of {TOKENS} tokens"
    graphs, runner.graphs = runner.graphs, False
    timed(runner, trials(runner, ROWS, 4, forced=True))  # a warm-up
    ours = timed(runner, jobs)
    note(f"{workload}, uncaptured", f"{ours.speed:,.0f} tokens/s")
    runner.graphs = graphs
    if graphs:
        ours = best_of_two(runner, jobs)
        note(f"{workload}, with graphs", f"{ours.speed:,.0f} tokens/s; the aim on an H100 is {AIM:,}", runner.graphs)

    operations, reads = machine.throughput(runner.network.dtype, device), machine.bandwidth(device)
    limit = machine.ceiling(runner, ours, TOKENS, operations, reads)
    note("measured limits", f"{operations / 1e12:,.2f} TFLOP/s, {reads / 1e9:,.0f} GB/s")
    note("share of the ceiling", f"{ours.speed / limit:.0%} of {limit:,.0f} tokens/s")

    with attention_kernels():  # or it would be timed building a cuDNN graph for each step
        stock.generate(runner.network, trials(runner, ROWS, 4, forced=True, steer="each"))  # a warm-up
        theirs = stock.generate(runner.network, jobs)
    note("generate with a hook", f"{theirs.speed:,.0f} tokens/s, of which ours is {ours.speed / theirs.speed:.1f}x")

    study = timed(runner, like_a_study(runner))
    note(f"{STUDY_TRIALS:,} trials of many lengths", f"{study.speed:,.0f} tokens/s, {study.seconds:.0f} s")
    write_profile(runner)


main()
