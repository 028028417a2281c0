"""The table of responses, as experiments read it and as users get it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

LABEL_PARTS = ("", "_probability", "_start", "_end")
_NUMBERS = {"alpha": float, "layer": float, "tokens": int, "rep": int}


class TrialColumns(NamedTuple):
    """What an export says of each response, before its labels."""

    key: str
    pair: str
    model: str
    condition: str
    arm: str
    alpha: float | None
    layer: int | None
    purpose: str
    kind: str
    prompt_id: str
    prompt: str
    rep: int
    response: str
    finish: str
    tokens: int


def response_table(
    columns: Sequence[TrialColumns], labels: Sequence[str], values: Sequence[dict[str, Any]]
) -> pd.DataFrame:
    """Built from typed arrays: every plan makes many of these, and converting a frame costs milliseconds."""
    data: dict[str, np.ndarray] = {
        name: np.array([row[place] for row in columns], _NUMBERS.get(name, object))
        for place, name in enumerate(TrialColumns._fields)
    }
    data["empty"] = np.array([not row.response.strip() for row in columns], bool)
    data["is copy"] = np.zeros(len(columns), bool)
    for name in (name + part for name in labels for part in LABEL_PARTS):
        data[name] = np.array([row.get(name) for row in values], float)
    return pd.DataFrame(data)


def exported(tables: Sequence[pd.DataFrame], labels: Sequence[str]) -> pd.DataFrame:
    """The tables as one, with whole numbers where a cell may be missing, and the labels ahead of their details."""
    rows = pd.concat(tables or [response_table([], labels, [])], ignore_index=True)
    details = [name + part for name in labels for part in LABEL_PARTS[1:]]
    whole = ["layer", *labels, *(name + part for name in labels for part in ("_start", "_end"))]
    rows = rows[[*TrialColumns._fields, *labels, *details]].astype(dict.fromkeys(whole, "Int64"))
    rows.attrs["labels"] = list(labels)
    return rows
