"""Keeping a second writer out, also on a cluster's disk whose locks are missing or hold for one machine only.

The writer keeps a marker: its name on the first line, and after that a dot for every few seconds that it has lived.
Another watches whether the marker grows, so the two machines' clocks need not agree.
"""

import errno
import os
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from voiceswitch.core.atomic import write_file
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.repeating import repeating
from voiceswitch.core.stage import announce

BEAT_SECONDS = 5.0
_BEATS_UNTIL_DEAD = 12
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Taken(Exception):
    """A live process holds the marker. The message says which."""


def has_locks(folder: Path) -> bool:
    """Whether the disk has both kinds: filelock takes one and SQLite the other."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".lock.partial") as probe:
            for lock in (fcntl.flock, fcntl.lockf):
                lock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock(probe, fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in _NO_LOCKS
    return True


@contextmanager
def sole_writer(marker: Path) -> Iterator[Callable[[], None]]:
    """Hold the marker, or raise `Taken`. Gives a check to make before each write, which raises if it was lost."""
    name = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(8)}\n"

    def is_ours() -> bool:
        return (_read(marker) or "").startswith(name)

    def beat() -> None:
        with suppress(OSError), marker.open("r+", encoding="utf-8") as file:
            if file.readline() == name:
                file.seek(0, os.SEEK_END)
                file.write(".")

    def require_held() -> None:
        if not is_ours():
            raise VoiceswitchError(
                f"This process no longer holds {marker}: it was removed, or another process took over while this one "
                "stood still. What was finished is stored. If no other is running, give the same command again."
            )

    try:
        _take(marker, name)
        with repeating(beat, BEAT_SECONDS):
            yield require_held
    finally:
        with suppress(OSError):
            if is_ours():
                marker.unlink()


def _take(marker: Path, name: str) -> None:
    while True:
        with suppress(FileExistsError), marker.open("x", encoding="utf-8") as file:
            file.write(name)
            return
        if _is_abandoned(marker):
            write_file(marker, name)  # if two do this at once, the first stops at its check
            return


def _is_abandoned(marker: Path) -> bool:
    """True if its writer is dead, and False if the marker has gone meanwhile. Raises `Taken` if it lives."""
    before = _read(marker)
    if before is None:
        return False
    host, pid = _writer(before)
    if host == socket.gethostname() and not psutil.pid_exists(pid):
        return True
    patience = _BEATS_UNTIL_DEAD * BEAT_SECONDS
    announce(f"{marker} was left by process {pid} on {host}. Waiting up to {patience:.0f} s for a sign of life.")
    for _ in range(_BEATS_UNTIL_DEAD):
        time.sleep(BEAT_SECONDS)
        now = _read(marker)
        if now is None:
            return False
        if now != before:
            host, pid = _writer(now)
            raise Taken(f"process {pid} on {host}")
    announce("There was none, so this process takes over.")
    return True


def _read(marker: Path) -> str | None:
    """Opening a file makes a network disk look again, where `stat` may answer from its cache."""
    try:
        return marker.read_text("utf-8", errors="replace")
    except FileNotFoundError:
        return None


def _writer(content: str) -> tuple[str, int]:
    """The host and the process. A marker is empty if its writer was killed while making it."""
    try:
        host, pid, _ = content.partition("\n")[0].rsplit(" ", 2)
        return host, int(pid)
    except ValueError:
        return "an unknown machine", 0
