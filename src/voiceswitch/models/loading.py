"""Reading a model's configuration, tokenizer and weights from one version of its files."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging import LogRecord
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MULTIMODAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMultimodalLM,
    AutoTokenizer,
    GenerationConfig,
)
from transformers.utils import cached_file, logging

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.models.adapters import adapts_multimodal_model, embedded_tokens, with_adapter
from voiceswitch.models.cached_commits import cached_commits
from voiceswitch.models.hub import Source, explained, find_file
from voiceswitch.models.model_files import WEIGHTS_INDEX
from voiceswitch.models.placement import device_options, needing_room, refuse_offloading
from voiceswitch.models.text_weights import bearing_on_text
from voiceswitch.models.tokens import Tokens

_NOT_FOR_TEXT = re.compile("vision|visual|audio|projector|mtp")  # other towers, and heads that draft tokens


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
    has_encoder = getattr(config, "is_encoder_decoder", False) or config.model_type.endswith(("bert", "mpnet"))
    with explained(source.name):
        if has_encoder or not model_class(config) or not hasattr(config.get_text_config(), "num_hidden_layers"):
            raise VoiceswitchError(f"{source.name} is a {config.model_type} model. Give a decoder-only language model.")
    return config


def model_class(config: Any) -> Any:
    """The class that loads this checkpoint to write text, or None."""
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in getattr(config, "auto_map", ()):
        return AutoModelForCausalLM
    multimodal = MODEL_FOR_MULTIMODAL_LM_MAPPING.get(type(config), None)
    # Those that also speak are several models in one, with no pass of their own.
    if multimodal and multimodal.forward is not torch.nn.Module.forward:
        return AutoModelForMultimodalLM
    return None


def describe(config: Any, name: str, commit: str, dtype: str, aliases: tuple[str, ...] = ()) -> ModelInfo:
    text = config.get_text_config()
    context = getattr(text, "max_position_embeddings", None)
    layers, width = text.num_hidden_layers, text.hidden_size
    return ModelInfo(name, commit, dtype, config.model_type, layers, width, context, aliases)


def describe_loaded(network: Any) -> ModelInfo:
    """A model that the user loaded. Its files are not read again, so a folder's digest is unknown."""
    name = network.config.name_or_path
    commit, aliases = getattr(network.config, "_commit_hash", None) or "", []  # it went in transformers 5.20
    if name and Path(name).is_dir():
        name = str(Path(name).resolve())
    elif name and not commit:
        commit, *aliases = cached_commits(network) or [""]
    return describe(network.config, name, commit, str(network.dtype).removeprefix("torch."), tuple(aliases))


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
    """transformers only logs that it knows a tokenizer to split words wrongly, so that notice is acted on here."""
    # Mistral's own backend, which transformers prefers where it is installed, has no template to take apart.
    options = {"trust_remote_code": trust_remote_code, "mistral_format": False, **source.pin}
    with explained(source.name), quiet(), _notices() as notices:
        tokenizer = AutoTokenizer.from_pretrained(source.name, **options)
        if not any("fix_mistral_regex" in notice.getMessage() for notice in notices):
            return tokenizer
        if "[INST]" in tokenizer.get_added_vocab():  # Mistral's own; the fix would spoil another maker's
            return AutoTokenizer.from_pretrained(source.name, fix_mistral_regex=True, **options)
    warnings.warn(
        f"transformers suspects that the tokenizer of {source.name} splits words wrongly. If it is one of Mistral's, "
        'set "fix_mistral_regex": true in its tokenizer_config.json; if not, set it to false.',
        VoiceswitchWarning,
        stacklevel=2,
    )
    return tokenizer


@contextmanager
def _notices() -> Iterator[list[LogRecord]]:
    """Collect transformers' warnings in place of showing them. It is used inside `quiet`, which restores the level."""
    logger, collector = logging.get_logger(), BufferingHandler(capacity=1000)
    handlers, propagates = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [collector], False
    logging.set_verbosity_warning()
    try:
        yield collector.buffer
    finally:
        logger.handlers, logger.propagate = handlers, propagates


def _processor_template(source: Source) -> str | None:
    """Older multimodal checkpoints keep their chat template where only an image processor would look."""
    file = find_file(source, "chat_template.json", cached_will_do=True)
    try:
        return json.loads(file.read_bytes())["chat_template"] if file else None
    except (ValueError, KeyError, TypeError) as error:
        raise VoiceswitchError(f'{file} holds no template. It should read {{"chat_template": "..."}}.') from error


def load_tokens(source: Source, trust_remote_code: bool = False) -> Tokens:
    """Load the tokenizer, with every end token that the model's configurations name."""
    whole = source.adapts or source
    configs = [load_config(source, trust_remote_code).get_text_config()]
    if find_file(whole, "generation_config.json"):
        configs.append(_pretrained(GenerationConfig, whole, trust_remote_code))
    has_own = not source.adapts or find_file(source, "tokenizer_config.json")  # most adapters ship no tokenizer
    tokenizer = _tokenizer(source if has_own else whole, trust_remote_code)
    if not tokenizer.encode("Hello", add_special_tokens=False):
        raise VoiceswitchError(f"{source.name} has no tokenizer. Save one beside the weights with save_pretrained.")
    if not tokenizer.chat_template:
        tokenizer.chat_template = _processor_template(source)
    if not tokenizer.chat_template and source.adapts:
        tokenizer.chat_template = _processor_template(whole)
    embedded = configs[0].vocab_size
    if source.adapts and len(tokenizer) > embedded:
        embedded = embedded_tokens(source) or embedded
    return Tokens(source.name, tokenizer, end_ids(*configs), embedded)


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
    """Load the weights onto the device, and any adapter on top. Pickles and incomplete checkpoints are refused."""
    whole = source.adapts or source
    config = load_config(source, trust_remote_code)
    _refuse_named_pickles(whole, config)
    kind = model_class(config)
    if source.adapts and adapts_multimodal_model(source) and type(config) in MODEL_FOR_MULTIMODAL_LM_MAPPING:
        kind = AutoModelForMultimodalLM
    with needing_room(source.name, dtype, device):
        network, loaded = _pretrained(
            kind,
            whole,
            trust_remote_code,
            dtype=getattr(torch, dtype),
            use_safetensors=True,
            use_kernels=False,  # on a GPU, later versions of transformers would fetch code from the Hub and run it
            ignore_mismatched_sizes=True,  # they are refused below, by name
            output_loading_info=True,
            adapter_kwargs=whole.pin,  # or transformers 5.17 looks for an adapter on the main branch
            **device_options(device),
        )
        refuse_offloading(network)
        _check_weights(whole.name, network, loaded)
        if kind is AutoModelForMultimodalLM:
            _require_text_alone(whole.name, network)
        if source.adapts:
            with explained(source.name), quiet():
                network = with_adapter(network, source)
            if source.is_merged:
                network = network.merge_and_unload()
    return network.eval()


def _check_weights(name: str, network: Any, loaded: dict[str, Any]) -> None:
    if missing := bearing_on_text(network, loaded["missing_keys"]):
        raise VoiceswitchError(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, which would be left random. "
            "Give a complete checkpoint of a causal language model."
        )
    if mismatched := sorted(loaded["mismatched_keys"]):
        weight, stored, expected = mismatched[0]
        raise VoiceswitchError(
            f"The weights of {name} do not fit its config.json: {weight} has the shape {tuple(stored)}, not "
            f"{tuple(expected)}. Give the files that were saved together."
        )
    if unused := sorted(key for key in loaded["unexpected_keys"] if not _NOT_FOR_TEXT.search(key)):
        message = f"{len(unused)} weights of {name} are not used, such as {unused[0]}. Check its config.json."
        warnings.warn(message, VoiceswitchWarning, stacklevel=3)


def _require_text_alone(name: str, network: Any) -> None:
    ids = torch.ones(1, 2, dtype=torch.long, device=network.device)
    try:
        with torch.no_grad(), quiet():
            network(ids, use_cache=False).logits[0, -1]
    except Exception as error:  # each architecture misses its image in its own way
        raise VoiceswitchError(
            f"{name} is a {network.config.model_type} model that fails on text alone ({type(error).__name__}). "
            "Give a model that can chat without an image or a sound."
        ) from error
