"""Reading and editing the residual stream, by hooks that always come off."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voiceswitch.core.direction import Steer
from voiceswitch.core.errors import VoiceswitchError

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


def steered_layers(steers: Iterable[Steer | None]) -> set[int]:
    return {layer for steer in steers if steer for layer in steer.direction.vectors}


class Edits:
    """An intervention, or none, for each row of a batch."""

    def __init__(self, steers: Sequence[Steer | None]) -> None:
        self._whole_prompt = torch.tensor([bool(steer and steer.positions == "all") for steer in steers])
        tables: dict[tuple[int, str], np.ndarray] = {}
        for row, steer in enumerate(steers):
            for layer, vector in steer.direction.vectors.items() if steer else ():
                assert steer is not None
                if (layer, steer.mode) not in tables:
                    tables[layer, steer.mode] = np.zeros((len(steers), 1, len(vector)))
                scale = 1.0 if steer.mode == "add" else float(np.linalg.norm(vector.astype(float))) or 1.0
                tables[layer, steer.mode][row, 0] = vector.astype(float) / scale
        self._tables = {key: torch.from_numpy(table) for key, table in tables.items()}

    def keep(self, rows: Tensor) -> None:
        self._whole_prompt = self._whole_prompt[rows]
        self._tables = {key: table[rows.to(table.device)] for key, table in self._tables.items()}

    def apply(self, layer: int, hidden: Tensor, producing: Tensor | None = None) -> Tensor:
        """`producing` marks the positions that produce a token, as (rows or 1, positions); None means all."""
        for mode in ("add", "ablate"):
            if (layer, mode) not in self._tables:
                continue
            # Cast here and remember it: only the hook knows where its layer lives.
            change = self._tables[layer, mode] = self._tables[layer, mode].to(hidden.dtype).to(hidden.device)
            if mode == "ablate":
                change = -(hidden * change).sum(-1, keepdim=True) * change
            if producing is not None:
                where = producing.to(hidden.device) | self._whole_prompt.to(hidden.device)[:, None]
                change = change * where[..., None]
            hidden = hidden + change
        return hidden


def precise(values: Tensor) -> Tensor:
    """At least float32: a running sum in bfloat16 sticks at 256."""
    return values if values.dtype == torch.float64 else values.float()
