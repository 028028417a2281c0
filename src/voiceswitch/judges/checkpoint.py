"""The bundled judge's weights file: two heads, and what fine-tuning changed in an encoder from the Hub."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from voiceswitch.errors import VoiceswitchError
from voiceswitch.judges.network import SentenceScorer, TextScorer


def pretrained(encoder: str, revision: str) -> SentenceScorer:
    """The encoder as published, with an untrained head. Once it is cached, the network is not touched."""
    for cached in (True, False):
        try:
            with _quiet():
                tokenizer = AutoTokenizer.from_pretrained(encoder, revision=revision, local_files_only=cached)
                model = AutoModel.from_pretrained(
                    encoder, revision=revision, local_files_only=cached, add_pooling_layer=False, dtype=torch.float32
                )
            if len(tokenizer) != model.config.vocab_size:  # without its files, transformers makes an empty one
                raise OSError(f"The tokenizer of {encoder} is incomplete.")
            return SentenceScorer(model, tokenizer)
        except Exception as error:  # the Hub's client, its HTTP library and transformers each raise their own
            failure = error
    raise VoiceswitchError(
        f"The bundled judge could not download its encoder, {encoder}. Check the connection to huggingface.co and "
        f"that HF_HUB_OFFLINE is not set, or run 'hf download {encoder} --revision {revision}' on another machine "
        "and copy its Hugging Face cache here."
    ) from failure


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def save(path: Path, sentences: SentenceScorer, texts: TextScorer, encoder: str, revision: str) -> None:
    published = _joined(pretrained(encoder, revision), texts).state_dict()
    tensors = {}
    for name, weight in _joined(sentences, texts).state_dict().items():
        if not name.startswith("sentences.encoder.") or weight.ndim == 1:
            tensors[name] = weight
        elif not torch.equal(weight, published[name]):
            tensors[f"{name}:steps"], tensors[f"{name}:scale"] = _pack(weight - published[name])
    save_file(tensors, path, metadata={"encoder": encoder, "revision": revision})


def replace_text_scorer(path: Path, texts: TextScorer) -> None:
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors | texts.state_dict(prefix="texts."), path, metadata=_origin(path))


def _origin(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata()


def load(path: Path) -> tuple[SentenceScorer, TextScorer]:
    origin = _origin(path)
    # Building the heads draws random numbers, which must not move a caller's seeded stream.
    with torch.random.fork_rng(devices=[]):
        sentences, texts = pretrained(origin["encoder"], origin["revision"]), TextScorer()
    tensors = load_file(path)
    for name, weight in _joined(sentences, texts).eval().state_dict().items():
        if name in tensors:
            weight.copy_(tensors[name])
        elif f"{name}:steps" in tensors:
            weight += _unpack(tensors[f"{name}:steps"], tensors[f"{name}:scale"])
    return sentences, texts


def _joined(sentences: SentenceScorer, texts: TextScorer) -> nn.Module:
    return nn.ModuleDict({"sentences": sentences, "texts": texts})


def _pack(change: Tensor) -> tuple[Tensor, Tensor]:
    """Four bits a weight, with a scale for each row: the changes are small beside the weights they are added to."""
    scale = change.abs().amax(1, keepdim=True).clamp_min(1e-12) / 7
    steps = (change / scale).round().add(8).to(torch.uint8)
    return steps[:, 0::2] * 16 + steps[:, 1::2], scale


def _unpack(steps: Tensor, scale: Tensor) -> Tensor:
    return (torch.stack([steps // 16, steps % 16], -1).flatten(1).float() - 8) * scale
