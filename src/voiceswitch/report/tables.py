"""A table as CSV for programs and spreadsheets, and as LaTeX for papers."""

import csv
import io
from collections.abc import Sequence

from voiceswitch.core.finding import Cell, Number, Table, cell_text
from voiceswitch.core.formula_guard import guard_formula

_TEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a row's closing \\, a bare [ or * would be read as its argument.
    | {character: "{" + character + "}" for character in "[]*"}
    | {chr(code): " " for code in range(32)}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"α": r"$\alpha$", "κ": r"$\kappa$", "Δ": r"$\Delta$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$"}
)


def numeric_columns(table: Table) -> list[bool]:
    """Tell which columns hold a number, or only gaps, and so line up on the right."""
    numeric = []
    for cells in _columns(table):
        filled = [cell for cell in cells if cell is not None]
        only_text = bool(filled) and all(isinstance(cell, str) for cell in filled)
        numeric.append(not only_text)
    return numeric


def table_csv(table: Table) -> str:
    """Give the table as CSV with every digit. A column of estimates becomes three: `NAME`, `NAME low`, `NAME high`."""
    with_intervals = [_holds_estimates(cells) for cells in _columns(table)]
    header = []
    for name, with_interval in zip(table.columns, with_intervals, strict=True):
        header.append(name)
        if with_interval:
            header += [f"{name} low", f"{name} high"]

    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(map(guard_formula, header))
    for row in table.rows:
        fields = []
        for cell, with_interval in zip(row, with_intervals, strict=True):
            fields.append(_csv_value(cell))
            if with_interval:
                fields += [cell.low, cell.high] if isinstance(cell, Number) else [None, None]
        writer.writerow(fields)
    return sheet.getvalue()


def _columns(table: Table) -> list[list[Cell]]:
    columns = []
    for index in range(len(table.columns)):
        columns.append([row[index] for row in table.rows])
    return columns


def _holds_estimates(cells: list[Cell]) -> bool:
    return any(isinstance(cell, Number) for cell in cells)


def _csv_value(cell: Cell) -> str | float | None:
    if isinstance(cell, Number):
        return cell.value
    return guard_formula(cell) if isinstance(cell, str) else cell


def table_tex(table: Table) -> str:
    """Give the table as LaTeX, with its title and note as the caption."""
    caption = f"{table.title.rstrip('.')}. {table.note}".strip()
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_tex(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _tex_row(table.columns),
        r"\midrule",
        *map(_tex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _tex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_tex, cells)) + r" \\"


def _tex(cell: Cell) -> str:
    if cell is None:
        return "--"
    if isinstance(cell, str):
        return cell.translate(_TEX_ESCAPES)
    return cell_text(cell).replace("-", "$-$")
