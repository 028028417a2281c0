"""Reading text as editors and spreadsheets really save it."""

import codecs
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning

MAX_BYTES = 200_000_000  # of a file that is held in memory whole
MAX_LINE = 20_000_000  # characters

_SAVE_AS_UTF8 = "Save it as UTF-8 and try again."
_MARKS = (  # UTF-32's first, because its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")
# Western text has the odd accent or quotation mark. Whole words of high bytes are another alphabet.
_FOREIGN_WORD = re.compile("[\udcc0-\udcff]{4}")


def read_text(path: Path | str, limit: int = MAX_BYTES) -> str:
    """A file's whole text, with no byte-order mark and with `\\n` for every line end."""
    path = Path(path)
    check_size(path, limit)
    with open_text(path, detect_encoding(path)) as stream:
        return stream.read()


def check_size(path: Path, limit: int = MAX_BYTES) -> None:
    with reading(path):
        size = path.stat().st_size
    if size > limit:
        raise VoiceswitchError(
            f"{path} is {size / 1e6:,.0f} MB, and the limit for such a file is {limit / 1e6:,.0f} MB. Split it up."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the ways in which a file can be unreadable into messages."""
    try:
        if not path.exists():
            raise VoiceswitchError(f"There is no file {path}. Check the path.")
        if not path.is_file():
            raise VoiceswitchError(f"{path} is not an ordinary file. Give the path of a saved file.")
        yield
    except OSError as error:
        raise VoiceswitchError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise VoiceswitchError(f"{path} is damaged, or in an encoding that is not known. {_SAVE_AS_UTF8}") from error


@contextmanager
def open_text(path: Path, encoding: str, *, newline: str | None = None) -> Iterator[TextIO]:
    with reading(path), path.open(encoding=encoding, newline=newline) as stream:
        yield stream


def lines_of(stream: TextIO, path: Path) -> Iterator[str]:
    """Like iterating over the stream, but one endless line cannot fill the memory."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), start=1):
        if len(line) == MAX_LINE:
            raise VoiceswitchError(f"{path}, line {number}: over the limit of {MAX_LINE:,} characters. Split it up.")
        yield line


def detect_encoding(path: Path) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, decided on the whole file without holding it in memory."""
    with reading(path):
        with path.open("rb") as stream:
            start = stream.read(4096)
        for mark, encoding in _MARKS:
            if start.startswith(mark):
                return encoding
        even, odd = start[::2].count(0), start[1::2].count(0)
        if abs(even - odd) > len(start) / 4:
            return "utf-16-be" if even > odd else "utf-16-le"
        if start.startswith((b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise VoiceswitchError(f"{path} is not text. Unpack it, or give it the suffix of its real format.")
        return _utf8_or_windows(path)


def _utf8_or_windows(path: Path) -> str:
    decoded = undecoded = first_bad_line = 0
    foreign = False
    with path.open(encoding="utf-8", errors="surrogateescape") as stream:
        for number, line in enumerate(lines_of(stream, path), start=1):
            if line.isascii():
                continue
            bad = len(_UNDECODED.findall(line))
            decoded += len(line) - len(line.encode("ascii", "ignore")) - bad
            if bad:
                undecoded += bad
                first_bad_line = first_bad_line or number
                foreign = foreign or bool(_FOREIGN_WORD.search(line))
    if not undecoded:
        return "utf-8-sig"
    # Windows text forms valid UTF-8 only by rare accident, so more than that means two encodings in one file.
    if foreign or decoded * 10 > undecoded:
        raise VoiceswitchError(
            f"{path}, line {first_bad_line}: the file is neither all UTF-8 nor Western Windows text. {_SAVE_AS_UTF8}"
        )
    warnings.warn(
        f"{path} is not UTF-8, so it is read as Windows-1252. If accents come out wrong, save it as UTF-8.",
        VoiceswitchWarning,
        stacklevel=1,
    )
    return "cp1252"
