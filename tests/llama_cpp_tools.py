"""Running SmolLM2 in llama.cpp, for tests of what must work with it."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx2
import pytest

needs_llama_server = pytest.mark.skipif(shutil.which("llama-server") is None, reason="llama-server is not on PATH")


def write_gguf(model_name, path):
    """Write a SmolLM2 model from the Hub as a float32 GGUF file, with its tokenizer and chat template."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(model_name, dtype="float32")
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_tokenizer(writer, AutoTokenizer.from_pretrained(model_name))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():  # a tied output layer is left out, as llama.cpp expects
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = _interleave_halves(weight, config.head_dim)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def _interleave_halves(weight, head_size):
    """transformers rotates a head's dimension i with i + half; llama.cpp rotates neighbours."""
    return weight.reshape(-1, 2, head_size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def _add_tokenizer(writer, tokenizer):
    ids = range(len(tokenizer))
    special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if index in special else gguf.TokenType.NORMAL for index in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


@contextmanager
def llama_server(gguf, *extra_args):
    """Serve a GGUF file on loopback with one thread, and give the base URL, which ends in /v1.

    llama.cpp's own endpoints, such as /completion, are at `url.removesuffix("/v1")`.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    root = f"http://127.0.0.1:{port}"
    command = ["llama-server", "--model", gguf, "--host", "127.0.0.1", "--port", port, "--threads", 1]
    command += ["--ctx-size", 4096, "--parallel", 1, "--n-gpu-layers", 0, *extra_args]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 300
            while not _is_ready(root):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"llama-server did not start:\n{log.read().decode(errors='replace')[-3000:]}")
                time.sleep(0.1)
            yield f"{root}/v1"
        finally:
            process.kill()
            process.wait()


def _is_ready(root):
    try:
        return httpx2.get(f"{root}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False
