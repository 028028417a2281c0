"""A SQLite connection whose writes are whole or absent, and what its errors mean to a user."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.store.lock import has_locks

_KEYS_A_QUERY = 500
_UNLOCKED_READ = (
    "cannot be read just now. Its disk has no locks, so a write may be under way or have been cut short. "
    "Try again, or go on with `voiceswitch run`"
)


class Database(sqlite3.Connection):
    require_held: Callable[[], None] | None = None  # a writer's check that it is still the only one

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written in the block is stored, or none of it. Inside another, it joins that one."""
        if self.in_transaction:
            yield
            return
        if self.require_held:
            self.require_held()
        with self:
            self.execute("BEGIN")
            yield

    def write(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            self.executemany(statement, rows)

    def create(self, tables: str) -> None:
        """Like `executescript`, which would end a transaction that is open."""
        with self.transaction():
            for statement in tables.split(";"):
                self.execute(statement)

    def select(self, query: str, keys: Sequence[str], *values: Any) -> Iterator[Any]:
        """The rows of a query that ends with `IN`, for any number of keys. `values` fill its own placeholders."""
        for start in range(0, len(keys), _KEYS_A_QUERY):
            part = keys[start : start + _KEYS_A_QUERY]
            placeholders = ", ".join("?" * len(part))
            yield from self.execute(f"{query} ({placeholders})", [*values, *part]).fetchall()

    def pragma(self, name: str) -> Any:
        return self.execute(f"PRAGMA {name}").fetchone()[0]


@contextmanager
def connected(path: Path, timeout: float, require_held: Callable[[], None] | None) -> Iterator[Database]:
    """A writer gives its check from `sole_writer`. The journal is not WAL, which fails on network disks."""
    if has_locks(path.parent):
        database = sqlite3.connect(path, timeout=timeout, factory=Database)
    else:
        # A reader that could write would take a live writer's journal for a dead one's, and undo its work.
        mode = "rwc" if require_held else "ro"
        database = sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1&mode={mode}", uri=True, factory=Database)
    database.require_held = require_held
    try:
        yield database
    finally:
        database.close()


@contextmanager
def explaining_faults(path: Path, *, is_writer: bool) -> Iterator[None]:
    """Turn the faults of a run's database into advice."""
    try:
        yield
    except (sqlite3.DatabaseError, safetensors.SafetensorError) as error:
        code = getattr(error, "sqlite_errorname", "")
        advice = _advice(code) if is_writer or has_locks(path.parent) else _UNLOCKED_READ
        raise VoiceswitchError(f"{path} {advice} ({error}).") from error


def _advice(code: str) -> str:
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return "cannot be written: the disk is full or failing. Free some space; the same command goes on from here"
    if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return "is read-only. Copy the run to a folder that you can write to"
    if code.startswith("SQLITE_BUSY"):
        return "is held by another program. Close that, and try again"
    return "is damaged, or is not a run's database. Restore it from a copy, or start anew with another --out"


def parsed(cell: str, what: str) -> Any:
    """A cell of JSON. SQLite checks its own structure, not what the cells hold."""
    try:
        return json.loads(cell)
    except ValueError as error:
        raise sqlite3.DatabaseError(f"{what} is garbled") from error
