"""The usual way: `generate` with a forward hook, and a second pass for the activations."""

import time

import torch
from workload import Timing


@torch.no_grad()
def generate(network, trials, *, activations=False):
    start, device = time.perf_counter(), network.device
    prompts, stops = [list(trial.prompt.ids) for trial in trials], list(trials[0].prompt.stop_ids)
    width, block = max(map(len, prompts)), network.model.layers[trials[0].model.middle_layer]
    ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts], device=device)
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=device)
    zero = [0.0] * network.config.hidden_size
    vectors = torch.tensor(
        [trial.intervention.direction.vector.tolist() if trial.intervention else zero for trial in trials]
    )
    vectors = vectors.to(device, network.dtype)

    def steer(_block, _inputs, hidden):
        hidden[:, -1] += vectors

    max_tokens, temperature, top_p = trials[0].sampling
    with block.register_forward_hook(steer):
        sampled = network.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=True,
            temperature=temperature,
            top_p=top_p,
            top_k=0,
            max_new_tokens=max_tokens,
            eos_token_id=stops or None,
            pad_token_id=0,
        )
    rows = sampled[:, width:].tolist()
    responses = [row[: next((n for n, token in enumerate(row) if token in stops), len(row))] for row in rows]
    for prompt, response in zip(prompts, responses, strict=True) if activations else ():
        if response:
            read = network.model(torch.tensor([prompt + response], device=device), output_hidden_states=True)
            read.hidden_states[trials[0].model.middle_layer + 1][0, len(prompt) :].float().mean(0).cpu()
    return Timing(sum(map(len, responses)), time.perf_counter() - start)
