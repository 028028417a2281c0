"""Deciding whether a model may take the fast path. A doubt costs speed, never correctness."""

from typing import Any

import torch

from voiceswitch.core.formats import Rendered
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine.attention import Unsupported
from voiceswitch.engine.fast_path import Cache, holds_stems
from voiceswitch.engine.hooks import precise
from voiceswitch.engine.prefixes import Prefix
from voiceswitch.engine.scheduler import Row
from voiceswitch.models.hardware import is_out_of_memory

# Relative error of the logits. Rounding alone gives about a fifth of these.
_TOLERANCE = {"float64": 1e-5, "float32": 1e-3, "float16": 0.02, "bfloat16": 0.1}
_PROMPT_LENGTHS, _STEM_LENGTH, _STEPS = (3, 8, 11), 5, 4
SAMPLE_TEXT = "The ferry left at seven, and by noon the island was a thin grey line behind them, under heavy cloud."


def stock_logits(network: Any, ids: list[int]) -> torch.Tensor:
    device = network.get_input_embeddings().weight.device
    return network(torch.tensor([ids], device=device), use_cache=False).logits[0]


def objection(network: Any, info: ModelInfo, ids: list[int], expected: torch.Tensor) -> str | None:
    """Why the model must take the stock path, if it must. `expected` are the stock logits of `ids`."""
    config = network.config.get_text_config()
    if getattr(network.config, "quantization_config", None) or getattr(network, "peft_config", None):
        return "it is quantised or has an adapter"
    if others := set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return f"it has layers of another kind ({', '.join(sorted(others))})"
    if getattr(network, "_is_stateful", False):
        return "it has a recurrent state"
    try:
        error = _disagreement(network, info, ids, expected)
    except Unsupported as reason:
        return str(reason)
    except Exception as failure:  # an architecture can fail in any way under an attention function it never met
        if is_out_of_memory(failure):
            raise
        return f"it fails under our attention function ({type(failure).__name__})"
    return None if error <= _TOLERANCE[info.dtype] else f"its logits differ from the stock ones by {error:.1%}"


def _disagreement(network: Any, info: ModelInfo, ids: list[int], expected: torch.Tensor) -> float:
    rows = [Row(Trial(info, Rendered("", tuple(ids[:n]), ()), Sampling(_STEPS, 0, 1), 0)) for n in _PROMPT_LENGTHS]
    if holds_stems(network):
        rows[-1].stem = Prefix(tuple(ids[:_STEM_LENGTH]), "")
    cache, errors = Cache(network), dict.fromkeys(rows, 0.0)
    cache.lay_out(rows)
    for _ in range(_STEPS):
        for row, logits in zip(cache.rows, cache.step(), strict=True):
            ours, stock = (precise(both) - precise(both).mean() for both in (logits, expected[row.position]))
            errors[row] += float((ours - stock).norm() / stock.norm()) / _STEPS
            row.tokens.append(ids[row.position + 1])
    return float(torch.tensor(list(errors.values())).max())  # unlike Python's, this keeps a NaN


def steady_length(network: Any) -> float:
    """Past this length some rotary schemes rescale every position by the batch's longest row."""
    config = network.config.get_text_config()
    given = getattr(config, "rope_parameters", None) or {}
    for rope in [given, *(part for part in given.values() if isinstance(part, dict))]:
        if rope.get("rope_type") in ("longrope", "dynamic") or rope.get("llama_4_scaling_beta"):
            return rope.get("original_max_position_embeddings") or config.max_position_embeddings
    return float("inf")
