"""The bundled judge's weights files: its heads, and what fine-tuning changed in two encoders from the Hub."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.judges.bundled.network import Network
from voiceswitch.judges.bundled.placement import judge_device, place
from voiceswitch.judges.bundled.reader import Reader
from voiceswitch.judges.bundled.text_scores import TextScorer
from voiceswitch.models.loading import quiet


def pretrained(encoder: str, revision: str, depths: Sequence[int]) -> Reader:
    """Load the encoder as published, with untrained heads. Once it is cached, the network is not touched."""
    for from_cache in (True, False):
        try:
            return _published_reader(encoder, depths, revision=revision, local_files_only=from_cache)
        except Exception as error:  # the Hub's client, its HTTP library and transformers each raise their own
            failure = error
    raise VoiceswitchError(
        f"The bundled judge could not download the encoder {encoder}. Check the connection to huggingface.co and "
        f"that HF_HUB_OFFLINE is not set, or run 'hf download {encoder} --revision {revision}' on another machine "
        "and copy its Hugging Face cache here."
    ) from failure


def _published_reader(encoder: str, depths: Sequence[int], **source: Any) -> Reader:
    with quiet():
        tokenizer = AutoTokenizer.from_pretrained(encoder, **source)
        model = AutoModel.from_pretrained(encoder, dtype=torch.float32, num_hidden_layers=depths[-1], **source)
    if len(tokenizer) < model.config.vocab_size / 2:  # without its files, transformers makes an empty one
        raise OSError(f"The tokenizer of {encoder} is incomplete.")
    return Reader(model, tokenizer, depths)


def save_reader(path: Path, reader: Reader, encoder: str, revision: str, rank: int | None = None) -> None:
    """Write what training changed. `rank` is that of the changes to the matrices, where training kept it low."""
    published = pretrained(encoder, revision, reader.depths).state_dict()
    tensors = {}
    for name, weight in reader.state_dict().items():
        change = weight - published[name]
        if not change.any():
            continue
        if weight.ndim == 1 or name.startswith("heads."):
            tensors[name] = weight
        elif rank:
            tensors[f"{name}:left"], tensors[f"{name}:right"] = _factorise(change, rank)
        else:
            tensors[f"{name}:steps"], tensors[f"{name}:scale"] = _pack(change)
    origin = {"encoder": encoder, "revision": revision, "depths": json.dumps(reader.depths)}
    save_file(tensors, path, metadata=origin)


def load_reader(path: Path) -> Reader:
    """Load the published encoder that the file names, and apply the file's changes to it."""
    with safe_open(path, "pt") as file:
        origin = file.metadata()
    reader = pretrained(origin["encoder"], origin["revision"], json.loads(origin["depths"]))
    tensors = load_file(path)
    for name, weight in reader.state_dict().items():
        if name in tensors:
            weight.copy_(tensors[name])
        elif f"{name}:left" in tensors:
            weight += tensors[f"{name}:left"].float() @ tensors[f"{name}:right"].float()
        elif f"{name}:steps" in tensors:
            weight += _unpack(tensors[f"{name}:steps"], tensors[f"{name}:scale"])
    return reader.eval()


def load(folder: Path, device: str = "cpu", *, text_head: bool = True) -> Network:
    """Load the whole network. Training leaves out the text head, which it has yet to fit."""
    # Building the heads draws random numbers, which must not move a caller's seeded stream.
    with torch.random.fork_rng(devices=[]):
        first = load_reader(folder / "first.safetensors")
        second = load_reader(folder / "second.safetensors")
        texts = TextScorer().requires_grad_(False)
    if text_head:
        texts.load_state_dict(load_file(folder / "texts.safetensors"))
    place([first, second], judge_device(device))
    return Network(first, second, texts)


def _factorise(change: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Find two thin matrices whose product is the change."""
    left, sizes, right = torch.svd_lowrank(change, rank)
    return (left * sizes).half().contiguous(), right.T.half().contiguous()


def _pack(change: Tensor) -> tuple[Tensor, Tensor]:
    """Round to four bits a weight, with a scale for each row: a change is small beside the weight it is added to."""
    scale = change.abs().amax(1, keepdim=True).clamp_min(1e-12) / 7
    steps = (change / scale).round().add(8).to(torch.uint8)  # from 1 to 15
    two_to_a_byte = steps[:, 0::2] * 16 + steps[:, 1::2]
    return two_to_a_byte, scale


def _unpack(two_to_a_byte: Tensor, scale: Tensor) -> Tensor:
    steps = torch.stack([two_to_a_byte // 16, two_to_a_byte % 16], -1).flatten(1)
    return (steps.float() - 8) * scale
