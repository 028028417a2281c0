"""run.db: everything a run has made, under the digests of the jobs that made it. docs/formats.md describes it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from voiceswitch.core.atomic import replacing
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.job import Arrays, Done, Response
from voiceswitch.core.label import LABELS, Label, Verdict
from voiceswitch.store.label_cache import Notes

FORMAT = 1
_APPLICATION = 0x766F6963  # "voic"
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL, arrays BLOB);
CREATE TABLE responses (key TEXT PRIMARY KEY, text TEXT NOT NULL, token_ids BLOB, finish TEXT, activation BLOB);
CREATE TABLE readings (key TEXT PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE labels (
    response TEXT, judge TEXT, version TEXT, name TEXT,
    value INTEGER NOT NULL, probability REAL, start INTEGER, end INTEGER,
    PRIMARY KEY (response, judge, version, name)
) WITHOUT ROWID;
CREATE TABLE failures (response TEXT, judge TEXT, version TEXT, reason TEXT, PRIMARY KEY (response, judge, version));
CREATE TABLE notes (judge TEXT, name TEXT, value TEXT, PRIMARY KEY (judge, name));
"""
_KEYS_A_QUERY = 500


class JudgeId(NamedTuple):
    name: str
    version: str


class Store:
    """Each write is one transaction, so a crash leaves whole results or none."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def metadata(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        try:
            return row and json.loads(row[0])
        except ValueError as error:  # SQLite checks its own structure, not what the cells hold
            raise sqlite3.DatabaseError(f"the fact {name} is garbled") from error

    def metadata_arrays(self, name: str) -> Arrays:
        (stored,) = self._database.execute("SELECT arrays FROM facts WHERE name = ?", [name]).fetchone()
        return safetensors.numpy.load(stored) if stored else {}

    def set_metadata(self, facts: dict[str, Any], arrays: Arrays | None = None) -> None:
        stored = safetensors.numpy.save(arrays) if arrays else None
        self._write("REPLACE INTO facts VALUES (?, ?, ?)", [(name, json.dumps(v), stored) for name, v in facts.items()])

    def forget_metadata(self, prefix: str) -> None:
        self._write("DELETE FROM facts WHERE substr(name, 1, ?) = ?", [(len(prefix), prefix)])

    def add(self, done: Done, with_activations: set[str]) -> None:
        """A result that is already there stays as it is."""
        with self._database:
            for key, result in done:
                if isinstance(result, Response):
                    wanted = key in with_activations and result.activation is not None
                    activation = np.asarray(result.activation, "<f4").tobytes() if wanted else None
                    row = key, result.text, np.array(result.token_ids, "<i4").tobytes(), result.finish, activation
                    self._database.execute("INSERT OR IGNORE INTO responses VALUES (?, ?, ?, ?, ?)", row)
                else:
                    self._database.execute(
                        "INSERT OR IGNORE INTO readings VALUES (?, ?)", [key, safetensors.numpy.save(result)]
                    )

    def stored(self, keys: Sequence[str]) -> set[str]:
        return {key for table in ("responses", "readings") for (key,) in self._select("key", table, keys)}

    def responses(self, keys: Sequence[str]) -> dict[str, Response]:
        found = self._select("key, text, token_ids, finish", "responses", keys)
        return {key: Response(text, np.frombuffer(ids, "<i4").tolist(), finish) for key, text, ids, finish in found}

    def activations(self, keys: Sequence[str]) -> Arrays:
        return {
            key: np.frombuffer(data, "<f4") for key, data in self._select("key, activation", "responses", keys) if data
        }

    def readings(self, keys: Sequence[str]) -> dict[str, Arrays]:
        return {key: safetensors.numpy.load(data) for key, data in self._select("key, arrays", "readings", keys)}

    def labels(self, judge: JudgeId, keys: Sequence[str]) -> dict[str, list[Label]]:
        found: dict[str, list[Label]] = {}
        columns = "response, name, value, probability, start, end"
        for key, name, value, probability, start, end in self._select(columns, "labels", keys, judge):
            found.setdefault(key, []).append(Label(name, value, probability, None if start is None else (start, end)))
        return found

    def failures(self, judge: JudgeId, keys: Sequence[str]) -> dict[str, str]:
        return dict(self._select("response, reason", "failures", keys, judge))

    def add_verdicts(self, judge: JudgeId, verdicts: Sequence[Verdict], *, replace_all: bool = False) -> None:
        labels = [
            (verdict.key, *judge, label.name, label.value, label.probability, *(label.span or (None, None)))
            for verdict in verdicts
            for label in verdict.labels
        ]
        failures = [(verdict.key, *judge, verdict.failure) for verdict in verdicts if not verdict.labels]
        with self._database:
            if replace_all:
                self._database.execute("DELETE FROM labels WHERE judge = ? AND version = ?", judge)
            self._database.executemany("REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?)", labels)
            self._database.executemany("REPLACE INTO failures VALUES (?, ?, ?, ?)", failures)

    def forget_failures(self, judge: JudgeId) -> None:
        self._write("DELETE FROM failures WHERE judge = ? AND version = ?", [judge])

    def judges(self) -> list[JudgeId]:
        """Those that have given one of the built-in labels."""
        query = "SELECT DISTINCT judge, version FROM labels WHERE name IN (?, ?, ?, ?) ORDER BY judge, version"
        return [JudgeId(*row) for row in self._database.execute(query, LABELS)]

    def notes(self, judge: str) -> Notes:
        return Notes(self._database, judge)

    def _write(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._database:
            self._database.executemany(statement, rows)

    def _select(self, columns: str, table: str, keys: Sequence[str], judge: JudgeId | None = None) -> Iterator[Any]:
        where = "judge = ? AND version = ? AND response" if judge else "key"
        for start in range(0, len(keys), _KEYS_A_QUERY):
            part = keys[start : start + _KEYS_A_QUERY]
            query = f"SELECT {columns} FROM {table} WHERE {where} IN ({', '.join('?' * len(part))})"
            yield from self._database.execute(query, [*(judge or ()), *part]).fetchall()


def create_store(path: Path) -> None:
    with replacing(path) as scratch, _explained(path), closing(sqlite3.connect(scratch)) as database:
        database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")


@contextmanager
def open_store(path: Path, *, check: bool = False) -> Iterator[Store]:
    """The journal is SQLite's default, not WAL, which fails on network disks. `check` reads every page first."""
    with _explained(path), closing(sqlite3.connect(path, timeout=60)) as database:
        application, version = (
            database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application == _APPLICATION and version > FORMAT:
            raise VoiceswitchError(f"{path} has format {version}, from a newer voiceswitch. Upgrade to open it.")
        if application != _APPLICATION or (check and database.execute("PRAGMA quick_check").fetchone()[0] != "ok"):
            raise sqlite3.DatabaseError("it fails its check")
        yield Store(database)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, safetensors.SafetensorError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            advice = (
                "cannot be written: the disk is full or failing. Free some space; the same command goes on from here"
            )
        elif code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            advice = "is read-only. Copy the run to a folder that you can write to"
        elif code.startswith("SQLITE_BUSY"):
            advice = "is held by another program. Close that, and try again"
        else:
            advice = "is damaged, or is not a run's database. Restore it from a copy, or start anew with another --out"
        raise VoiceswitchError(f"{path} {advice} ({error}).") from error
