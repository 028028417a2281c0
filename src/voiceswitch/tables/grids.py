"""Turning the rows of a CSV file or a workbook into records: which row is the header, and what stands under it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.columns import count_known

SAMPLE_ROWS = 50  # the header, and a file's layout, are decided on this many
NO_ROW = 0  # the number of a record that only declares the columns

_CODE_FENCE = "```"


class GridRow(NamedTuple):
    number: int  # in the file, from 1
    cells: list[Any]


class Record(NamedTuple):
    number: int
    cells: dict[str, Any]  # by the name of their column


def grid_records(rows: Iterator[GridRow], place: str, missing: str | None) -> Iterator[Record]:
    """Give a record that declares the columns, and then one for each row under the header.

    `place` comes before a row's number in an error. `missing` fills up a row that ends early.
    """
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return
    start = header_position([row.cells for row in sample])
    header, *body = sample[start:]
    names = _column_names(header, body, place)
    yield Record(NO_ROW, dict.fromkeys(names.values()))

    pasted_from_chat = as_text(sample[0].cells[0]).startswith(_CODE_FENCE)
    for row in chain(body, rows):
        if pasted_from_chat and row.cells == [_CODE_FENCE]:
            continue
        if again := _header_again(row, names):  # files were joined, and their columns may lie in another order
            names = again
            continue
        yield _record(row, names, place, missing)


def _header_again(row: GridRow, names: dict[int, str]) -> dict[int, str] | None:
    texts = {place: cell.lstrip("\ufeff").strip() for place, cell in enumerate(row.cells) if isinstance(cell, str)}
    unnamed = {place: name for place, name in names.items() if name == _unnamed(place)}
    again = unnamed | {place: text for place, text in texts.items() if text}
    return again if len(unnamed) < len(names) and sorted(again.values()) == sorted(names.values()) else None


def _unnamed(position: int) -> str:
    return f"column {position + 1}"


def header_position(rows: Sequence[Sequence[Any]]) -> int:
    """Find the row that names the columns. A title or a few short notes may stand above it."""
    widths = [_count_filled(row) for row in rows]
    candidates = [position for position in range(len(rows)) if _only_notes_above(position, widths)]

    familiar = [position for position in candidates if count_known(rows[position])]
    if familiar:
        return max(familiar, key=lambda position: (count_known(rows[position]), widths[position]))

    if len(rows[0]) == 2 and is_blank(rows[0][0]):  # one column, beside an index that pandas left unnamed
        return 0
    for position in candidates:
        if widths[position] > 1:
            return position
    return 0


def _count_filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _only_notes_above(position: int, widths: Sequence[int]) -> bool:
    """A note is one cell or, above a wider table, two: a name and its value."""
    widest_note = 2 if widths[position] > 2 else 1
    return all(width <= widest_note for width in widths[:position])


def _column_names(header: GridRow, body: Sequence[GridRow], place: str) -> dict[int, str]:
    """Name the columns by their position. One with no name is kept only if something stands in it."""
    names: dict[int, str] = {}
    for position, cell in enumerate(header.cells):
        name = as_text(cell).strip()
        if name in names.values():
            raise VoiceswitchError(f"{place} {header.number}: two columns are called '{name}'. Rename one.")
        if name:
            names[position] = name
        elif any(not is_blank(_cell_at(row, position, None)) for row in body):
            names[position] = _unnamed(position)
    return names


def _record(row: GridRow, names: dict[int, str], place: str, missing: str | None) -> Record:
    for position, cell in enumerate(row.cells):
        if position not in names and not is_blank(cell):
            raise VoiceswitchError(
                f"{place} {row.number}: {as_text(cell)[:40]!r} stands under no column's name. "
                "Name its column, or put quotes around text that holds the delimiter."
            )
    cells = {name: _cell_at(row, position, missing) for position, name in names.items()}
    return Record(row.number, cells)


def _cell_at(row: GridRow, position: int, missing: str | None) -> Any:
    return row.cells[position] if position < len(row.cells) else missing
