"""Reading and editing the residual stream, by hooks that always come off."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.interventions import Intervention
from voiceswitch.models.loading import quiet

Hook = Callable[[int, Tensor], Tensor]  # a layer and its output, to the output that goes on


def find_blocks(network: Any) -> nn.ModuleList:
    """The decoder's one list of modules that is as long as the model is deep."""
    depth = network.config.get_text_config().num_hidden_layers
    for module in network.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise VoiceswitchError(f"Cannot find the {depth} decoder blocks of this {network.config.model_type} model.")


@contextmanager
def hooked(blocks: nn.ModuleList, layers: Iterable[int], tap: Hook) -> Iterator[None]:
    def hook(layer: int, _block: nn.Module, _inputs: Any, output: Any) -> Any:
        hidden = output[0] if isinstance(output, tuple | list) else output
        if hidden.ndim != 3:
            raise VoiceswitchError(
                f"This model's residual stream has {hidden.ndim} axes, not one vector for each token, so a direction "
                "has no meaning in it. Choose another architecture."
            )
        edited = tap(layer, hidden)
        return type(output)([edited, *output[1:]]) if isinstance(output, tuple | list) else edited

    with ExitStack() as hooks:
        for layer in set(layers):
            # First in line, so that transformers' own recording hooks see the edit.
            hooks.enter_context(blocks[layer].register_forward_hook(partial(hook, layer), prepend=True))
        yield


@contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """No dropout and no gradients, and the caller's model is left in the mode it was in."""
    training = [module for module in network.modules() if module.training]
    network.eval()
    try:
        with torch.no_grad(), quiet():
            yield
    finally:
        for module in training:
            module.training = True


def steered_layers(interventions: Iterable[Intervention | None]) -> set[int]:
    return {layer for each in interventions if each for layer in each.direction.vectors}


class Edits:
    """An intervention, or none, for each row of a batch."""

    def __init__(self, interventions: Sequence[Intervention | None]) -> None:
        self._whole_prompt = torch.tensor([bool(each and each.positions == "all") for each in interventions])
        tables: dict[tuple[int, type[Intervention]], np.ndarray] = {}
        for row, intervention in enumerate(interventions):
            if intervention is None:
                continue
            for layer in intervention.direction.vectors:
                key, parameters = (layer, type(intervention)), intervention.parameters(layer)
                if key not in tables:
                    tables[key] = np.zeros((len(interventions), 1, len(parameters)))
                tables[key][row, 0] = parameters
        self._tables = {key: torch.from_numpy(table) for key, table in tables.items()}

    def keep(self, rows: Tensor) -> None:
        self._whole_prompt = self._whole_prompt[rows]
        self._tables = {key: table[rows.to(table.device)] for key, table in self._tables.items()}

    def apply(self, layer: int, hidden: Tensor, producing: Tensor | None = None) -> Tensor:
        """`producing` marks the positions that produce a token, as (rows or 1, positions); None means all."""
        for key in [key for key in self._tables if key[0] == layer]:
            # Cast here and remember it: only the hook knows where its layer lives.
            self._tables[key] = self._tables[key].to(hidden.dtype).to(hidden.device)
            change = key[1].change(hidden, self._tables[key])
            if producing is not None:
                where = producing.to(hidden.device) | self._whole_prompt.to(hidden.device)[:, None]
                change = change * where[..., None]
            hidden = hidden + change
        return hidden


def precise(values: Tensor) -> Tensor:
    """At least float32: a running sum in bfloat16 sticks at 256."""
    return values if values.dtype == torch.float64 else values.float()
