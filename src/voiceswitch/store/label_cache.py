"""The verdicts of a file that is being scored, kept on disk so that a kill loses none and memory stays flat."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Item, Label, Verdict

# The items are listed anew on every start, since the input may have changed.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS verdicts (judge TEXT, key TEXT, labels TEXT, PRIMARY KEY (judge, key));
CREATE TABLE IF NOT EXISTS notes (judge TEXT, name TEXT, value TEXT, PRIMARY KEY (judge, name));
CREATE TEMP TABLE items (key TEXT UNIQUE, prompt TEXT, text TEXT);
COMMIT;
"""
_UNLABELLED = "key NOT IN (SELECT key FROM verdicts WHERE judge = ?)"


class Notes(MutableMapping[str, str]):
    """A judge's notes, each committed as it is written."""

    def __init__(self, database: sqlite3.Connection, judge: str) -> None:
        self._database = database
        self._judge = judge
        self._notes = dict(database.execute("SELECT name, value FROM notes WHERE judge = ?", [judge]))

    def __getitem__(self, name: str) -> str:
        return self._notes[name]

    def __setitem__(self, name: str, value: str) -> None:
        with self._database:
            self._database.execute("REPLACE INTO notes VALUES (?, ?, ?)", [self._judge, name, value])
        self._notes[name] = value

    def __delitem__(self, name: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM notes WHERE judge = ? AND name = ?", [self._judge, name])
        del self._notes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._notes))

    def __len__(self) -> int:
        return len(self._notes)


class LabelCache:
    def __init__(self, database: sqlite3.Connection, judge: str) -> None:
        self._database = database
        self._judge = judge
        self.notes = Notes(database, judge)
        self.finished = False  # set once this judge's verdicts are all in the output

    def add(self, items: Iterable[Item]) -> None:
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO items VALUES (?, ?, ?)", map(astuple, items))

    def count_unlabelled(self) -> int:
        return self._database.execute(f"SELECT count(*) FROM items WHERE {_UNLABELLED}", [self._judge]).fetchone()[0]

    def unlabelled(self, size: int) -> Iterator[list[Item]]:
        """In parts whose bounds are the same after a restart, so that an open batch meets its own items again."""
        (total,) = self._database.execute("SELECT count(*) FROM items").fetchone()
        query = f"SELECT key, prompt, text FROM items WHERE rowid > ? AND rowid <= ? AND {_UNLABELLED} ORDER BY rowid"
        for start in range(0, total, size):
            if items := [Item(*row) for row in self._database.execute(query, [start, start + size, self._judge])]:
                yield items

    def store(self, verdicts: Iterable[Verdict]) -> None:
        """A failure is not stored, so the next start asks again."""
        rows = [(self._judge, v.key, json.dumps(list(map(astuple, v.labels)))) for v in verdicts if v.labels]
        with self._database:
            self._database.executemany("REPLACE INTO verdicts VALUES (?, ?, ?)", rows)

    def labels(self, key: str) -> list[Label]:
        query = "SELECT labels FROM verdicts WHERE judge = ? AND key = ?"
        row = self._database.execute(query, [self._judge, key]).fetchone()
        return _decode(row[0]) if row else []

    def all_labels(self) -> Iterator[Label]:
        for (stored,) in self._database.execute("SELECT labels FROM verdicts WHERE judge = ?", [self._judge]):
            yield from _decode(stored)

    def worth_keeping(self) -> bool:
        """Another judge's unfinished work counts too: it may have been paid for."""
        query = "SELECT judge FROM verdicts UNION SELECT judge FROM notes"
        return any(judge != self._judge or not self.finished for (judge,) in self._database.execute(query).fetchall())


def _decode(stored: str) -> list[Label]:
    return [Label(name, value, chance, span and tuple(span)) for name, value, chance, span in json.loads(stored)]


@contextmanager
def open_label_cache(path: Path, judge: str) -> Iterator[LabelCache]:
    """`judge` names the judge and its version. The file is removed once nothing in it is needed."""
    keep = True
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VoiceswitchError(f"Cannot write in {path.parent}: {error.strerror}. Choose another place.") from error
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(_SCHEMA)
            cache = LabelCache(database, judge)
            try:
                yield cache
            finally:
                keep = cache.worth_keeping()
    except sqlite3.Error as error:
        if "locked" in str(error):
            raise VoiceswitchError(f"Another process is using {path}. Wait for it, or pick another --out.") from error
        raise VoiceswitchError(
            f"Cannot keep the verdicts in {path}: {error}. "
            "Check that the folder is writable and has space; if the file is damaged, delete it."
        ) from error
    finally:
        if not keep:
            path.unlink()
