"""Columns that lie inside others, named by a path such as `result.turns.0.text`."""

import re
from collections.abc import Iterator
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.messages import is_thinking, role_of
from voiceswitch.tables.structures import structure

Cells = dict[str, Any]


def normal_path(path: str) -> str:
    """`choices[0].text` is `choices.0.text`, and `choices[].text` or `choices.*.text` is `choices.text`."""
    path = re.sub(r"\[(-?\d+)\]", r".\1", path)
    return re.sub(r"\[\*?\]|\.\*(?=\.)", "", path).removeprefix("$").lstrip(".")


def opened(cells: Cells, path: str, is_response: bool) -> Iterator[Cells]:
    """The row, with all that the path passes through spread into columns. A list gives a row for each item."""
    name, *steps = path.split(".")
    return _follow(cells, name, steps, is_response)


def _follow(cells: Cells, name: str, steps: list[str], is_response: bool) -> Iterator[Cells]:
    if not steps:
        yield cells
        return
    step, *rest = steps
    value = structure(cells.get(name))
    others = {key: cell for key, cell in cells.items() if key != name}
    if isinstance(value, list) and not re.fullmatch(r"-?\d+", step):
        items = [item for item in value if not (is_response and is_thinking(item))]
        for item in items or [None]:
            yield from _follow({**others, name: item}, name, steps, is_response)
        return
    if isinstance(value, list):
        is_there = -len(value) <= int(step) < len(value)
        cells = {**cells, f"{name}.{step}": value[int(step)] if is_there else None}
    elif isinstance(value, dict):
        if is_response and is_thinking(value):
            value = {**value, step: None}
        if is_response and role_of(value) in ("user", "system"):
            whole = re.sub(r"\.-?\d+$", "", name)
            raise VoiceswitchError(
                f"'{name}' holds a message of the {role_of(value)}, which is no response. To read the model's "
                f"messages alone, pass --column {whole}."
            )
        cells = others | {f"{name}.{key}": inner for key, inner in value.items()}
    yield from _follow(cells, f"{name}.{step}", rest, is_response)
