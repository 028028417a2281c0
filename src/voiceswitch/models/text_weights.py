"""Which of a model's weights a pass over text uses. A multimodal checkpoint has others, whose faults do no harm."""

from collections.abc import Iterable
from typing import Any


def bearing_on_text(network: Any, names: Iterable[str]) -> list[str]:
    """The names, in order, without those of the model's weights outside its text decoder and head."""
    if network.config.get_text_config() is network.config:
        return sorted(names)
    parts = network.get_decoder(), network.get_input_embeddings(), network.get_output_embeddings()
    used = {id(weight) for part in parts if part is not None for weight in part.state_dict(keep_vars=True).values()}
    weights = network.state_dict(keep_vars=True)
    return sorted(name for name in names if name not in weights or id(weights[name]) in used)
