"""Reading and editing what a model's blocks put out, by hooks that always come off."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.interventions import Intervention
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
    training = [module for module in network.modules() if module.training]
    network.eval()
    try:
        with torch.no_grad(), quiet():
            yield
    finally:
        for module in training:
            module.training = True


class Edits:
    """An intervention, or none, for each row of a batch.

    Each site has a table for each kind of intervention there, with a row's parameters or else zeros.
    """

    def __init__(self, interventions: Sequence[Intervention | None]) -> None:
        self._on_whole_prompt = torch.tensor([bool(each and each.positions == "all") for each in interventions])
        self._tables: dict[Site, dict[type[Intervention], Tensor]] = {}
        for row, intervention in enumerate(interventions):
            if intervention is None:
                continue
            kind = type(intervention)
            for layer in intervention.direction.vectors:
                parameters = intervention.parameters(layer)
                tables = self._tables.setdefault(Site(layer, kind.module), {})
                if kind not in tables:
                    tables[kind] = torch.zeros(len(interventions), 1, len(parameters), dtype=torch.float64)
                tables[kind][row, 0] = torch.tensor(parameters)

    @property
    def sites(self) -> set[Site]:
        """Those that need a hook."""
        return set(self._tables)

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows, in this order."""
        self._on_whole_prompt = self._on_whole_prompt[rows]
        for tables in self._tables.values():
            for kind, table in tables.items():
                tables[kind] = table[rows.to(table.device)]

    def apply(self, site: Site, output: Tensor, producing: Tensor | None = None) -> Tensor:
        """Edit a site's output.

        `producing` marks the positions that produce a token, as (rows or 1, positions); None means all.
        """
        tables = self._tables.get(site, {})
        for kind, table in tables.items():
            # Cast here and remember it: only the hook knows where its layer lives. MPS would refuse float64.
            tables[kind] = table.to(output.dtype).to(output.device)
            edited = output + kind.change(output, tables[kind])
            if producing is None:
                output = edited
            else:
                touched = producing | self._on_whole_prompt[:, None]
                output = torch.where(touched.to(output.device)[..., None], edited, output)
        return output


def precise(values: Tensor) -> Tensor:
    """At least float32: a running sum in bfloat16 sticks at 256."""
    return values if values.dtype == torch.float64 else values.float()
