"""Reading CSV and TSV files.

The `csv` module parses them. The delimiter is the one that gives the best header: a sniffer knows no column names, and
so takes the commas in a column of prose for delimiters.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formula_guard import unguard_formula
from voiceswitch.tables.cells import is_blank
from voiceswitch.tables.columns import count_known
from voiceswitch.tables.grids import SAMPLE_ROWS, GridRow, Record, grid_records, header_position
from voiceswitch.tables.text import MAX_LINE, lines_of, open_text

_DELIMITERS = ",;\t|\x1f"  # the last is for one column whose text holds all the others


class _Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter


class _DialectRank(NamedTuple):
    """How well a dialect suits a file. An earlier field outweighs the later ones."""

    familiar_names: int = 0
    several_columns: bool = False
    rows_of_header_width: int = 0
    columns: int = 0


def delimited_records(path: Path, encoding: str) -> Iterator[Record]:
    """Read the rows of a CSV or TSV file, with every cell as text."""
    rows = _rows(path, encoding, _choose_dialect(path, encoding))
    return grid_records(rows, f"{path}, line", missing="")


def is_header(line: str) -> bool:
    """Whether a line is the names of several columns, and not a sentence with a comma in it."""
    for delimiter in _DELIMITERS:
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
        are_names = all(re.fullmatch(r"[\w.-]*( [\w.-]+){0,2}", cell) for cell in cells)
        is_prose = delimiter != "\t" and f"{delimiter} " in line and count_known(cells) < 2
        if len(cells) > 1 and are_names and not is_prose and (delimiter == "\t" or count_known(cells)):
            return True
    return False


def _choose_dialect(path: Path, encoding: str) -> _Dialect:
    candidates = [_Dialect(delimiter) for delimiter in _DELIMITERS]
    dialect = max(candidates, key=lambda candidate: _rank(_sample(path, encoding, candidate)))
    if dialect.delimiter == "\t" and _is_unquoted(path, encoding, dialect):
        dialect = dialect._replace(quoted=False)
    return dialect._replace(spaced=_is_spaced(_sample(path, encoding, dialect)))


def _sample(path: Path, encoding: str, dialect: _Dialect) -> list[list[str]]:
    """Give the header and the first rows under it, as far as they can be read in this dialect."""
    rows = []
    with suppress(VoiceswitchError):
        for row in islice(_rows(path, encoding, dialect), SAMPLE_ROWS):
            rows.append(row.cells)
    if not rows:
        return []
    return rows[header_position(rows) :]


def _rank(sample: list[list[str]]) -> _DialectRank:
    if not sample:
        return _DialectRank()
    header, *body = sample
    return _DialectRank(
        familiar_names=count_known(header),
        several_columns=len(header) > 1,
        rows_of_header_width=sum(len(row) == len(header) for row in body),
        columns=len(header),
    )


def _is_spaced(sample: list[list[str]]) -> bool:
    later_names = sample[0][1:] if sample else []
    return bool(later_names) and all(name.startswith(" ") for name in later_names)


def _is_unquoted(path: Path, encoding: str, dialect: _Dialect) -> bool:
    """Many programs write tabs with no quoting at all: then quotation marks do not pair up, but each line is a row."""
    with suppress(VoiceswitchError):
        for _ in _rows(path, encoding, dialect):
            pass
        return False
    widths = {len(row.cells) for row in _rows(path, encoding, dialect._replace(quoted=False))}
    return len(widths) == 1


def _rows(path: Path, encoding: str, dialect: _Dialect) -> Iterator[GridRow]:
    """Give each row that is not blank, with the number of the line that it starts on."""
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
                is_empty_text = cells == [""]  # how a table of one column holds one
                if is_empty_text or not all(map(is_blank, cells)):
                    yield GridRow(start, [unguard_formula(cell) for cell in cells])
                start = reader.line_num + 1
        except csv.Error as error:
            raise VoiceswitchError(
                f"{path}, line {start}: the quotation marks do not pair up ({error}). "
                'Put the whole cell in quotes, and write each " inside it twice.'
            ) from error
