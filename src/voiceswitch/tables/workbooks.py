"""Reading xlsx files."""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import ZipFile

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.cells import is_blank
from voiceswitch.tables.columns import count_known
from voiceswitch.tables.grids import SAMPLE_ROWS, GridRow, Record, grid_records, header_position
from voiceswitch.tables.text import reading

MAX_UNPACKED_BYTES = 2_000_000_000


class _Worksheet(NamedTuple):
    """One sheet twice, since openpyxl gives either the results of formulas or the formulas as typed."""

    results: Any
    typed: Any


def workbook_records(path: Path) -> Iterator[Record]:
    """Read the first visible sheet that has familiar column names or, failing that, anything in it."""
    return grid_records(_rows_of_best_sheet(path), f"{path}, row", missing=None)


def _rows_of_best_sheet(path: Path) -> Iterator[GridRow]:
    with reading(path), path.open("rb") as stream:
        try:
            unpacked_bytes = sum(part.file_size for part in ZipFile(stream).infolist())
            if unpacked_bytes > MAX_UNPACKED_BYTES:
                raise VoiceswitchError(f"{path} unpacks to over {MAX_UNPACKED_BYTES / 1e9:.0f} GB. Save it as CSV.")
            best = max(_worksheets(stream), key=_rank)
            yield from _rows(best)
        except VoiceswitchError:
            raise
        except Exception as error:  # a damaged workbook fails in zipfile, zlib, the XML parser or openpyxl
            raise VoiceswitchError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def _worksheets(stream: BinaryIO) -> list[_Worksheet]:
    from openpyxl import load_workbook  # slow to import, and most files are not workbooks

    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        results = load_workbook(stream, read_only=True, data_only=True)
        typed = load_workbook(stream, read_only=True)
    return [_Worksheet(*views) for views in zip(results.worksheets, typed.worksheets, strict=True)]


def _rank(sheet: _Worksheet) -> tuple[bool, bool, bool]:
    sample = [row.cells for row in islice(_rows(sheet), SAMPLE_ROWS)]
    header = sample[header_position(sample)] if sample else []
    is_visible = sheet.results.sheet_state == "visible"
    return is_visible, count_known(header) > 0, len(sample) > 0


def _rows(sheet: _Worksheet) -> Iterator[GridRow]:
    """Give each row that is not blank."""
    from openpyxl.utils.escape import unescape

    # Some programs record too small a size, which would cut the table short.
    sheet.results.reset_dimensions()
    sheet.typed.reset_dimensions()
    both_views = zip(sheet.results.iter_rows(), sheet.typed.values, strict=True)
    for number, (results, typed) in enumerate(both_views, start=1):
        values = [_value(cell, as_typed) for cell, as_typed in zip(results, typed, strict=True)]
        if not all(map(is_blank, values)):
            yield GridRow(number, [unescape(value) if isinstance(value, str) else value for value in values])


def _value(cell: Any, as_typed: Any) -> Any:
    # pandas saves text that starts with = as a formula with no result. A formula that gave "" is of type "str".
    has_no_result = cell.value is None and cell.data_type == "n"
    return as_typed if has_no_result else cell.value
