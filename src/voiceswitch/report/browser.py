"""The responses in the form that `templates/browser.js` reads."""

import json
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from voiceswitch.core.label import LABELS, PAPER_LABELS
from voiceswitch.report.markup import TokenScores, scored

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOWN = (
    "key",
    "pair",
    "model",
    "condition",
    "purpose",
    "kind",
    "prompt_id",
    "prompt",
    "rep",
    "response",
    "finish",
    "tokens",
)
_RUN_FILTERS = {
    "pair": "Models",
    "condition": "Condition",
    "arm": "Arm",
    "kind": "Kind of prompt",
    "prompt_id": "Prompt",
    "turn": "Turn",
    "purpose": "Sampled to",
}


def filters_of(responses: "DataFrame") -> dict[str, str]:
    """The columns that a reader can filter by, with their headings. Rows that are no run's name their own."""
    return responses.attrs.get("filters", _RUN_FILTERS)


def pack_responses(responses: "DataFrame", traces: Mapping[str, TokenScores], cells: Mapping[str, Any]) -> bytes:
    """Pack the responses as columns of JSON, deflated so that a large run's report can still be sent by mail."""
    built_in_labels = [name for name in LABELS if name in responses]
    label_names = responses.attrs.get("labels", built_in_labels)
    # Under a judge that gives only the paper's labels, every response would show as partly unjudged.
    never_given = [name for name in built_in_labels if name not in PAPER_LABELS and responses[name].isna().all()]
    columns = {name: _column(responses, name) for name in (*_SHOWN, *filters_of(responses), "origin", "goes_on")}
    columns["arm"] = _arms(responses)
    columns["turn"] = [1] * len(responses) if "turn" in label_names else _column(responses, "turn")
    content = {
        "columns": columns,
        "fields": list(filters_of(responses)),
        "labels": [_label(responses, name) for name in label_names if name not in never_given],
        "cells": list(cells.items()),
        "traces": [(key, scored(trace)) for key, trace in traces.items()],
    }
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return zlib.compress(text.encode(), level=5)


def _label(responses: "DataFrame", name: str) -> dict[str, Any]:
    probabilities = _column(responses, f"{name}_probability")
    return {
        "name": name,
        "value": _column(responses, name),
        "probability": [None if probability is None else round(probability, 2) for probability in probabilities],
        "start": _column(responses, f"{name}_start"),
        "end": _column(responses, f"{name}_end"),
    }


def _column(responses: "DataFrame", name: str) -> list[Any]:
    """Give a column as plain values, with None for every kind of missing."""
    if name not in responses:
        return [None] * len(responses)
    column = responses[name]
    return [None if missing else value for value, missing in zip(column.tolist(), column.isna(), strict=True)]


def _arms(responses: "DataFrame") -> list[str]:
    """Name each row's arm, adding the layer where the arm ran at several, so that a comparison can tell them apart."""
    if "layer" not in responses:
        return _column(responses, "arm")
    by_arm = responses.groupby(["pair", "condition", "arm"], dropna=False)
    layer_counts = by_arm["layer"].transform("nunique")
    names = []
    for arm, layer, layer_count in zip(responses["arm"], _column(responses, "layer"), layer_counts, strict=True):
        if layer_count > 1 and layer is not None:
            names.append(f"{arm} (layer {layer:g})")
        else:
            names.append(arm)
    return names
