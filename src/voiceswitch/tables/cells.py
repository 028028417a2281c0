"""Single values on their way into and out of files."""

import json
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch.core.errors import VoiceswitchError

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?")
_YES_NO = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}


def native(value: Any) -> Any:
    """A plain Python value, with None for every kind of missing one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value)):
        return None
    return value


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_for_json)


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def as_text(value: Any) -> str:
    """Text that can be encoded: half an emoji, which JSON can hold, becomes the replacement character."""
    value = native(value)
    if value is None:
        return ""
    return _SURROGATE.sub("\ufffd", to_json(value) if isinstance(value, list | tuple | dict) else str(value))


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else native(value) is None


def label_value(cell: Any, name: str, levels: int, where: str) -> int | None:
    """A label as a person or a program wrote it; None where it was left out."""
    text = as_text(cell).strip().casefold()
    if text in _NO_LABEL:
        return None
    # On a longer scale "yes" could be any level above 0.
    if text in _YES_NO and (levels == 2 or not _YES_NO[text]):
        return _YES_NO[text]
    if (number := re.fullmatch(r"'?([0-9])([.,]0+)?", text)) and int(number[1]) < levels:
        return int(number[1])
    allowed = "0 or 1 (or no or yes)" if levels == 2 else f"a whole number from 0 to {levels - 1}"
    raise VoiceswitchError(f"{where}: {name} is {as_text(cell)[:40]!r}. Write {allowed}, or leave it empty.")
