"""llama.cpp's side of the benchmark: llama-server with a control vector, and its bare decoding."""

import itertools
import json
import runpy
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx2
import torch
from workload import Timing

from voiceswitch.core.control_vector import write_control_vector
from voiceswitch.engine.scheduler import full_length

_TOOLS = runpy.run_path(str(Path(__file__).parents[2] / "tests" / "llama_cpp_tools.py"))
# A unified cache decodes as quickly, but served more slowly on both models and in both precisions.
_SETTINGS = "--no-kv-unified --flash-attn on", "--no-kv-unified --flash-attn off"
_BARE_STEPS = 3


def at_best_settings(model, file_type, direction, jobs, slot_counts, folder):
    """llama-server's timing, with the slots and the attention that are quickest in bare decoding."""
    gguf, control_vector = converted(model, file_type, folder), folder / "vector.gguf"
    write_control_vector(control_vector, direction.vectors, {})
    settings = itertools.product(slot_counts, _SETTINGS)
    bare = {setting: decode_bare(gguf, jobs, *setting).speed for setting in settings}
    slots, flags = best = max(bare, key=bare.get)
    print(f"  {file_type}, {slots} slots, {flags}: bare decoding {bare[best]:.1f} tokens/s")
    served = serve(gguf, control_vector, jobs, slots, flags)
    print(f"  llama-server: {served.tokens:,} tokens in {served.seconds:.1f} s, {served.speed:.1f} tokens/s")
    return served


def converted(model, file_type, folder):
    """The path of a SmolLM2 checkpoint as a GGUF file of a type such as F16 or Q8_0. It is made if it is missing."""
    path = folder / f"{Path(model).name}.{file_type}.gguf"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    if file_type == "F32":
        _TOOLS["write_gguf"](model, unfinished)
    else:
        _output_of(["llama-quantize", converted(model, "F32", folder), unfinished, file_type])
    return unfinished.replace(path)


def serve(gguf, control_vector, jobs, slots, flags):
    """Time llama-server on the jobs. Loading and a warm-up are left out, as on our side."""
    arguments = ["--control-vector", control_vector, *_shared_flags(jobs, slots, flags), "--parallel", slots]
    arguments += ["--threads-http", slots + 2, "--cache-ram", 0]  # by default it copies idle slots' caches
    arguments += ["--slot-save-path", gguf.parent]
    patient = {"timeout": None, "limits": httpx2.Limits(), "trust_env": False}
    with (
        _TOOLS["llama_server"](gguf, *arguments) as url,
        httpx2.Client(base_url=url.removesuffix("/v1"), **patient) as client,
        ThreadPoolExecutor(slots) as pool,
    ):
        _complete(client, prompt=[0, 0], n_predict=4)
        start = time.perf_counter()
        shared = _share_opening(client, jobs, slots)
        tokens = sum(pool.map(partial(_sample, client, shared), sorted(jobs, key=lambda job: job.prompt.ids)))
        return Timing(tokens, time.perf_counter() - start)


def _share_opening(client, jobs, slots):
    """Copy the template's opening to every slot, so that llama.cpp too reads it only once. Gives its length."""
    columns = zip(*(job.prompt.ids for job in jobs), strict=False)
    opening = [column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns)]
    _complete(client, prompt=opening, n_predict=1, id_slot=0)
    for slot in range(slots):
        action = "restore" if slot else "save"
        client.post(f"/slots/{slot}", params={"action": action}, json={"filename": "opening"}).raise_for_status()
    return len(opening)


def _sample(client, shared, job):
    """Sample a trial from the distribution that we sample, and count its useful tokens."""
    reply = _complete(
        client,
        prompt=job.prompt.ids,
        n_predict=job.sampling.max_tokens,
        samplers=["temperature", "top_p"],  # by default, top-k and min-p apply too, and the temperature comes last
        temperature=job.sampling.temperature,
        top_p=job.sampling.top_p,
        seed=job.stream % 2**31,
        return_tokens=True,
    )
    assert reply["timings"]["cache_n"] >= shared, "llama-server read the opening again"
    return sum(token not in job.prompt.stop_ids for token in reply["tokens"])


def _complete(client, **request):
    return client.post("/completion", json=request).raise_for_status().json()


def decode_bare(gguf, jobs, slots, flags):
    """Time a few steps of full slots after one shared prompt: no prefill, sampler, vector, server or tail."""
    prompt_length = sum(len(job.prompt.ids) for job in jobs) // len(jobs)
    command = ["llama-batched-bench", "--model", gguf, *_shared_flags(jobs, slots, flags), "--output-format", "jsonl"]
    command += ["-pps", "-npp", prompt_length, "-ntg", _BARE_STEPS, "-npl", slots]
    return Timing(slots * _BARE_STEPS, json.loads(_output_of(command))["t_tg"])


def _shared_flags(jobs, slots, flags):
    context = slots * (max(map(full_length, jobs)) + 2)
    return ["--threads", torch.get_num_threads(), "--ctx-size", context, *flags.split()]


def _output_of(command):
    done = subprocess.run(list(map(str, command)), text=True, errors="replace", capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr[-3000:]}")
    return done.stdout
