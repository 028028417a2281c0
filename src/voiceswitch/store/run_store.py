"""run.db: a run's plan, and all that it has made, under the digests of its jobs. docs/formats.md describes it."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from voiceswitch.core.atomic import replacing
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.job import Arrays, Done, Response, Unanswered
from voiceswitch.store.database import Database, connected, explaining_faults, parsed
from voiceswitch.store.label_store import LABEL_TABLES, LabelStore
from voiceswitch.store.plans import PLAN_TABLES, PlanStore

FORMAT = 2
_APPLICATION = 0x766F6963  # "voic"
_RESULT_TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL, arrays BLOB);
CREATE TABLE responses (key TEXT PRIMARY KEY, text TEXT NOT NULL, token_ids BLOB, finish TEXT, activation BLOB);
CREATE TABLE readings (key TEXT PRIMARY KEY, arrays BLOB NOT NULL)
"""
_FAILED, _FILTERED = "failed/", "filtered/"  # how the names of unanswered trials begin among the facts
_WAIT_SECONDS = 60  # for another process's write to end


class Store:
    """Each write is one transaction, so a crash leaves whole results or none."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.transaction = database.transaction
        self.labels = LabelStore(database)
        self.plans = PlanStore(database)

    @property
    def has_plans(self) -> bool:
        """Format 1 has none."""
        return self._database.pragma("user_version") >= 2

    def add_plan_tables(self) -> None:
        with self.transaction():
            self._database.create(f"{PLAN_TABLES}; PRAGMA user_version = {FORMAT}")

    def metadata(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return parsed(row[0], name) if row else None

    def metadata_under(self, prefix: str) -> list[Any]:
        rows = self._database.execute(
            "SELECT name, value FROM facts WHERE substr(name, 1, ?) = ?", [len(prefix), prefix]
        )
        return [parsed(value, name) for name, value in rows]

    def metadata_arrays(self, name: str) -> Arrays:
        (stored,) = self._database.execute("SELECT arrays FROM facts WHERE name = ?", [name]).fetchone()
        return safetensors.numpy.load(stored) if stored else {}

    def set_metadata(self, values: dict[str, Any], arrays: Arrays | None = None) -> None:
        stored = safetensors.numpy.save(arrays) if arrays else None
        rows = [(name, json.dumps(value), stored) for name, value in values.items()]
        self._database.write("REPLACE INTO facts VALUES (?, ?, ?)", rows)

    def forget_metadata(self, prefix: str) -> None:
        self._database.write("DELETE FROM facts WHERE substr(name, 1, ?) = ?", [(len(prefix), prefix)])

    def add(self, done: Done, with_activations: set[str]) -> None:
        """Store results. One that is already there stays as it is."""
        if not done:  # as after most steps of sampling
            return
        with self.transaction():
            for key, result in done:
                if isinstance(result, Response):
                    self._add_response(key, result, key in with_activations)
                elif isinstance(result, Unanswered):
                    self.set_metadata({(_FILTERED if result.is_filtered else _FAILED) + key: result.reason})
                else:
                    row = key, safetensors.numpy.save(result)
                    self._database.execute("INSERT OR IGNORE INTO readings VALUES (?, ?)", row)

    def stored(self, keys: Sequence[str]) -> set[str]:
        """Those of the jobs that have a result."""
        responses = self._database.select("SELECT key FROM responses WHERE key IN", keys)
        readings = self._database.select("SELECT key FROM readings WHERE key IN", keys)
        return {key for (key,) in (*responses, *readings)}

    def unanswered(self, keys: Sequence[str]) -> dict[str, str]:
        """Those of the trials that a server failed or filtered, with the reason."""
        names = [prefix + key for key in keys for prefix in (_FAILED, _FILTERED)]
        rows = self._database.select("SELECT name, value FROM facts WHERE name IN", names)
        return {name.partition("/")[2]: parsed(value, name) for name, value in rows}

    def forget_failed_trials(self) -> None:
        self.forget_metadata(_FAILED)

    def response_keys(self) -> set[str]:
        return {key for (key,) in self._database.execute("SELECT key FROM responses")}

    def responses(self, keys: Sequence[str]) -> dict[str, Response]:
        rows = self._database.select("SELECT key, text, token_ids, finish FROM responses WHERE key IN", keys)
        return {key: Response(text, np.frombuffer(ids, "<i4").tolist(), finish) for key, text, ids, finish in rows}

    def activations(self, keys: Sequence[str]) -> Arrays:
        rows = self._database.select("SELECT key, activation FROM responses WHERE key IN", keys)
        return {key: np.frombuffer(data, "<f4") for key, data in rows if data}

    def readings(self, keys: Sequence[str]) -> dict[str, Arrays]:
        rows = self._database.select("SELECT key, arrays FROM readings WHERE key IN", keys)
        return {key: safetensors.numpy.load(data) for key, data in rows}

    def _add_response(self, key: str, response: Response, with_activation: bool) -> None:
        activation = None
        if with_activation and response.activation is not None:
            activation = np.asarray(response.activation, "<f4").tobytes()
        token_ids = np.array(response.token_ids, "<i4").tobytes()
        row = key, response.text, token_ids, response.finish, activation
        self._database.execute("INSERT OR IGNORE INTO responses VALUES (?, ?, ?, ?, ?)", row)


def create_store(path: Path, require_held: Callable[[], None]) -> None:
    with (
        replacing(path) as scratch,
        explaining_faults(path, is_writer=True),
        connected(scratch, _WAIT_SECONDS, require_held) as database,
    ):
        database.execute("PRAGMA journal_mode = MEMORY")  # the scratch file is thrown away if this fails
        database.create(f"PRAGMA application_id = {_APPLICATION}; {_RESULT_TABLES}; {LABEL_TABLES}")
        Store(database).add_plan_tables()


@contextmanager
def open_store(path: Path, require_held: Callable[[], None] | None = None) -> Iterator[Store]:
    """A writer gives its check from `sole_writer`, and has every page read first."""
    is_writer = require_held is not None
    with explaining_faults(path, is_writer=is_writer), connected(path, _WAIT_SECONDS, require_held) as database:
        is_ours = database.pragma("application_id") == _APPLICATION
        version = database.pragma("user_version")
        if is_ours and version > FORMAT:
            raise VoiceswitchError(f"{path} has format {version}, from a newer voiceswitch. Upgrade to open it.")
        if not is_ours or (is_writer and database.pragma("quick_check") != "ok"):
            raise sqlite3.DatabaseError("it fails its check")
        yield Store(database)
