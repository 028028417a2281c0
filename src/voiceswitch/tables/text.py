"""Reading text as editors and spreadsheets really save it."""

import codecs
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import charset_normalizer

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning

MAX_BYTES = 200_000_000  # of a file that is held in memory whole
MAX_LINE = 20_000_000  # characters

_BLOCK = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BINARY_START = re.compile(r"[^\r\n]*([\x00-\x06]|[\r\n]\x00)")  # control codes in the first line, or right after it
_NOT_ASCII = re.compile(r"[^\x00-\x7f].{0,19}")


def read_text(path: Path | str, limit: int = MAX_BYTES) -> str:
    """Read a file's whole text, with no byte-order mark and with `\\n` for every line end."""
    path = Path(path)
    check_size(path, limit)
    with open_text(path, detect_encoding(path)) as stream:
        return "".join(lines_of(stream, path))


def detect_encoding(path: Path) -> str:
    """Tell which of UTF-8, UTF-16, UTF-32 and Windows-1252 a file has. Any but UTF-8 is held in memory whole."""
    with reading(path):
        if unmarked := _unmarked_utf16(path):
            return unmarked
        if _is_utf8_text(path):
            return "utf-8-sig"
        match = charset_normalizer.from_path(
            path,
            cp_isolation=_ENCODINGS,
            # Only the mark and which encodings fit every byte may count. Judged by how tidy it looks, or by a
            # "charset=" in it, valid UTF-8 such as "€5 or £4" is taken for something else.
            preemptive_behaviour=False,
            threshold=math.inf,
            steps=1,
            chunk_size=1,
        ).best()
    if match is None or _BINARY_START.match(str(match)):
        raise VoiceswitchError(
            f"{path} is not text in UTF-8, in Windows-1252, or in UTF-16 or UTF-32 with a byte-order mark. "
            "Save it as UTF-8. If it is not a text file, unpack it or give it the suffix of its real format."
        )
    if match.encoding == "cp1252":
        _warn_of_windows_text(path, str(match))
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def _is_utf8_text(path: Path) -> bool:
    """The library would hold the file in memory several times over, and logs can be large."""
    with suppress(UnicodeError), path.open(encoding="utf-8", newline="") as stream:
        start = stream.read(_BLOCK)
        while stream.read(_BLOCK):
            pass
        return not _BINARY_START.match(start)
    return False


def _unmarked_utf16(path: Path) -> str | None:
    """Every other byte of it is zero. Allowed to guess it, the library takes some short UTF-8 files for it too."""
    with path.open("rb") as stream:
        start = stream.read(4096)
    excess = start[::2].count(0) - start[1::2].count(0)
    if (
        start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        or abs(excess) <= len(start) / 4
    ):
        return None
    return "utf-16-be" if excess > 0 else "utf-16-le"


def _warn_of_windows_text(path: Path, text: str) -> None:
    """Show the first characters that are in doubt, since any other code page passes for Windows-1252 too."""
    doubtful = _NOT_ASCII.search(text)
    if doubtful:
        line = text.count("\n", 0, doubtful.start()) + 1
        message = (
            f"{path} is not UTF-8, so it is read as Windows-1252, which gives {doubtful[0].strip()!r} in line {line}. "
            "If that or any other accent comes out wrong, save it as UTF-8."
        )
        warnings.warn(message, VoiceswitchWarning, stacklevel=1)


def check_size(path: Path, limit: int = MAX_BYTES) -> None:
    """Refuse a file that has more bytes than the limit."""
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
    except MemoryError as error:
        raise VoiceswitchError(f"{path} does not fit in memory. Split it up, or save it as Parquet.") from error
    except UnicodeError as error:
        raise VoiceswitchError(f"{path} is damaged, or was changed while it was read. Save it again.") from error


@contextmanager
def open_text(path: Path, encoding: str, *, newline: str | None = None) -> Iterator[TextIO]:
    """Open a text file so that its faults, also those met while it is read, become messages."""
    with reading(path), path.open(encoding=encoding, newline=newline) as stream:
        yield stream


def lines_of(stream: TextIO, path: Path) -> Iterator[str]:
    """Give the stream's lines, and refuse one that is over the limit before it is parsed."""
    number = 0
    while line := stream.readline(MAX_LINE):
        number += 1
        if len(line) == MAX_LINE:
            raise VoiceswitchError(f"{path}, line {number}: over the limit of {MAX_LINE:,} characters. Split it up.")
        yield line
