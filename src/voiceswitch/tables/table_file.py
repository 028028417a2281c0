"""Users' tables, whole or in chunks. The suffix says which format a file has."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from voiceswitch.core.atomic import replacing
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import LABELS
from voiceswitch.tables import writers
from voiceswitch.tables.cells import as_text
from voiceswitch.tables.delimited import delimited_records, is_header
from voiceswitch.tables.grids import NO_ROW, Record
from voiceswitch.tables.json_text import entries_of, json_entries, json_lines
from voiceswitch.tables.structures import depth_of, structure
from voiceswitch.tables.text import detect_encoding, lines_of, open_text, reading
from voiceswitch.tables.workbooks import workbook_records

CHUNK_ROWS = 1000
_DEEPEST_IN_PARQUET = 30  # a list takes up to three of the 100 levels that its readers allow

_WRITERS: dict[str, Callable[[writers.Chunks, Path], None]] = {
    ".csv": writers.write_delimited,
    ".tsv": partial(writers.write_delimited, delimiter="\t"),
    ".json": writers.write_json,
    ".jsonl": writers.write_json_lines,
    ".ndjson": writers.write_json_lines,
    ".parquet": writers.write_parquet,
    ".xlsx": writers.write_workbook,
}
READABLE = (*_WRITERS, ".txt")
_WORD_FOR_ROW = {".xlsx": "row", ".parquet": "row", ".json": "entry", ".eval": "sample"}
_ARCHIVES = (".zip", ".gz", ".zst", ".tar")


class TableFile:
    """A table on disk, which can be gone through more than once. No value is converted on the way."""

    suffixes: tuple[str, ...] = READABLE

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.suffix = self.path.suffix.lower()
        with reading(self.path):
            if self.suffix not in self.suffixes:
                fix = "Unpack it, and use" if self.suffix in _ARCHIVES else "Use"
                raise VoiceswitchError(f"Cannot tell the format of {path}. {fix} one of: {', '.join(self.suffixes)}.")

    @cached_property
    def columns(self) -> list[str]:
        """The names of all columns. Finding them takes a pass over the file, which also meets any fault early."""
        if self._is_columnar:
            first_row = next(self._parquet_chunks(1))
            return list(first_row.columns)
        names: dict[str, None] = {}
        for record in self._records():  # in JSON, even the last entry may add a key
            names |= dict.fromkeys(record.cells)
        return list(names)

    def chunks(self, rows: int = CHUNK_ROWS) -> Iterator[pd.DataFrame]:
        """Give one frame or more, all with the same columns, indexed by the numbers that `place` takes."""
        if self._is_columnar:
            yield from self._parquet_chunks(rows)
            return
        records = (record for record in self._records() if record.number != NO_ROW)
        yield self._frame(list(islice(records, rows)))
        while batch := list(islice(records, rows)):
            yield self._frame(batch)

    def place(self, number: int) -> str:
        """Say where a person would look for a row."""
        word = _WORD_FOR_ROW.get(self.suffix, "line")
        return f"{self.path}, {word} {number}"

    @property
    def _is_columnar(self) -> bool:
        return self.suffix == ".parquet"

    @cached_property
    def _encoding(self) -> str:
        return detect_encoding(self.path)

    @cached_property
    def _text_kind(self) -> str:
        """What a .txt file holds. Excel saves tables under that suffix, and programs log JSON under it."""
        first = next((line for _, line in _text_lines(self.path, self._encoding)), "")
        if first.startswith("{") and isinstance(structure(first), dict):
            return "json"
        return "table" if is_header(first) else "lines"

    def _entries_of(self, document: Any) -> list[Any]:
        return entries_of(document, self.path)

    def _records(self) -> Iterator[Record]:
        if self.suffix == ".xlsx":
            return workbook_records(self.path)
        if self.suffix == ".parquet":
            rows = (row for chunk in self._parquet_chunks(CHUNK_ROWS) for row in chunk.to_dict("index").items())
            return (Record(*row) for row in rows)
        text_kind = self._text_kind if self.suffix == ".txt" else None
        if self.suffix in (".csv", ".tsv") or text_kind == "table":
            return delimited_records(self.path, self._encoding)
        if text_kind == "lines":
            entries = _text_lines(self.path, self._encoding)
        elif self.suffix == ".json":
            entries = json_entries(self.path, self._encoding, self._entries_of)
        else:
            entries = json_lines(self.path, self._encoding, self._entries_of)
        return (Record(number, _cells(entry)) for number, entry in entries)

    def _frame(self, records: list[Record]) -> pd.DataFrame:
        index = pd.Index([record.number for record in records], dtype=int)
        columns = {}
        for name in self.columns:
            values = [record.cells.get(name) for record in records]
            # As objects, or a column of whole numbers with one gap would turn into floats.
            columns[name] = pd.Series(values, index, dtype=object)
        return pd.DataFrame(columns, index)

    def _parquet_chunks(self, rows: int) -> Iterator[pd.DataFrame]:
        with reading(self.path):
            try:
                with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                    yield from _numbered_frames(file, rows)
            except pa.ArrowException as error:
                raise VoiceswitchError(f"{self.path} is not readable Parquet ({error}). Write it again.") from error


def _numbered_frames(file: pq.ParquetFile, rows: int) -> Iterator[pd.DataFrame]:
    is_empty = file.metadata.num_rows == 0
    batches = [file.schema_arrow.empty_table()] if is_empty else file.iter_batches(rows)
    start = 1
    for batch in batches:
        frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
        yield frame.set_axis(range(start, start + len(frame)))
        start += len(frame)


def _text_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as stream:
        for number, line in enumerate(lines_of(stream, path), start=1):
            if line.strip():
                yield number, line.strip()


def _cells(entry: Any) -> dict[str, Any]:
    """Give a column to an entry that names none."""
    if isinstance(entry, dict):
        return entry
    if isinstance(entry, list):
        return {"messages": entry}
    return {"text": entry}


def read_table(path: Path | str) -> pd.DataFrame:
    """Read the whole table. The cells of a CSV file stay text, except in the columns of our labels."""
    frame = pd.concat(TableFile(path).chunks(), ignore_index=True)
    for name in frame.columns.intersection(LABELS):
        cells = [as_text(cell) for cell in frame[name]]
        if set(cells) <= {"", "0", "1", "2"}:
            values = [int(cell) if cell else None for cell in cells]
            frame[name] = pd.array(values, dtype="Int64")
    return frame


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    """Write a table in the format that the suffix names."""
    write_chunks([frame], path)


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path | str) -> None:
    """Write frames with the same columns as one table. The file appears whole or not at all."""
    path = Path(path)
    check_output(path)
    write = _WRITERS[path.suffix.lower()]
    with replacing(path) as scratch:
        write(chunks, scratch)


def check_rows(rows: pd.DataFrame, rows_so_far: int, path: Path) -> None:
    """Refuse, before any work is done on them, rows that the file's format cannot hold."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        writers.require_room_in_sheet(rows_so_far + 1, map(as_text, rows.to_numpy().flat))
    for name in rows.columns if suffix == ".parquet" else ():
        if max(map(depth_of, rows[name]), default=0) > _DEEPEST_IN_PARQUET:
            raise VoiceswitchError(
                f"'{name}' holds a value that is nested over {_DEEPEST_IN_PARQUET} levels deep, which Parquet cannot "
                "hold. Write .jsonl or .csv."
            )


def check_output(path: Path | str, *inputs: Path | str) -> None:
    """Refuse, before any work is done, a table that could not be written or would replace an input."""
    path = Path(path)
    if path.is_dir():
        raise VoiceswitchError(f"{path} is a folder. Name a file to write.")
    for source in map(Path, inputs):
        if path.exists() and source.exists() and path.samefile(source):
            raise VoiceswitchError(f"Writing {path} would overwrite the input. Choose another name.")
    if path.suffix.lower() not in _WRITERS:
        raise VoiceswitchError(f"Cannot tell which format to give {path}. End its name with: {', '.join(_WRITERS)}.")
