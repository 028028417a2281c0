"""Labels as the columns of a table."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from voiceswitch.core.label import LABELS, PAPER_LABELS, Item, Label
from voiceswitch.tables.columns import JUDGED

_DTYPE_OF_SUFFIX = {"": "Int64", "_probability": "Float64", "_sentence": "string"}


def label_dtypes(labels: Iterable[Label]) -> dict[str, str]:
    """Give the name and type of each column that these labels need.

    A detail has a column for all the labels or for none, so that the columns vary with the judge and not the texts.
    """
    dtypes = {}
    for suffix in _suffixes(labels):
        for name in LABELS:
            dtypes[name + suffix] = _DTYPE_OF_SUFFIX[suffix]
    return dtypes


def yielding_names(columns: Sequence[str]) -> dict[str, str]:
    """Give other names to the columns of a label that is not the paper's, where the user has such a column.

    A file with all six labels is a sheet, an export or a scored file, in which those names mean ours.
    """
    has_our_labels = set(LABELS) <= set(columns)
    names: dict[str, str] = {}
    for label in LABELS[len(PAPER_LABELS) :]:
        is_taken = any(label + suffix in columns for suffix in _DTYPE_OF_SUFFIX)
        if label + JUDGED in columns or (is_taken and not has_our_labels):
            names |= {label + suffix: label + JUDGED + suffix for suffix in _DTYPE_OF_SUFFIX}
    return names


def label_frame(
    items: Sequence[Item | None], labels_of: Callable[[str], Iterable[Label]], dtypes: dict[str, str]
) -> pd.DataFrame:
    """Make a row of labels for each item. `labels_of` looks them up by the item's key, and None gets an empty row."""
    rows = [_row(item.text, labels_of(item.key)) if item else {} for item in items]
    columns = {}
    for name, dtype in dtypes.items():
        columns[name] = pd.array([row.get(name) for row in rows], dtype)
    return pd.DataFrame(columns)


def _suffixes(labels: Iterable[Label]) -> list[str]:
    suffixes = [""]
    for label in labels:
        if label.probability is not None:
            return list(_DTYPE_OF_SUFFIX)
        if label.span:
            suffixes = ["", "_sentence"]
    return suffixes


def _row(text: str, labels: Iterable[Label]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for label in labels:
        row[label.name] = label.value
        row[f"{label.name}_probability"] = label.probability
        if label.span:
            start, end = label.span
            row[f"{label.name}_sentence"] = text[start:end]
    return row
