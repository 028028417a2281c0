"""The table of responses, as experiments read it and as users get it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

LABEL_PARTS = ("", "_probability", "_start", "_end")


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
    rows = pd.DataFrame(columns, columns=TrialColumns._fields).astype(
        {"alpha": float, "layer": float, "tokens": int, "rep": int}
    )
    rows["empty"] = np.array([not row.response.strip() for row in columns], bool)
    names = [name + part for name in labels for part in LABEL_PARTS]
    return pd.concat([rows, pd.DataFrame(values, columns=names, dtype=float)], axis=1)


def exported(tables: Sequence[pd.DataFrame], labels: Sequence[str]) -> pd.DataFrame:
    """The tables as one, with whole numbers where a cell may be missing, and the labels ahead of their details."""
    rows = pd.concat(tables or [response_table([], labels, [])], ignore_index=True)
    details = [name + part for name in labels for part in LABEL_PARTS[1:]]
    whole = ["layer", *labels, *(name + part for name in labels for part in ("_start", "_end"))]
    rows = rows[[*TrialColumns._fields, *labels, *details]].astype(dict.fromkeys(whole, "Int64"))
    rows.attrs["labels"] = list(labels)
    return rows
