"""The peer's side of the benchmark. It runs in repeng's own environment: a task in, tokens and seconds out, as JSON."""

import json
import sys
import time

import numpy as np
import torch
from repeng import ControlModel, ControlVector
from transformers import AutoModelForCausalLM


def main():
    task = json.load(sys.stdin)
    torch.set_num_threads(task["threads"])
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_pretrained(task["model"], dtype=getattr(torch, task["dtype"]))
    model = ControlModel(network.to(task["device"]), [task["layer"]])
    model.set_control(ControlVector(network.config.model_type, {task["layer"]: np.array(task["vector"])}), 1.0)
    stops = task["stop_ids"]

    def generate(prompts, max_tokens):
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts], device=task["device"])
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=ids.device)
        sampled = model.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=True,
            temperature=0.8,
            top_p=0.95,
            top_k=0,
            max_new_tokens=max_tokens,
            eos_token_id=stops or None,
            pad_token_id=0,
        )
        rows = sampled[:, width:].tolist()
        return sum(next((n for n, token in enumerate(row) if token in stops), len(row)) for row in rows)

    generate(task["prompts"][:2], 4)
    prompts, size, start = task["prompts"], task["batch"], time.perf_counter()
    tokens = sum(generate(prompts[n : n + size], task["max_tokens"]) for n in range(0, len(prompts), size))
    print(json.dumps({"tokens": tokens, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
