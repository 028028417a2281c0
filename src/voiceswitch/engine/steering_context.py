"""Steering a transformers model that the user loaded, through their own calls."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, GenerationMixin

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.steer import Steer, checked_steer, intervention_of
from voiceswitch.engine.hooks import Edits, Site, hooked
from voiceswitch.engine.norms import typical_norms
from voiceswitch.models.loading import describe_loaded


@contextmanager
def steering(model: Any, steer: Direction | Steer, *, force: bool = False) -> Iterator[None]:
    """Steer a transformers language model inside a `with` block, and leave it as it was.

    Each call of `generate`, or of a pipeline, is steered from its prompt's last position on. A bare forward call is
    all prompt, so only each row's last token is steered. `Steer(direction, positions="all")` steers every position in
    both. `force=True` accepts a direction that was estimated on another model.
    """
    network = _language_model(model)
    steer = steer if isinstance(steer, Steer) else Steer(steer)
    steer = checked_steer(replace(steer, force=steer.force or force), describe_loaded(network))
    edits = Edits([intervention_of(steer, lambda: typical_norms(network))])
    positions = _Positions()

    def hook(site: Site, output: Tensor) -> Tensor:
        return edits.apply(site, output, positions.producing(output.shape[1]))

    with (
        _replaced(network, "generate", positions.following(network.generate)),
        network.get_decoder().register_forward_pre_hook(positions.note_pass, with_kwargs=True),
        hooked(network, edits.sites, hook),
    ):
        yield


def _language_model(model: Any) -> Any:
    """The model itself, inside any wrapper such as PEFT's or torch.compile's."""
    modules = model.modules() if isinstance(model, nn.Module) else ()
    network: Any = next((module for module in modules if isinstance(module, GenerationMixin)), None)
    if network is None or network.config.is_encoder_decoder:
        raise VoiceswitchError(
            f"steering takes a causal language model from transformers, not {type(model).__name__}. For a pipeline, "
            "pass its .model; for a model from voiceswitch.load, use generate(steer=...)."
        )
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise VoiceswitchError("A prompt-tuning adapter hides where the prompt ends. Steer the model without it.")
    return network


class _Positions(threading.local):
    """Where a pass lies in its sequence. Each thread has its own, since a server may generate in several at once."""

    prompt_length: int | None = None  # of the `generate` call under way, with its padding
    cached: int | None = None  # positions before this pass
    mask: Tensor | None = None

    def following(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        """A pass cannot tell a new prompt from an uncached next step, so only `generate` knows where one ends."""

        @wraps(generate)
        def followed(*args: Any, **options: Any) -> Any:
            outer = self.prompt_length  # a model that drafts for itself calls `generate` from within
            self.prompt_length = outer or _prompt_length(args, options)
            try:
                return generate(*args, **options)
            finally:
                self.prompt_length = outer

        return followed

    def note_pass(self, _decoder: nn.Module, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        caches = [value for value in (*args, *options.values()) if isinstance(value, Cache)]
        self.cached = _cached_length(caches[0]) if caches else None
        self.mask = _padding_mask(options)

    def producing(self, steps: int) -> Tensor | None:
        """Which of this pass's positions produce a token, as `Edits.apply` takes them."""
        if steps == 1 and self.cached is None:  # a step of a model whose state has no length
            return None
        places = torch.arange(steps)[None]
        if self.prompt_length is not None:
            return places + (self.cached or 0) >= self.prompt_length - 1
        if self.mask is None:
            return places == steps - 1
        is_token = self.mask[:, -steps:].cpu().bool()
        last_token = places.where(is_token, 0).amax(1, keepdim=True)
        return places == last_token


def _cached_length(cache: Cache) -> int | None:
    try:
        return int(cache.get_seq_length())
    except ValueError:  # in transformers 5.17, a cache with recurrent layers alone does not count its positions
        return None


def _prompt_length(args: tuple[Any, ...], options: dict[str, Any]) -> int:
    # The mask comes first: it covers the whole prompt even where the ids leave out what is already cached.
    named = [options.get(name) for name in ("inputs_embeds", "inputs", "input_ids")]
    for given in (_padding_mask(options), *named, *args[:1]):
        if isinstance(given, Tensor):
            return given.shape[1]
    return 1  # with no prompt, `generate` feeds a start token


def _padding_mask(options: dict[str, Any]) -> Tensor | None:
    mask = options.get("attention_mask")
    return mask if isinstance(mask, Tensor) and mask.ndim == 2 else None


@contextmanager
def _replaced(holder: object, name: str, value: Any) -> Iterator[None]:
    own = vars(holder)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update(before)
