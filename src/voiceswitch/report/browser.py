"""The responses in the form that `templates/browser.js` reads."""

import json
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from voiceswitch.core.label import LABELS
from voiceswitch.report.markup import Trace, scored

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOWN = ("key", "pair", "condition", "purpose", "kind", "prompt_id", "prompt", "rep", "response", "finish", "tokens")


def pack_responses(responses: "DataFrame", traces: Mapping[str, Trace]) -> bytes:
    """Columns of JSON, deflated so that a large run's report can still be sent by mail."""
    names = responses.attrs.get("labels", [name for name in LABELS if name in responses])
    content = {
        "columns": {name: _column(responses, name) for name in _SHOWN} | {"arm": _arms(responses)},
        "labels": [
            {
                "name": name,
                "value": _column(responses, name),
                "probability": [p if p is None else round(p, 2) for p in _column(responses, f"{name}_probability")],
                "start": _column(responses, f"{name}_start"),
                "end": _column(responses, f"{name}_end"),
            }
            for name in names
        ],
        "traces": [(key, scored(trace)) for key, trace in traces.items()],
    }
    return zlib.compress(json.dumps(content, separators=(",", ":"), allow_nan=False).encode(), level=5)


def _column(responses: "DataFrame", name: str) -> list[Any]:
    """Plain values, with None for every kind of missing."""
    if name not in responses:
        return [None] * len(responses)
    column = responses[name]
    return [None if missing else value for value, missing in zip(column.tolist(), column.isna(), strict=True)]


def _arms(responses: "DataFrame") -> list[str]:
    """An arm that ran at several layers is named with each, or a comparison could not tell them apart."""
    layer_counts = responses.groupby(["pair", "condition", "arm"], dropna=False)["layer"].transform("nunique")
    return [
        f"{arm} (layer {layer:g})" if count > 1 and layer is not None else arm
        for arm, layer, count in zip(responses["arm"], _column(responses, "layer"), layer_counts, strict=True)
    ]
