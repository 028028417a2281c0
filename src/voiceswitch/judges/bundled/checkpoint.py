"""The bundled judge's weights files: its heads, and what fine-tuning changed in two encoders from the Hub."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.judges.bundled.network import Network, TextScorer
from voiceswitch.judges.bundled.reader import Reader, fastest_dtype


def pretrained(encoder: str, revision: str, depths: Sequence[int]) -> Reader:
    """The encoder as published, with untrained heads. Once it is cached, the network is not touched."""
    for cached in (True, False):
        try:
            with _quiet():
                tokenizer = AutoTokenizer.from_pretrained(encoder, revision=revision, local_files_only=cached)
                model = AutoModel.from_pretrained(
                    encoder,
                    revision=revision,
                    local_files_only=cached,
                    add_pooling_layer=False,
                    dtype=torch.float32,
                    num_hidden_layers=depths[-1],
                )
            if len(tokenizer) != model.config.vocab_size:  # without its files, transformers makes an empty one
                raise OSError(f"The tokenizer of {encoder} is incomplete.")
            return Reader(model, tokenizer, depths)
        except Exception as error:  # the Hub's client, its HTTP library and transformers each raise their own
            failure = error
    raise VoiceswitchError(
        f"The bundled judge could not download the encoder {encoder}. Check the connection to huggingface.co and "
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


def save_reader(path: Path, reader: Reader, encoder: str, revision: str, rank: int | None = None) -> None:
    """`rank` is that of the changes to the encoder's matrices, where training kept it low."""
    published = pretrained(encoder, revision, reader.depths).state_dict()
    tensors = {}
    for name, weight in reader.state_dict().items():
        change = weight - published[name]
        if not change.any():
            continue
        if weight.ndim == 1 or name.startswith("heads."):
            tensors[name] = weight
        elif rank:
            left, sizes, right = torch.svd_lowrank(change, rank)
            tensors[f"{name}:left"], tensors[f"{name}:right"] = (
                part.half().contiguous() for part in (left * sizes, right.T)
            )
        else:
            tensors[f"{name}:steps"], tensors[f"{name}:scale"] = _pack(change)
    save_file(tensors, path, metadata={"encoder": encoder, "revision": revision, "depths": json.dumps(reader.depths)})


def load_reader(path: Path) -> Reader:
    with safe_open(path, "pt") as file:
        origin = file.metadata()
    reader, tensors = pretrained(origin["encoder"], origin["revision"], json.loads(origin["depths"])), load_file(path)
    for name, weight in reader.state_dict().items():
        if name in tensors:
            weight.copy_(tensors[name])
        elif f"{name}:left" in tensors:
            weight += tensors[f"{name}:left"].float() @ tensors[f"{name}:right"].float()
        elif f"{name}:steps" in tensors:
            weight += _unpack(tensors[f"{name}:steps"], tensors[f"{name}:scale"])
    return reader.eval()


def load(folder: Path, *, text_head: bool = True) -> Network:
    """In the precision that is quickest here. Training leaves out the text head, which it has yet to fit."""
    # Building the heads draws random numbers, which must not move a caller's seeded stream.
    with torch.random.fork_rng(devices=[]):
        first, second = (load_reader(folder / f"{name}.safetensors") for name in ("first", "second"))
        texts = TextScorer(second.encoder.config.hidden_size).requires_grad_(False)
    if text_head:
        texts.load_state_dict(load_file(folder / "texts.safetensors"))
    for reader in (first, second):
        reader.encoder.to(fastest_dtype())
    return Network(first, second, texts)


def _pack(change: Tensor) -> tuple[Tensor, Tensor]:
    """Four bits a weight, with a scale for each row: the changes are small beside the weights they are added to."""
    scale = change.abs().amax(1, keepdim=True).clamp_min(1e-12) / 7
    steps = (change / scale).round().add(8).to(torch.uint8)
    return steps[:, 0::2] * 16 + steps[:, 1::2], scale


def _unpack(steps: Tensor, scale: Tensor) -> Tensor:
    return (torch.stack([steps // 16, steps % 16], -1).flatten(1).float() - 8) * scale
