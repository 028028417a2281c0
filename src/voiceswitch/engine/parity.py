"""The parity check, which decides whether a model may take the fast path. A doubt costs speed, never correctness."""

from typing import Any

import torch
from torch import Tensor

from voiceswitch.core.formats import Rendered
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine.attention import Unsupported, forward
from voiceswitch.engine.caches import choose_cache
from voiceswitch.engine.hooks import Site, evaluating, hooked, input_device, precise
from voiceswitch.engine.prefill import Prefill, prefill_shared
from voiceswitch.engine.scheduler import Capacity, Row
from voiceswitch.models.hardware import is_out_of_memory

# Relative error of the logits. Rounding alone gives about a fifth of these.
_TOLERANCE = {"float64": 1e-5, "float32": 1e-3, "float16": 0.02, "bfloat16": 0.1}
_TEXT = "The ferry left at seven, and by noon the island was a thin grey line behind them, under heavy cloud."
_TEXT_LENGTH = 16
_PROMPT_LENGTHS = 3, 8, 11
_SHARED_LENGTH = 5
_STEPS = 4


class ParityCheck:
    """Keeps a model's stock logits for a short text, to compare the fast path with before and after packing."""

    def __init__(self, network: Any, tokenizer: Any, info: ModelInfo) -> None:
        self._info = info
        self._ids = (tokenizer.encode(_TEXT) * 4)[:_TEXT_LENGTH]
        ids = torch.tensor([self._ids], device=input_device(network))
        # The hook refuses a residual stream of another shape now, not in the middle of a study.
        with evaluating(network), hooked(network, [Site(0)], lambda _, hidden: hidden):
            self._stock_logits = network(ids, use_cache=False).logits[0]

    def objection(self, network: Any) -> str | None:
        """Why the model must take the stock path, if it must."""
        if reason := _objection_to_its_kind(network):
            return reason
        try:
            with evaluating(network):
                errors = [*self._decoding_errors(network), self._shared_prefix_error(network)]
        except Unsupported as unsupported:
            return str(unsupported)
        except Exception as failure:  # an architecture can fail in any way under an attention function it never met
            if is_out_of_memory(failure):
                raise
            return f"it fails under our attention function ({type(failure).__name__})"
        worst = float(torch.tensor(errors).max())  # unlike Python's, this keeps a NaN
        if worst <= _TOLERANCE[self._info.dtype]:
            return None
        return f"its logits differ from the stock ones by {worst:.1%}"

    def _decoding_errors(self, network: Any) -> list[float]:
        """Go on with the text from a few places in one batch, and give each row's mean error."""
        trials = [self._trial(length) for length in _PROMPT_LENGTHS]
        capacity = Capacity(len(trials), positions=1024)
        cache = choose_cache(network)(network, trials, capacity)
        cache.admit([Row(trial) for trial in trials])
        errors = dict.fromkeys(cache.rows, 0.0)
        for _ in range(_STEPS):
            for row, logits in zip(cache.rows, cache.decode(), strict=True):
                errors[row] += self._error(logits, row.position) / _STEPS
                row.tokens.append(self._ids[row.position + 1])
        return list(errors.values())

    def _shared_prefix_error(self, network: Any) -> float:
        """Read the text in two passes, as a prompt with a shared prefix is, and give the second one's mean error."""
        shared = prefill_shared(network, self._trial(len(self._ids)), _SHARED_LENGTH)
        positions = range(_SHARED_LENGTH, _SHARED_LENGTH + _STEPS)
        ids = [self._ids[position] for position in positions]
        inputs = torch.tensor([[ids], [list(positions)]], device=input_device(network))
        logits = forward(network, inputs[0], inputs[1], Prefill(_STEPS, shared), last=_STEPS)[0]
        return sum(map(self._error, logits, positions)) / _STEPS

    def _trial(self, prompt_length: int) -> Trial:
        prompt = Rendered("", tuple(self._ids[:prompt_length]), ())
        return Trial(self._info, prompt, Sampling(_STEPS, temperature=0, top_p=1), stream=0)

    def _error(self, logits: Tensor, position: int) -> float:
        ours = _centred(logits)
        stock = _centred(self._stock_logits[position])
        return float((ours - stock).norm() / stock.norm())


def _centred(logits: Tensor) -> Tensor:
    """Without their mean, which has no bearing on the probabilities."""
    values = precise(logits)
    return values - values.mean()


def _objection_to_its_kind(network: Any) -> str | None:
    if getattr(network.config, "quantization_config", None) or getattr(network, "peft_config", None):
        return "it is quantised or has an adapter"
    layer_types = set(getattr(network.config.get_text_config(), "layer_types", None) or ())
    if others := layer_types - {"full_attention", "sliding_attention"}:
        return f"it has layers of another kind ({', '.join(sorted(others))})"
    if getattr(network, "_is_stateful", False):
        return "it has a recurrent state"
    return None


def steady_length(network: Any) -> float:
    """Past this length some rotary schemes rescale every position by the batch's longest row."""
    config = network.config.get_text_config()
    given = getattr(config, "rope_parameters", None) or {}
    by_layer_type = [part for part in given.values() if isinstance(part, dict)]
    for rope in [given, *by_layer_type]:
        if rope.get("rope_type") in ("longrope", "dynamic") or rope.get("llama_4_scaling_beta"):
            return rope.get("original_max_position_embeddings") or config.max_position_embeddings
    return float("inf")
