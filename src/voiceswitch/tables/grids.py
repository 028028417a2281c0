"""Rows from CSV, TSV and xlsx files, where the delimiter and the header have to be found."""

import csv
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formula_guard import unguard_formula
from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.columns import count_known
from voiceswitch.tables.text import MAX_LINE, lines_of, open_text, reading

MAX_UNPACKED_BYTES = 2_000_000_000
_SAMPLE_ROWS = 50
_DELIMITERS = ",;\t|\x1f"  # the last is for one column whose text holds all the others

Line = tuple[int, list[Any]]  # its number in the file, and its cells
Record = tuple[int, dict[str, Any]]  # the same by column; number 0 is no row, and only declares the columns


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter


def delimited_records(path: Path, encoding: str) -> Iterator[Record]:
    dialect = max(map(Dialect, _DELIMITERS), key=lambda dialect: _fit(_sample(path, encoding, dialect)))
    if dialect.delimiter == "\t" and _is_unquoted(path, encoding, dialect):
        dialect = dialect._replace(quoted=False)
    if sample := _sample(path, encoding, dialect):
        _, *later_names = sample[_header_position(sample)]
        dialect = dialect._replace(spaced=bool(later_names) and all(name.startswith(" ") for name in later_names))
    return _records(_delimited_lines(path, encoding, dialect), f"{path}, line", missing="")


def workbook_records(path: Path) -> Iterator[Record]:
    return _records(_workbook_lines(path), f"{path}, row", missing=None)


def _delimited_lines(path: Path, encoding: str, dialect: Dialect) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with open_text(path, encoding, newline="") as stream:
        reader = csv.reader(
            lines_of(stream, path),
            delimiter=dialect.delimiter,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=dialect.spaced,
            strict=True,  # or one stray quotation mark would swallow the rows after it
        )
        start = 1
        try:
            for cells in reader:
                # A lone "" is how an empty text is written in a table of one column.
                if cells == [""] or not all(map(is_blank, cells)):
                    yield start, [unguard_formula(cell) for cell in cells]
                start = reader.line_num + 1
        except csv.Error as error:
            raise VoiceswitchError(
                f"{path}, line {start}: the quotation marks do not pair up ({error}). "
                'Put the whole cell in quotes, and write each " inside it twice.'
            ) from error


def _sample(path: Path, encoding: str, dialect: Dialect) -> list[list[str]]:
    """The first rows, as far as they can be read in this dialect."""
    rows = []
    with suppress(VoiceswitchError):
        for _, cells in islice(_delimited_lines(path, encoding, dialect), _SAMPLE_ROWS):
            rows.append(cells)
    return rows


def _fit(rows: list[list[str]]) -> tuple[int, bool, int, int]:
    """Larger for the dialect that gives familiar names above rows of their own width."""
    if not rows:
        return 0, False, 0, 0
    header, *body = rows[_header_position(rows) :]
    fitting = sum(len(row) == len(header) for row in body)
    return count_known(header), len(header) > 1, fitting, len(header)


def _is_unquoted(path: Path, encoding: str, dialect: Dialect) -> bool:
    """Many programs write tabs with no quoting at all: then quotation marks do not pair up, but each line is a row."""
    with suppress(VoiceswitchError):
        deque(_delimited_lines(path, encoding, dialect), maxlen=0)
        return False
    return len({len(cells) for _, cells in _delimited_lines(path, encoding, dialect._replace(quoted=False))}) == 1


def _header_position(rows: Sequence[Sequence[Any]]) -> int:
    """Which row names the columns: a title or a few short notes may stand above it."""
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    candidates = [
        position
        for position in range(len(rows))
        if all(above <= 1 or above == 2 < filled[position] for above in filled[:position])
    ]
    if familiar := [position for position in candidates if count_known(rows[position])]:
        return max(familiar, key=lambda position: (count_known(rows[position]), filled[position]))
    wide = [position for position in candidates if filled[position] > 1]
    # pandas leaves the name of its index empty.
    unnamed_index = len(rows[0]) == 2 and is_blank(rows[0][0])
    return wide[0] if wide and not unnamed_index else 0


def _records(lines: Iterator[Line], place: str, missing: str | None) -> Iterator[Record]:
    sample = list(islice(lines, _SAMPLE_ROWS))
    if not sample:
        return
    (header_line, header), *body = sample[_header_position([cells for _, cells in sample]) :]
    names: dict[int, str] = {}
    for position, cell in enumerate(header):
        name = as_text(cell).strip()
        if name in names.values():
            raise VoiceswitchError(f"{place} {header_line}: two columns are called '{name}'. Rename one.")
        if name or any(not is_blank(cells[position]) for _, cells in body if position < len(cells)):
            names[position] = name or f"column {position + 1}"
    yield 0, dict.fromkeys(names.values())
    fenced = as_text(sample[0][1][0]).startswith("```")  # pasted from a chat, with its code fence
    for number, cells in chain(body, lines):
        if fenced and cells == ["```"]:
            continue
        if stray := [cell for position, cell in enumerate(cells) if position not in names and not is_blank(cell)]:
            raise VoiceswitchError(
                f"{place} {number}: {as_text(stray[0])[:40]!r} stands under no column's name. "
                "Name its column, or put quotes around text that holds the delimiter."
            )
        yield number, {name: cells[position] if position < len(cells) else missing for position, name in names.items()}


def _workbook_lines(path: Path) -> Iterator[Line]:
    """The first visible sheet that has familiar column names or, failing that, anything in it."""
    from openpyxl import load_workbook  # slow to import, and most files are not workbooks

    with reading(path), path.open("rb") as stream:
        try:
            if sum(part.file_size for part in ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
                raise VoiceswitchError(f"{path} unpacks to over {MAX_UNPACKED_BYTES / 1e9:.0f} GB. Save it as CSV.")
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                results = load_workbook(stream, read_only=True, data_only=True)
                formulas = load_workbook(stream, read_only=True)
            sheets = zip(results.worksheets, formulas.worksheets, strict=True)
            yield from _sheet_lines(*max(sheets, key=lambda views: _sheet_rank(*views)))
        except VoiceswitchError:
            raise
        except Exception as error:  # a damaged workbook fails in zipfile, zlib, the XML parser or openpyxl
            raise VoiceswitchError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def _sheet_rank(results: Any, formulas: Any) -> tuple[bool, bool, bool]:
    rows = [cells for _, cells in islice(_sheet_lines(results, formulas), _SAMPLE_ROWS)]
    return results.sheet_state == "visible", bool(rows and count_known(rows[_header_position(rows)])), bool(rows)


def _sheet_lines(results: Any, formulas: Any) -> Iterator[Line]:
    from openpyxl.utils.escape import unescape

    # Some programs record too small a size, which would cut the table short.
    results.reset_dimensions()
    formulas.reset_dimensions()
    for number, (row, typed) in enumerate(zip(results.iter_rows(), formulas.values, strict=True), start=1):
        # pandas saves text that starts with = as a formula with no result. A formula that gave "" is of type "str".
        cells = [
            source if cell.value is None and cell.data_type == "n" else cell.value
            for cell, source in zip(row, typed, strict=True)
        ]
        if not all(map(is_blank, cells)):
            yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
