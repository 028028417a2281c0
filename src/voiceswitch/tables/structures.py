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
# A string or a closing bracket, and any gap before the next item: NumPy prints an array with no commas.
_ITEM_END = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[]})])(\s+(?=['"{[]|array\())?""")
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
        source = _ITEM_END.sub(lambda end: f"{end[1]}, " if end[2] else end[1], text.strip())
        return _literal(ast.parse(source, mode="eval").body)
    return None


def _literal(node: ast.expr) -> Any:
    """Like `ast.literal_eval`, with what else pandas prints: arrays, nan and dates. Nothing is run."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return {ast.literal_eval(key or node): _literal(item) for key, item in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.Call):
        return _literal(node.args[0]) if node.args and ast.unparse(node.func) == "array" else ast.unparse(node)
    if isinstance(node, ast.Name) and node.id in ("nan", "NaT"):
        return None
    return ast.literal_eval(node)


def dig(value: Any, *keys: str) -> Any:
    """What lies under these keys in turn, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def flattened(fields: Mapping[str, Any], *left_out: str, depth: int = _DEEPEST_COLUMN) -> dict[str, Any]:
    """A column for each field, with dotted names for those inside others: `usage.total_tokens`."""
    columns: dict[str, Any] = {}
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
