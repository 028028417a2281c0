"""One writer for each format. Each takes the table in chunks, and holds one at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formula_guard import guard_formula
from voiceswitch.tables.cells import as_text, native, to_json

MAX_SHEET_ROWS = 1_048_576
MAX_CELL_CHARACTERS = 32_767

Chunks = Iterable[pd.DataFrame]

# What XML cannot carry is written as _xHHHH_, and so is an underscore that would be taken for the start of that.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def _rows(chunks: Chunks) -> Iterator[list[Any]]:
    """Give the header, and then every row."""
    for number, chunk in enumerate(chunks):
        if number == 0:
            yield [str(name) for name in chunk.columns]
        for row in chunk.itertuples(index=False, name=None):
            yield [native(value) for value in row]


def _json_objects(chunks: Chunks) -> Iterator[str]:
    rows = _rows(chunks)
    header = next(rows, [])
    for row in rows:
        yield to_json(dict(zip(header, row, strict=True)))


def write_delimited(chunks: Chunks, path: Path, delimiter: str = ",", encoding: str = "utf-8") -> None:
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter)
        for row in _rows(chunks):
            writer.writerow(guard_formula(as_text(value)) for value in row)


def write_json_lines(chunks: Chunks, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        stream.writelines(f"{entry}\n" for entry in _json_objects(chunks))


def write_json(chunks: Chunks, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        stream.write("[")
        separator = "\n"
        for entry in _json_objects(chunks):
            stream.write(separator + entry)
            separator = ",\n"
        stream.write("\n]\n")


def write_workbook(chunks: Chunks, path: Path) -> None:
    from openpyxl import Workbook  # slow to import, and most files are not workbooks

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for number, row in enumerate(_rows(chunks), start=1):
            require_room_in_sheet(number, ())
            sheet.append([workbook_cell(sheet, value) for value in row])
    finally:
        book.save(path)  # also after an error, since only saving clears openpyxl's scratch file away


def require_room_in_sheet(rows: int, texts: Iterable[str]) -> None:
    if rows > MAX_SHEET_ROWS:
        raise VoiceswitchError(f"A workbook holds {MAX_SHEET_ROWS:,} rows at most. Write .csv or .parquet.")
    for text in texts:
        if len(text) > MAX_CELL_CHARACTERS:
            raise VoiceswitchError(
                f"The text that starts {text[:30]!r} is over the {MAX_CELL_CHARACTERS:,} characters that a workbook's "
                "cell holds. Write .csv, .jsonl or .parquet."
            )


def workbook_cell(sheet: Any, value: Any) -> Any:
    """Make a cell in which text is marked as text, whatever it starts with."""
    from openpyxl.cell import WriteOnlyCell

    is_exact_number = isinstance(value, int | float) and abs(value) < 1e15  # Excel keeps 15 digits
    is_local_date = isinstance(value, date) and getattr(value, "tzinfo", None) is None  # Excel has no time zones
    if value is None or is_exact_number or is_local_date:
        return WriteOnlyCell(sheet, value)
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))
    require_room_in_sheet(1, [text])
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell


def write_parquet(chunks: Chunks, path: Path) -> None:
    """Write Parquet. A column's type is known only after its last chunk, so the chunks wait on disk until then."""
    with TemporaryDirectory(dir=path.parent, prefix=path.name) as folder:
        parts: list[Path] = []
        types: dict[str, pa.DataType] = {}
        for number, chunk in enumerate(chunks):
            table = pa.table({str(name): _arrow_column(chunk[name]) for name in chunk.columns})
            for field in table.schema:
                type_so_far = types.get(field.name, field.type)
                types[field.name] = _common_type(type_so_far, field.type)
            part = Path(folder, f"{number}.arrow")
            _save_part(table, part)
            parts.append(part)

        schema = pa.schema({name: _storable(kind) for name, kind in types.items()})
        with pq.ParquetWriter(path, schema) as writer:
            for part in parts:
                writer.write_table(_load_part(part, schema))


def _save_part(table: pa.Table, part: Path) -> None:
    with pa.OSFile(str(part), "wb") as sink, pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def _load_part(part: Path, schema: pa.Schema) -> pa.Table:
    table = pa.ipc.open_stream(part.read_bytes()).read_all()
    columns = [_cast(table[field.name], field.type) for field in schema]
    return pa.table(columns, schema=schema)


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no type for a mapping with no keys, so a column that holds one is stored as text."""
    return pa.string() if "struct<>" in str(kind) else kind


def _arrow_column(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # JSON may mix kinds of value in a column
        return _text_column(column)


def _text_column(values: Iterable[Any]) -> pa.Array:
    texts = [None if native(value) is None else as_text(value) for value in values]
    return pa.array(texts, pa.string())


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    try:
        schemas = [pa.schema({"column": first}), pa.schema({"column": second})]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if kind == pa.string():
        return _text_column(column.to_pylist())
    return pa.array(column.to_pylist(), kind)
