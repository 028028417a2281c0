"""Single values on their way into and out of files."""

import json
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch.core.errors import VoiceswitchError

_SURROGATE = re.compile("[\ud800-\udfff]")
_WHOLE_DIGIT = re.compile(r"'?([0-9])([.,]0+)?")  # 1, 1.0 and 1,0, also behind a spreadsheet's apostrophe
NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?")
_YES = ("yes", "y", "true")
_NO = ("no", "n", "false")


def native(value: Any) -> Any:
    """Give a plain Python value, with None for every kind of missing one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    is_nan = isinstance(value, float) and math.isnan(value)
    if is_nan or value is pd.NA or value is pd.NaT:
        return None
    return value


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_for_json)


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def as_text(value: Any) -> str:
    """Give any value as text that can be encoded: half an emoji, which JSON can hold, becomes U+FFFD."""
    value = native(value)
    if value is None:
        return ""
    text = to_json(value) if isinstance(value, list | tuple | dict) else str(value)
    return _SURROGATE.sub("\ufffd", text)


def is_blank(value: Any) -> bool:
    """Tell whether a value is missing, or is text with nothing to see."""
    if isinstance(value, str):
        return not value.strip()
    return native(value) is None


def label_value(cell: Any, name: str, levels: int, where: str) -> int | None:
    """Read a label as a person or a program wrote it. Give None where it was left out."""
    text = as_text(cell).strip().casefold()
    if text in NO_LABEL:
        return None
    if text in _NO:
        return 0
    if text in _YES and levels == 2:  # on a longer scale it could be any level above 0
        return 1
    digit = _WHOLE_DIGIT.fullmatch(text)
    if digit and int(digit[1]) < levels:
        return int(digit[1])
    allowed = "0 or 1 (or no or yes)" if levels == 2 else f"a whole number from 0 to {levels - 1}"
    raise VoiceswitchError(f"{where}: {name} is {as_text(cell)[:40]!r}. Write {allowed}, or leave it empty.")
