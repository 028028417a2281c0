"""Reading and editing what a model's blocks put out, by hooks that always come off."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.interventions import Intervention
from voiceswitch.models.hardware import attention_kernels, send
from voiceswitch.models.loading import quiet


class Site(NamedTuple):
    """Where a hook sits: on a decoder block, whose output is the residual stream, or on a part of one."""

    layer: int
    module: str = ""


Hook = Callable[[Site, Tensor], Tensor]  # from a site's output, the output that goes on

_sole_hook: ContextVar[Hook | None] = ContextVar("sole_hook", default=None)


def find_blocks(network: Any) -> nn.ModuleList:
    """The decoder's one list of modules that is as long as the model is deep."""
    depth = network.config.get_text_config().num_hidden_layers
    for module in network.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise VoiceswitchError(f"Cannot find the {depth} decoder blocks of this {network.config.model_type} model.")


def input_device(network: Any) -> torch.device:
    """Where token ids must be sent. A model's later layers may lie elsewhere."""
    return network.get_input_embeddings().weight.device


@contextmanager
def hooked(network: Any, sites: Iterable[Site], hook: Hook, *, alone: bool = False) -> Iterator[None]:
    """Pass each site's output through `hook` inside a `with` block. `alone` makes our other hooks rest meanwhile."""
    blocks = find_blocks(network)
    with ExitStack() as undo:
        if alone:
            undo.callback(_sole_hook.reset, _sole_hook.set(hook))
        for site in set(sites):
            module = _module_at(blocks, site)
            # First in line, so that transformers' own recording hooks see the edit.
            undo.enter_context(module.register_forward_hook(partial(_call, hook, site), prepend=True))
        yield


def _module_at(blocks: nn.ModuleList, site: Site) -> nn.Module:
    block = blocks[site.layer]
    try:
        return block.get_submodule(site.module)
    except AttributeError:
        advice = suggest(site.module, dict(block.named_children()))
        raise VoiceswitchError(f"Layer {site.layer} of this model has no part '{site.module}'. {advice}") from None


def _call(hook: Hook, site: Site, _module: nn.Module, _inputs: Any, output: Any) -> Any:
    if _sole_hook.get() not in (None, hook):
        return output
    has_extras = isinstance(output, tuple | list)
    hidden = output[0] if has_extras else output
    if hidden.ndim != 3:
        raise VoiceswitchError(
            f"This model's {site.module or 'residual stream'} has {hidden.ndim} axes, not one vector for each token, "
            "so a direction has no meaning in it. Choose another architecture."
        )
    edited = hook(site, hidden)
    return type(output)([edited, *output[1:]]) if has_extras else edited


@contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """No dropout and no gradients, and the caller's model is left in the mode it was in."""
    with _as_deployed(network), torch.no_grad():
        yield


@contextmanager
def with_gradients(network: Any) -> Iterator[None]:
    """Like `evaluating`, but a backward pass can follow."""
    with _as_deployed(network), torch.enable_grad():
        yield


@contextmanager
def _as_deployed(network: Any) -> Iterator[None]:
    training = [module for module in network.modules() if module.training]
    network.eval()
    try:
        with attention_kernels(), _keeping_soft_cap(network), quiet():
            yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def _keeping_soft_cap(network: Any) -> Iterator[None]:
    """transformers 5.17 gives Gemma 2 PyTorch's fused attention, which silently leaves out the cap on its scores."""
    config = network.config.get_text_config()
    before = config._attn_implementation
    if before != "sdpa" or not getattr(config, "attn_logit_softcapping", None):
        yield
        return
    config._attn_implementation = "eager"
    try:
        yield
    finally:
        config._attn_implementation = before


class Edits:
    """An intervention, or none, for each row of a batch. `later` are others that `assign` may give a row.

    Each site has a table for each kind of intervention there, with a row's parameters or else zeros. After the first
    pass the tables never move, so a CUDA graph that reads them sees whatever has been assigned since.
    """

    def __init__(self, interventions: Sequence[Intervention | None], later: Iterable[Intervention | None] = ()) -> None:
        self._assigned: list[Intervention | None] = [None] * len(interventions)
        self._tables: dict[Site, dict[type[Intervention], Tensor]] = {}
        for intervention in filter(None, [*interventions, *later]):
            kind = type(intervention)
            for layer in intervention.direction.vectors:
                tables = self._tables.setdefault(Site(layer, kind.module), {})
                if kind not in tables:
                    width = len(intervention.parameters(layer))
                    tables[kind] = torch.zeros(len(interventions), 1, width, dtype=torch.float64)
        self.assign(interventions)

    @property
    def sites(self) -> set[Site]:
        """Those that need a hook."""
        return set(self._tables)

    def assign(self, interventions: Sequence[Intervention | None]) -> None:
        """Give the first rows these interventions."""
        changed = {row: new for row, new in enumerate(interventions) if new is not self._assigned[row]}
        self._assigned[: len(interventions)] = interventions
        self._on_whole_prompt = torch.tensor([bool(each and each.positions == "all") for each in self._assigned])
        if not changed:
            return
        rows = torch.tensor(list(changed))
        for site, tables in self._tables.items():
            for kind, table in tables.items():
                parameters = np.zeros((len(changed), *table.shape[1:]))
                for place, intervention in enumerate(changed.values()):
                    if intervention and type(intervention) is kind and site.layer in intervention.direction.vectors:
                        parameters[place] = intervention.parameters(site.layer)
                table[send(rows, table.device)] = _send_like(table, torch.from_numpy(parameters))

    def apply(self, site: Site, output: Tensor, producing: Tensor | None = None) -> Tensor:
        """Edit a site's output, which has the first rows.

        `producing` marks the positions that produce a token, as (rows or 1, positions); None means all.
        """
        tables = self._tables.get(site, {})
        for kind, table in tables.items():
            tables[kind] = _send_like(output, table)  # only the hook knows where its layer lives
            edited = output + kind.change(output, tables[kind][: len(output)])
            if producing is None:
                output = edited
            else:
                touched = producing | self._on_whole_prompt[:, None]
                output = torch.where(touched.to(output.device)[..., None], edited, output)
        return output


def _send_like(example: Tensor, values: Tensor) -> Tensor:
    return send(values.to(example.dtype), example.device)  # in this order, since MPS would refuse float64


def precise(values: Tensor) -> Tensor:
    """At least float32: a running sum in bfloat16 sticks at 256."""
    return values if values.dtype == torch.float64 else values.float()
