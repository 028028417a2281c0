"""Which responses stand behind each rate in a table, so that its cell can link to them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from voiceswitch.core.finding import Number, Table

if TYPE_CHECKING:
    from pandas import DataFrame

# A key alone would not do: arms that share a response each have a row for it.
_IDENTITY = ("key", "pair", "condition", "arm")


def cell_name(table: Table, row: int, column: int) -> str:
    return f"{table.name}.{row + 1}.{column + 1}"


def linked_cells(tables: Iterable[Table], responses: "DataFrame") -> dict[str, dict[str, Any]]:
    """By a cell's name: its label, its place in words, and the numbers of its rows among the responses."""
    columns = [name for name in _IDENTITY if name in responses]
    if "key" not in columns:
        return {}
    numbers: dict[tuple[Any, ...], int] = {}
    for number, identity in enumerate(_identities(responses, columns)):
        numbers.setdefault(identity, number)  # branches share their earlier replies, which count once
    cells = {}
    for table in tables:
        for row, values in enumerate(table.rows):
            for column, value in enumerate(values):
                label, rows = value.behind if isinstance(value, Number) else ("", None)
                if rows is None or not set(columns) <= set(rows):
                    continue
                found = [numbers.get(identity) for identity in _identities(rows, columns)]
                if found and None not in found:
                    names = [each for each in values[:column] if isinstance(each, str)]
                    place = f"{table.title}: {', '.join([*names, table.columns[column]])}"
                    cells[cell_name(table, row, column)] = {"label": label, "place": place, "rows": found}
    return cells


def _identities(rows: "DataFrame", columns: list[str]) -> Iterable[tuple[Any, ...]]:
    return zip(*(rows[name].tolist() for name in columns), strict=True)
