"""Putting a PEFT adapter on a model, whole or not at all."""

import re
import warnings
from pathlib import Path
from typing import Any

from safetensors import safe_open

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.models.hub import Source, explained, find_file
from voiceswitch.models.model_files import ADAPTER_WEIGHTS
from voiceswitch.models.text_weights import bearing_on_text

_EMBEDDINGS = re.compile(
    r"\.(embed_tokens|embed_in|embed_out|embeddings|word_embeddings|tok_embeddings|wte|lm_head)"
    r"(\.token_adapter)?(\.base_layer|\.modules_to_save)?\.weight$"
)


def embedded_tokens(adapter: Source) -> int | None:
    """The size of the vocabulary, if the adapter brings embeddings of its own."""
    return next((shape[0] for name, shape in _shapes(adapter).items() if _EMBEDDINGS.search(name)), None)


def adapts_multimodal_model(adapter: Source) -> bool:
    """Whether it was trained on a checkpoint with all its towers, and not on the text decoder alone."""
    return any(".language_model." in name for name in _shapes(adapter))


def with_adapter(network: Any, adapter: Source) -> Any:
    """PEFT's model around the network. PEFT at most warns of weights that it leaves out, so those are refused here."""
    import peft  # slow to import, and most models have no adapter

    folder = str(_weights(adapter).parent)
    config = peft.PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning:
        raise VoiceswitchError(
            f"{adapter.name} is a prompt-tuning adapter, whose virtual tokens hide where the prompt ends. "
            "Give an adapter that changes weights, such as LoRA, or the base model."
        )
    if config.task_type not in (None, "CAUSAL_LM"):
        raise VoiceswitchError(f"{adapter.name} was trained for {config.task_type}. Give an adapter that writes text.")
    tokens = embedded_tokens(adapter)
    if tokens and tokens != len(network.get_input_embeddings().weight):
        network.resize_token_embeddings(tokens, mean_resizing=False)

    config.inference_mode = True
    with warnings.catch_warnings(action="ignore"):  # they are about training, or about what is refused below
        adapted = peft.get_peft_model(network, config, autocast_adapter_dtype=False)
        try:
            loaded = adapted.load_adapter(folder, "default", torch_device="cpu", autocast_adapter_dtype=False)
        except KeyError as error:
            raise _unfit(adapter, f"it lacks {error}") from error
        except RuntimeError as error:
            if mismatch := re.search(r"size mismatch for (\S+):", str(error)):
                raise _unfit(adapter, f"{mismatch[1]} has another shape") from error
            raise
    if unused := _left_out(adapter, adapted, loaded.unexpected_keys):
        raise _unfit(adapter, f"{len(unused)} of its weights, such as {unused[0]}, would have no effect")
    if missing := bearing_on_text(adapted, loaded.missing_keys):
        raise _unfit(adapter, f"it lacks {len(missing)} weights that its configuration names, such as {missing[0]}")
    return adapted


def _left_out(adapter: Source, adapted: Any, unread: list[str]) -> list[str]:
    """The unread weights whose values the model lacks. PEFT saves some twice, and makes others from a seed."""
    held = {name.replace(".default", ""): weight for name, weight in adapted.state_dict().items()}
    with safe_open(_weights(adapter), "pt") as file:
        comparable = set(unread).intersection(held, file.keys())
        spare = {name for name in comparable if file.get_tensor(name).to(held[name]).equal(held[name])}
    return sorted(set(unread) - spare)


def _unfit(adapter: Source, reason: str) -> VoiceswitchError:
    assert adapter.adapts
    return VoiceswitchError(
        f"The adapter {adapter.name} does not fit {adapter.adapts.name}: {reason}. Check base_model_name_or_path in "
        "its adapter_config.json, and save it from the model itself, outside torch.compile and other wrappers."
    )


def _weights(adapter: Source) -> Path:
    file = find_file(adapter, ADAPTER_WEIGHTS)
    if file is None:
        raise VoiceswitchError(f"{adapter.name} lacks {ADAPTER_WEIGHTS}, and pickled ones are never loaded.")
    return file


def _shapes(adapter: Source) -> dict[str, list[int]]:
    with explained(adapter.name), safe_open(_weights(adapter), "pt") as file:
        names = file.keys()
        return {name: file.get_slice(name).get_shape() for name in names}
