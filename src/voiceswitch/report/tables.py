"""A table as CSV for programs and spreadsheets, and as LaTeX for papers."""

import csv
import io

from voiceswitch.core.finding import Cell, Number, Table, cell_text

_FORMULA_STARTS = ("=", "+", "-", "@")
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
    """Which columns hold a number, or only gaps, and so line up on the right."""
    columns = [[row[index] for row in table.rows if row[index] is not None] for index in range(len(table.columns))]
    return [not cells or any(not isinstance(cell, str) for cell in cells) for cells in columns]


def table_csv(table: Table) -> str:
    """Numbers keep every digit, and a column of estimates becomes three: `NAME`, `NAME low`, `NAME high`."""
    estimates = [any(isinstance(row[index], Number) for row in table.rows) for index in range(len(table.columns))]
    header = [
        _as_text(name + part)
        for name, split in zip(table.columns, estimates, strict=True)
        for part in (("", " low", " high") if split else ("",))
    ]
    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(header)
    for row in table.rows:
        writer.writerow(field for cell, split in zip(row, estimates, strict=True) for field in _fields(cell, split))
    return sheet.getvalue()


def _fields(cell: Cell, split: bool) -> list[str | float | None]:
    if isinstance(cell, Number):
        return [cell.value, cell.low, cell.high]
    field = _as_text(cell) if isinstance(cell, str) else cell
    return [field, None, None] if split else [field]


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def table_tex(table: Table) -> str:
    caption = f"{table.title.rstrip('.')}. {table.note}".strip()
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_tex(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(map(_tex, table.columns)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_tex, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _tex(cell: Cell) -> str:
    if cell is None:
        return "--"
    if isinstance(cell, str):
        return cell.translate(_TEX_ESCAPES)
    return cell_text(cell).replace("-", "$-$")
