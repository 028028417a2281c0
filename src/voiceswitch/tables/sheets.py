"""Sheets for a person to label."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from voiceswitch.core.atomic import replacing, write_file
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import LABELS, PAPER_LABELS, Criterion
from voiceswitch.core.rubric import CRITERIA, PREAMBLE
from voiceswitch.tables.cells import is_blank
from voiceswitch.tables.columns import JUDGED, JUDGED_BY, find_column
from voiceswitch.tables.table_file import TableFile
from voiceswitch.tables.writers import workbook_cell, write_delimited

SHOWN = ["key", "prompt", "response"]
_TO_FILL = [*LABELS, "notes"]
_TO_FILL_WITH_FOUR_LABELS = [*PAPER_LABELS, "notes"]
_WIDTHS = {"A": 8, "B": 36, "C": 90, "D": 15, "E": 12, "F": 13, "G": 12, "H": 11, "I": 15, "J": 30}
_RUBRIC_WIDTHS = {"A": 16, "B": 120}
_RUBRIC = [
    ("How to label", f"{PREAMBLE} Leave a cell empty if you cannot decide. Do not change the keys."),
    *((criterion.name, criterion.rubric) for criterion in CRITERIA),
]


def check_sheet_output(path: Path) -> None:
    """Refuse a sheet in a format that people cannot fill in, or one that would replace their work."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise VoiceswitchError(f"Cannot write a sheet as {path}. End its name with .xlsx or .csv.")
    if path.exists() and not _is_untouched_sheet(path):
        raise VoiceswitchError(f"{path} exists and is not a blank sheet, so it is left alone. Choose another name.")


def write_sheet(rows: pd.DataFrame, path: Path) -> Path:
    """Write the rows' key, prompt and response beside empty labels, and give the file that holds the rubric."""
    check_sheet_output(path)
    sheet = rows[SHOWN].assign(**dict.fromkeys(_TO_FILL))
    if path.suffix.lower() == ".xlsx":
        with replacing(path) as scratch:
            _write_workbook(sheet, scratch)
        return path
    with replacing(path) as scratch:
        write_delimited([sheet], scratch, encoding="utf-8-sig")  # Excel needs the mark to read UTF-8
    rubric = path.with_suffix(".rubric.txt")
    write_file(rubric, "\n".join(f"{name}\n{text}\n" for name, text in _RUBRIC))
    return rubric


def _is_untouched_sheet(path: Path) -> bool:
    try:
        table = TableFile(path)
        if table.columns not in (SHOWN + _TO_FILL, SHOWN + _TO_FILL_WITH_FOUR_LABELS):
            return False
        for chunk in table.chunks():
            cells_to_fill = chunk[table.columns[len(SHOWN) :]].to_numpy().flat
            if not all(map(is_blank, cells_to_fill)):
                return False
    except VoiceswitchError:
        return False
    return True


def _write_workbook(rows: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook  # slow to import, and most files are not workbooks

    book = Workbook(write_only=True)
    labels = _add_tab(book, "Labels", _WIDTHS)
    labels.freeze_panes = "A2"
    for criterion in CRITERIA:
        labels.data_validations.append(_menu(criterion, rows))
    _add_row(labels, rows.columns, bold=True)
    for row in rows.itertuples(index=False):
        _add_row(labels, row)

    rubric = _add_tab(book, "Rubric", _RUBRIC_WIDTHS)
    for entry in _RUBRIC:
        _add_row(rubric, entry)
    book.save(path)


def _add_tab(book: Any, title: str, widths: Mapping[str, int]) -> Any:
    tab = book.create_sheet(title)
    for letter, width in widths.items():
        tab.column_dimensions[letter].width = width
    return tab


def _add_row(tab: Any, values: Iterable[Any], bold: bool = False) -> None:
    from openpyxl.styles import Alignment, Font

    cells = [workbook_cell(tab, value) for value in values]
    for cell in cells:
        cell.alignment = Alignment(wrap_text=True, vertical="top")
        cell.font = Font(bold=bold)
    tab.append(cells)


def _menu(criterion: Criterion, rows: pd.DataFrame) -> Any:
    """Make the drop-down list of a label's values, for each cell of its column."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    letter = get_column_letter(rows.columns.get_loc(criterion.name) + 1)
    below_header = f"{letter}2:{letter}{len(rows) + 1}"
    choices = ",".join(str(level) for level in range(criterion.levels))
    return DataValidation("list", formula1=f'"{choices}"', allow_blank=True, sqref=below_header)


def is_sheet(path: Path) -> bool:
    """Tell whether a person filled this in. An export or a scored file has keys too, but holds a judge's labels."""
    columns = TableFile(path).columns
    has_keys = find_column(columns, [["key"]], path) is not None
    is_export = "condition" in columns or "arm" in columns
    is_scored = JUDGED_BY in columns or any(name.endswith(("_probability", "_original")) for name in columns)
    has_yielded = any(name + JUDGED in columns for name in LABELS)
    return has_keys and not is_export and not is_scored and not has_yielded
