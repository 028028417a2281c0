"""An exported vector in a real llama-server, against the same vector in transformers."""

import httpx2
import numpy as np
import pytest
import torch
from llama_cpp_tools import llama_server, needs_llama_server, write_gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

import voiceswitch as vs
from voiceswitch.cli.directions import export_direction

pytestmark = [pytest.mark.llama_cpp, needs_llama_server]

MODEL, LAYER, ALPHA = "HuggingFaceTB/SmolLM2-135M-Instruct", 14, -2
EXACT = "--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off", "--no-warmup"


def test_the_vector_shifts_probabilities_as_all_position_steering_does_and_one_layer_off_does_not(tmp_path):
    vector = np.random.default_rng(0).standard_normal(576)
    vs.Direction(vector, LAYER).save(tmp_path / "d.safetensors")
    export_direction(tmp_path / "d.safetensors", tmp_path / "d.gguf", ALPHA, as_json=False)
    messages = [{"role": "user", "content": "How do you feel?"}]
    ids = AutoTokenizer.from_pretrained(MODEL).apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

    model = write_gguf(MODEL, tmp_path / "model.gguf")
    with llama_server(model, "--control-vector", tmp_path / "d.gguf", *EXACT) as url:
        request = {"prompt": ids, "n_predict": 1, "n_probs": 20, "temperature": 0}
        reply = httpx2.post(url.removesuffix("/v1") + "/completion", json=request, timeout=600, trust_env=False)
    model.unlink()
    theirs = {each["id"]: each["logprob"] for each in reply.json()["completion_probabilities"][0]["top_logprobs"]}

    network = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")

    def gap(alpha=ALPHA, layer=LAYER, positions="all"):
        """The largest difference in log-probability among llama.cpp's 20 likeliest tokens."""
        with torch.no_grad(), vs.steering(network, vs.Steer(alpha * vs.Direction(vector, layer), positions=positions)):
            ours = network(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].log_softmax(-1)
        return float(np.abs(ours[list(theirs)].numpy() - list(theirs.values())).max())

    same, others = gap(), [gap(layer=LAYER - 1), gap(layer=LAYER + 1), gap(alpha=0), gap(positions="response")]
    print(f"same: {same:.5f}; a layer before, a layer after, unsteered, response only: {np.round(others, 2)}")
    assert same < 0.005
    assert min(others) > 0.1
