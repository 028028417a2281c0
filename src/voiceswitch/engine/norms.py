"""A layer's typical norm: what a strength is relative to."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from voiceswitch.engine.hooks import Site, evaluating, find_blocks, hooked, input_device, precise

_ROWS, _TOKENS = 4, 32
_SKIPPED = 4  # the first positions draw attention to themselves with norms that no response has
_STRIDE = 7919  # a prime, which spreads the tokens over the vocabulary

_measured: WeakKeyDictionary[Any, np.ndarray] = WeakKeyDictionary()


def typical_norms(network: Any) -> np.ndarray:
    """The median norm of each block's output over a fixed set of tokens, measured once for a loaded model.

    The tokens are no text, since `voiceswitch.steering` has no tokenizer and must agree with a study. At the middle
    layer of SmolLM2-135M and of OLMo-2-1B, their median is within about a tenth of that over real responses.
    """
    if network not in _measured:
        _measured[network] = _measure(network)
    return _measured[network]


def _measure(network: Any) -> np.ndarray:
    layers = len(find_blocks(network))
    medians = np.empty(layers, np.float32)

    def note(site: Site, hidden: Tensor) -> Tensor:
        norms = precise(hidden[:, _SKIPPED:]).norm(dim=-1)
        medians[site.layer] = float(norms.median())
        return hidden

    vocabulary = network.config.get_text_config().vocab_size
    ids = torch.arange(1, _ROWS * _TOKENS + 1).view(_ROWS, _TOKENS) * _STRIDE % vocabulary
    # The caller may be inside `voiceswitch.steering`, which must not show in what is kept for good.
    with evaluating(network), hooked(network, map(Site, range(layers)), note, alone=True):
        network(ids.to(input_device(network)), use_cache=False)
    return medians
