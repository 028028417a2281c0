"""Sheets for a person to label, and reading labels back from those or from any other table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from voiceswitch.core.atomic import replacing, write_file
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import LABELS
from voiceswitch.core.rubric import CRITERIA, PREAMBLE
from voiceswitch.tables.cells import as_text, is_blank, label_value
from voiceswitch.tables.columns import PROMPT, RESPONSE, find_column
from voiceswitch.tables.table_file import TableFile
from voiceswitch.tables.writers import workbook_cell, write_delimited

SHOWN = ["key", "prompt", "response"]
_TO_FILL = [*LABELS, "notes"]
_WIDTHS = dict(zip("ABCDEFGH", (8, 36, 90, 15, 12, 13, 12, 30), strict=True))
_RUBRIC = [
    ("How to label", f"{PREAMBLE} Leave a cell empty if you cannot decide. Do not change the keys."),
    *((criterion.name, criterion.rubric) for criterion in CRITERIA),
]


def check_sheet_output(path: Path) -> None:
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise VoiceswitchError(f"Cannot write a sheet as {path}. End its name with .xlsx or .csv.")
    if path.exists() and not _is_untouched_sheet(path):
        raise VoiceswitchError(f"{path} exists and is not a blank sheet, so it is left alone. Choose another name.")


def write_sheet(rows: pd.DataFrame, path: Path) -> Path:
    """Write the rows' key, prompt and response beside empty labels. Gives the file that holds the rubric."""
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
        return table.columns == SHOWN + _TO_FILL and all(
            is_blank(cell) for chunk in table.chunks() for cell in chunk[_TO_FILL].to_numpy().flat
        )
    except VoiceswitchError:
        return False


def _write_workbook(rows: pd.DataFrame, path: Path) -> None:
    # Slow to import, and most files are not workbooks.
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    def cells(sheet: Any, values: Any, bold: bool = False) -> Iterator[Any]:
        for value in values:
            cell = workbook_cell(sheet, value)
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            cell.font = Font(bold=bold)
            yield cell

    book = Workbook(write_only=True)
    labels = book.create_sheet("Labels")
    labels.freeze_panes = "A2"
    for letter, width in _WIDTHS.items():
        labels.column_dimensions[letter].width = width
    for criterion in CRITERIA:
        letter = get_column_letter(list(rows.columns).index(criterion.name) + 1)
        choices = ",".join(map(str, range(criterion.levels)))
        menu = DataValidation(
            "list", formula1=f'"{choices}"', allow_blank=True, sqref=f"{letter}2:{letter}{len(rows) + 1}"
        )
        labels.data_validations.append(menu)
    labels.append(cells(labels, rows.columns, bold=True))
    for row in rows.itertuples(index=False):
        labels.append(cells(labels, row))
    rubric = book.create_sheet("Rubric")
    rubric.column_dimensions["A"].width = 16
    rubric.column_dimensions["B"].width = 120
    for entry in _RUBRIC:
        rubric.append(cells(rubric, entry))
    book.save(path)


def read_labels(path: Path | str, suffix: str = "") -> pd.DataFrame:
    """A table's labels as nullable integers, with whichever of `key`, `id`, `prompt` and `response` it has.

    `suffix` picks another set of label columns, such as the `_original` ones that scoring renamed.
    """
    table = TableFile(path)
    found = {c: name for c in CRITERIA if (name := find_column(table.columns, [[c.name + suffix]], path))}
    if not found:
        wanted = ", ".join(name + suffix for name in LABELS)
        raise VoiceswitchError(f"{path} has no labels. It needs at least one of these columns: {wanted}.")
    identifiers = {"key": [["key"]], "id": [["id"]], "prompt": PROMPT, "response": RESPONSE}
    kept = {ours: name for ours, names in identifiers.items() if (name := find_column(table.columns, names, path))}
    frame = pd.concat(chunk[[*kept.values(), *found.values()]] for chunk in table.chunks())
    columns: dict[str, Any] = {ours: [as_text(cell).strip() for cell in frame[name]] for ours, name in kept.items()}
    for criterion, name in found.items():
        values = [label_value(cell, name, criterion.levels, table.place(row)) for row, cell in frame[name].items()]
        columns[criterion.name] = pd.array(values, dtype="Int64")
    labels = pd.DataFrame(columns)
    if labels[[criterion.name for criterion in found]].isna().all(axis=None):
        raise VoiceswitchError(f"No label in {path} is filled in. Fill it in and save it first.")
    return labels


def is_sheet(path: Path) -> bool:
    """Whether a person filled this in: an export or a scored file has keys too, but holds a judge's labels."""
    columns = TableFile(path).columns
    from_a_judge = any(name in ("condition", "arm") or name.endswith(("_probability", "_original")) for name in columns)
    return find_column(columns, [["key"]], path) is not None and not from_a_judge
