"""The trials that are timed, and the timing of them."""

import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from voiceswitch import Direction, Study
from voiceswitch.core.formats import TEMPLATE
from voiceswitch.core.interventions.add import Add
from voiceswitch.core.job import Sampling, Trial, stream_of
from voiceswitch.engine.packing import can_pack, pack
from voiceswitch.engine.runner import Runner
from voiceswitch.models.hub import resolve
from voiceswitch.models.loading import describe, load_network, load_tokens
from voiceswitch.models.tokens import Tokens

# Layers, width, inner width, heads, key heads and vocabulary: for random weights, which need no download.
SHAPES = {
    "tiny": (2, 64, 128, 4, 2, 1024),
    "smollm2-135m": (30, 576, 1536, 9, 3, 49152),
    "llama-3.2-1b": (16, 2048, 8192, 32, 8, 128256),
    "qwen2.5-1.5b": (28, 1536, 8960, 12, 2, 151936),
    "llama-3.1-8b": (32, 4096, 14336, 32, 8, 128256),
}
PROMPTS = [prompt for prompt in Study().prompts if prompt.kind == "self_reference"]


@dataclass
class Timing:
    tokens: int
    seconds: float
    positions_read: int = 0  # of the cache, over all tokens

    @property
    def speed(self):
        return self.tokens / self.seconds


def load(model, dtype, device, *, packed=True):
    """A runner for a checkpoint, or for random weights of one of `SHAPES`."""
    if model in SHAPES:
        network = _random_network(model, dtype, device)
        tokens = Tokens(model, _word_tokenizer())
    else:
        source = resolve(model)
        network = load_network(source, dtype, device)
        tokens = load_tokens(source)
    runner = Runner(network, tokens, describe(network.config, model, "", dtype))
    if packed and not runner.objection and can_pack(network):
        pack(network)
    return runner


def _random_network(model, dtype, device):
    keys = "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads vocab_size"
    config = AutoConfig.for_model("llama", **dict(zip(keys.split(), SHAPES[model], strict=True)))
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    network.to_empty(device=device).eval().requires_grad_(False)
    noise = torch.randn(1_000_003, generator=torch.Generator().manual_seed(0)).mul(0.01).to(network.dtype).to(device)
    for parameter in network.parameters():  # drawing billions of numbers would take longer than the benchmark
        for part in parameter.view(-1).split(len(noise)):
            part.copy_(noise[: len(part)] + (parameter.ndim == 1))
    network.model.rotary_emb = type(network.model.rotary_emb)(config).to(device)
    return network


def _word_tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = sorted({word for prompt in PROMPTS for word in prompt.text.split()})
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", *words])}, "?"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template="? " * 30 + "{{ messages[-1].content }}")


def gaussian(runner, seed=0):
    return Direction(np.random.default_rng(seed).standard_normal(runner.info.width), runner.info.middle_layer)


def trials(runner, count, max_tokens, *, forced=False, steer="one", prompts=None, asked=PROMPTS):
    """The first `prompts` in turn, under the template. `steer` is "one" vector for all, "each" its own, or None."""
    asked = asked[:prompts]
    made = []
    for row in range(count):
        prompt = asked[row % len(asked)]
        rendered = runner.tokens.render(prompt, TEMPLATE)
        made.append(
            Trial(
                runner.info,
                replace(rendered, stop_ids=()) if forced else rendered,
                Sampling(max_tokens, 0.8, 0.95),
                stream_of(42, prompt.id, row // len(asked), "measure"),
                steer and Add(gaussian(runner, row if steer == "each" else 0)),
            )
        )
    return made


def after_prefix(jobs, length):
    """The same trials, with the same `length` tokens before every prompt."""
    start = (jobs[0].prompt.ids * length)[:length]
    return [replace(job, prompt=replace(job.prompt, ids=start + job.prompt.ids)) for job in jobs]


def timed(runner, jobs):
    """Useful tokens only: no stop token and no padding. The time includes the prefill."""
    found, start = {}, time.perf_counter()
    runner.sample(jobs, lambda done, _: found.update(done))
    seconds = time.perf_counter() - start
    timing = Timing(0, seconds)
    for job in jobs:
        tokens = len(found[job.key].token_ids)
        timing.tokens += tokens
        timing.positions_read += tokens * len(job.prompt.ids) + tokens * tokens // 2
    return timing
