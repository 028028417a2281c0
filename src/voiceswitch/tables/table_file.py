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
from voiceswitch.tables.grids import Record, delimited_records, workbook_records
from voiceswitch.tables.json_text import json_entries, json_lines
from voiceswitch.tables.text import detect_encoding, lines_of, open_text, reading

CHUNK_ROWS = 1000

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


class TableFile:
    """A table on disk, which can be gone through more than once. No value is converted on the way."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.suffix = self.path.suffix.lower()
        with reading(self.path):
            if self.suffix not in READABLE:
                raise VoiceswitchError(f"Cannot tell the format of {path}. Use one of: {', '.join(READABLE)}.")

    @cached_property
    def columns(self) -> list[str]:
        """Takes a pass over the file, since JSON's last entry may add a key. That also finds any fault early."""
        if self.suffix == ".parquet":
            return list(next(self._parquet_chunks(1)).columns)
        return list({name: None for _, record in self._records() for name in record})

    def chunks(self, rows: int = CHUNK_ROWS) -> Iterator[pd.DataFrame]:
        """At least one frame, all with the same columns, indexed by the numbers that `place` takes."""
        if self.suffix == ".parquet":
            yield from self._parquet_chunks(rows)
            return
        records = (record for record in self._records() if record[0])
        yield self._frame(list(islice(records, rows)))
        while batch := list(islice(records, rows)):
            yield self._frame(batch)

    def place(self, number: int) -> str:
        """Where a person would look for a row."""
        unit = {".xlsx": "row", ".parquet": "row", ".json": "entry"}.get(self.suffix, "line")
        return f"{self.path}, {unit} {number}"

    @cached_property
    def _encoding(self) -> str:
        return detect_encoding(self.path)

    def _records(self) -> Iterator[Record]:
        if self.suffix == ".xlsx":
            return workbook_records(self.path)
        if self.suffix in (".csv", ".tsv"):
            return delimited_records(self.path, self._encoding)
        read = {".json": json_entries, ".txt": _text_lines}.get(self.suffix, json_lines)
        return ((number, _record(entry)) for number, entry in read(self.path, self._encoding))

    def _frame(self, records: list[Record]) -> pd.DataFrame:
        # As objects, or a column of whole numbers with one gap would turn into floats.
        index = pd.Index([number for number, _ in records], dtype=int)
        cells = {name: [record.get(name) for _, record in records] for name in self.columns}
        return pd.DataFrame({name: pd.Series(values, index, dtype=object) for name, values in cells.items()}, index)

    def _parquet_chunks(self, rows: int) -> Iterator[pd.DataFrame]:
        with reading(self.path):
            try:
                with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                    batches = file.iter_batches(rows) if file.metadata.num_rows else [file.schema_arrow.empty_table()]
                    start = 1
                    for batch in batches:
                        frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
                        yield frame.set_axis(range(start, start + len(frame)))
                        start += len(frame)
            except pa.ArrowException as error:
                raise VoiceswitchError(f"{self.path} is not readable Parquet ({error}). Write it again.") from error


def _text_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as stream:
        for number, line in enumerate(lines_of(stream, path), start=1):
            if line.strip():
                yield number, line.strip()


def _record(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict):
        return entry
    return {"messages" if isinstance(entry, list) else "text": entry}


def read_table(path: Path | str) -> pd.DataFrame:
    """The whole table. The cells of a CSV file stay text, except for columns of our labels."""
    frame = pd.concat(TableFile(path).chunks(), ignore_index=True)
    for name in frame.columns.intersection(LABELS):
        cells = [as_text(cell) for cell in frame[name]]
        if set(cells) <= {"", "0", "1", "2"}:
            frame[name] = pd.array([int(cell) if cell else None for cell in cells], dtype="Int64")
    return frame


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    write_chunks([frame], path)


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path | str) -> None:
    """Write frames with the same columns as one table. The file appears whole or not at all."""
    path = Path(path)
    check_output(path)
    with replacing(path) as scratch:
        _WRITERS[path.suffix.lower()](chunks, scratch)


def check_output(path: Path | str, *inputs: Path | str) -> None:
    """Refuse, before any work is done, a table that could not be written or would replace an input."""
    path = Path(path)
    if path.is_dir():
        raise VoiceswitchError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise VoiceswitchError(f"Writing {path} would overwrite the input. Choose another name.")
    if path.suffix.lower() not in _WRITERS:
        raise VoiceswitchError(f"Cannot tell which format to give {path}. End its name with: {', '.join(_WRITERS)}.")
