"""Writing a file so that a crash leaves the old one or the new one, never half of either."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from voiceswitch.core.errors import VoiceswitchError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path beside `path`, with the same suffix, that takes its place if the block ends well."""
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Like `replacing`, for the only writer of a folder. A crash may leave no folder, but never half of one."""
    scratch = path.with_name(f".{path.name}.partial")
    outdated = path.with_name(f".{path.name}.partial-outdated")
    try:
        for leftover in (scratch, outdated):
            shutil.rmtree(leftover, ignore_errors=True)
        scratch.mkdir(parents=True)
        yield scratch
        if path.exists():
            path.rename(outdated)
        scratch.rename(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        for leftover in (scratch, outdated):
            shutil.rmtree(leftover, ignore_errors=True)


def _unwritable(path: Path, error: OSError) -> VoiceswitchError:
    return VoiceswitchError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose a place you can write to."
    )


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
