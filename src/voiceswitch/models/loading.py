"""Reading a model's configuration, tokenizer and weights from one version of its files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.utils import cached_file, logging

from voiceswitch.core.errors import VoiceswitchError, import_extra
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.models.hardware import SPREAD
from voiceswitch.models.hub import Source, explained
from voiceswitch.models.model_files import ADAPTER_WEIGHTS, WEIGHTS_INDEX
from voiceswitch.models.tokens import Tokens


@contextmanager
def quiet() -> Iterator[None]:
    """Keep transformers' notices and loading bars out of our output, and leave its settings as they were."""
    level, hook = logging.get_verbosity(), logging.set_tqdm_hook(_no_bar)
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


def _no_bar(factory: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return factory(*args, **{**options, "disable": True})


def _pretrained(kind: Any, source: Source, trust_remote_code: bool, **options: Any) -> Any:
    with explained(source.name), quiet():
        return kind.from_pretrained(source.name, trust_remote_code=trust_remote_code, **source.pin, **options)


def load_config(source: Source, trust_remote_code: bool = False) -> Any:
    config = _pretrained(AutoConfig, source.adapts or source, trust_remote_code)
    if getattr(config, "is_encoder_decoder", False) or config.model_type.endswith(("bert", "mpnet", "roberta")):
        raise VoiceswitchError(f"{source.name} is a {config.model_type} model. Give a decoder-only language model.")
    return config


def describe(config: Any, name: str, commit: str, dtype: str, aliases: tuple[str, ...] = ()) -> ModelInfo:
    text = config.get_text_config()
    context = getattr(text, "max_position_embeddings", None)
    layers, width = text.num_hidden_layers, text.hidden_size
    return ModelInfo(name, commit, dtype, config.model_type, layers, width, context, aliases)


def describe_loaded(network: Any) -> ModelInfo:
    """A model that the user loaded. Its files are not read again, so a folder's digest is unknown."""
    name = network.config.name_or_path
    commit = getattr(network.config, "_commit_hash", None) or ""
    if name and Path(name).is_dir():
        name = str(Path(name).resolve())
    return describe(network.config, name, commit, str(network.dtype).removeprefix("torch."))


def end_ids(*configs: Any) -> list[int]:
    """The end tokens that configurations name. Each may have one, a list or none."""
    ids = []
    for config in configs:
        named = getattr(config, "eos_token_id", None)
        if isinstance(named, int):
            ids.append(named)
        elif named is not None:
            ids.extend(named)
    return ids


def _tokenizer(source: Source, trust_remote_code: bool) -> Any:
    # Mistral's own backend, which transformers prefers where it is installed, has no template to take apart.
    return _pretrained(AutoTokenizer, source, trust_remote_code, mistral_format=False)


def load_tokens(source: Source, trust_remote_code: bool = False) -> Tokens:
    """Load the tokenizer, with every end token that the model's configurations name."""
    whole = source.adapts or source
    configs = [load_config(source, trust_remote_code).get_text_config()]
    try:
        configs.append(_pretrained(GenerationConfig, whole, trust_remote_code))
    except VoiceswitchError as error:
        if "does not appear to have a file" not in str(error.__cause__):
            raise  # a dropped connection or a damaged file must not cost a stop token
    tokenizer = None
    if source.adapts:
        with suppress(VoiceswitchError):  # most adapters ship no tokenizer
            tokenizer = _tokenizer(source, trust_remote_code)
    if tokenizer is None:
        tokenizer = _tokenizer(whole, trust_remote_code)
    if not tokenizer.encode("Hello", add_special_tokens=False):
        raise VoiceswitchError(f"{source.name} has no tokenizer. Save one beside the weights with save_pretrained.")
    return Tokens(source.name, tokenizer, end_ids(*configs))


def _refuse_named_pickles(source: Source, config: Any) -> None:
    """Asking for safetensors is not enough: transformers opens any file that a configuration or an index names."""
    names = [getattr(config, "transformers_weights", None) or WEIGHTS_INDEX]
    with explained(source.name):
        if names[0].endswith(".safetensors.index.json"):
            index = cached_file(source.name, names[0], _raise_exceptions_for_missing_entries=False, **source.pin)
            names = json.loads(Path(index).read_bytes())["weight_map"].values() if index else []
    if others := [name for name in names if not name.endswith(".safetensors")]:
        raise VoiceswitchError(f"{source.name} keeps weights in {others[0]}, and pickled ones are never loaded.")


def load_network(source: Source, dtype: str, device: str, trust_remote_code: bool = False) -> Any:
    """Load the weights, and any adapter on top. Pickles and incomplete checkpoints are refused."""
    whole = source.adapts or source
    config = load_config(source, trust_remote_code)
    _refuse_named_pickles(whole, config)
    options: dict[str, Any] = {"dtype": getattr(torch, dtype), "use_safetensors": True, "output_loading_info": True}
    # Quantised weights cannot be moved once loaded.
    if device == SPREAD or getattr(config, "quantization_config", None):
        import_extra("accelerate", "A model that is quantised or spread over several GPUs")
        options["device_map"] = "auto" if device == SPREAD else device
    network, loaded = _pretrained(AutoModelForCausalLM, whole, trust_remote_code, **options)
    if missing := sorted(loaded["missing_keys"]):
        raise VoiceswitchError(
            f"{whole.name} lacks {len(missing)} of its weights, such as {missing[0]}, which would be left random. "
            "Give a complete checkpoint of a causal language model."
        )
    if source.adapts:
        import_extra("peft", "A LoRA adapter")
        with explained(source.name), quiet():
            cached_file(source.name, ADAPTER_WEIGHTS, **source.pin)  # without it, transformers would open a pickle
            network.load_adapter(source.name, use_safetensors=True, adapter_kwargs=dict(source.pin))
    if "device_map" not in options:
        network.to(device)
    return network.eval()
