"""Lists and mappings that a table's cell holds, as they are or written out as text."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from voiceswitch.tables.cells import native

_OPENING = re.compile(r"""\s*(\[\s*[\[{"'\]]|\{\s*["'])""")
_NUMPY_BREAK = re.compile(r"""(?<=[}'"])\n (?=[{'"])""")  # NumPy prints an array with no commas
_DEEPEST_COLUMN = 3  # parts of a flattened name


def structure(cell: Any) -> list[Any] | dict[str, Any] | None:
    """The cell's list or mapping, also from JSON or from Python's own spelling, which pandas writes. Else None."""
    value = native(cell)
    if isinstance(value, str):
        value = _parsed(value) if _OPENING.match(value) else None
    if isinstance(value, list | tuple):
        return list(value)
    return dict(value) if isinstance(value, Mapping) else None


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with (
        suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(_NUMPY_BREAK.sub(", ", text.strip()))
    return None


def dig(value: Any, *keys: str) -> Any:
    """What lies under these keys in turn, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def flattened(fields: Mapping[str, Any], *left_out: str, depth: int = _DEEPEST_COLUMN) -> dict[str, Any]:
    """A column for each field, with dotted names for those inside others: `usage.total_tokens`."""
    columns = {}
    for name, value in fields.items():
        if name in left_out:
            continue
        if isinstance(value, Mapping) and depth > 1:
            columns |= {f"{name}.{inner}": cell for inner, cell in flattened(value, depth=depth - 1).items()}
        else:
            columns[name] = value
    return columns


def paths_to_text(value: Any, path: str, depth: int = 6) -> Iterator[tuple[str, str]]:
    """The dotted path of each text inside a value, and that text. Of a list, only the first item is looked at."""
    if isinstance(value, str):
        yield path, value
    elif depth and isinstance(value, Mapping):
        for key, inner in value.items():
            yield from paths_to_text(inner, f"{path}.{key}", depth - 1)
    elif depth and isinstance(value, list | tuple) and value:
        yield from paths_to_text(value[0], path, depth - 1)


def depth_of(value: Any) -> int:
    """How many lists and mappings deep a value is."""
    depth, level = 0, [value]
    while containers := [each for each in level if isinstance(each, list | tuple | dict)]:
        depth += 1
        level = [inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)]
    return depth
