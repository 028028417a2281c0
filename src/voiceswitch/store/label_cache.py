"""The verdicts of a file that is being scored, kept on disk so that a kill loses none and memory stays flat."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from pathlib import Path

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Item, Label, Verdict
from voiceswitch.store.database import Database, connected
from voiceswitch.store.label_store import LABEL_TABLES, JudgeId, LabelStore
from voiceswitch.store.lock import Taken, sole_writer

# The items are listed anew on every start, since the input may have changed.
_ITEMS_TABLE = "CREATE TEMP TABLE items (key TEXT UNIQUE, prompt TEXT, text TEXT)"
_UNLABELLED = "NOT EXISTS (SELECT 1 FROM labels WHERE response = key AND judge = ? AND version = ?)"


class LabelCache:
    """The items of one file, and one judge's labels for them."""

    def __init__(self, database: Database, judge: JudgeId) -> None:
        self._database = database
        self._judge = judge
        self._labels = LabelStore(database)
        self.notes = self._labels.notes(judge)
        self.finished = False  # set once this judge's verdicts are all in the output

    def has_begun(self, judge: JudgeId) -> bool:
        return self._labels.has_begun(judge)

    def switch_to(self, judge: JudgeId) -> None:
        self._judge = judge
        self.notes = self._labels.notes(judge)

    def add(self, items: Iterable[Item]) -> None:
        self._database.write("INSERT OR IGNORE INTO items VALUES (?, ?, ?)", map(astuple, items))

    def count_labelled(self) -> int:
        (total,) = self._database.execute("SELECT count(*) FROM items").fetchone()
        return total - self.count_unlabelled()

    def count_unlabelled(self) -> int:
        return self._database.execute(f"SELECT count(*) FROM items WHERE {_UNLABELLED}", self._judge).fetchone()[0]

    def unlabelled(self, size: int) -> Iterator[list[Item]]:
        """In parts whose bounds are the same after a restart, so that an open batch meets its own items again."""
        (total,) = self._database.execute("SELECT count(*) FROM items").fetchone()
        query = f"SELECT key, prompt, text FROM items WHERE rowid > ? AND rowid <= ? AND {_UNLABELLED} ORDER BY rowid"
        for start in range(0, total, size):
            if items := [Item(*row) for row in self._database.execute(query, [start, start + size, *self._judge])]:
                yield items

    def store(self, verdicts: Iterable[Verdict]) -> None:
        """A failure is not stored, so the next start asks again."""
        self._labels.add(self._judge, [verdict for verdict in verdicts if verdict.labels])

    def labels(self, key: str) -> list[Label]:
        return self._labels.given(self._judge, [key]).get(key, [])

    def all_labels(self) -> Iterator[Label]:
        return self._labels.all_given(self._judge)

    def worth_keeping(self) -> bool:
        """Another judge's unfinished work counts too: it may have been paid for."""
        query = "SELECT judge || ' ' || version FROM labels UNION SELECT judge FROM notes"
        judges = {_judge_id(name) for (name,) in self._database.execute(query)}
        if self.finished:
            judges.discard(self._judge)
        return bool(judges)


@contextmanager
def open_label_cache(path: Path, judge: str) -> Iterator[LabelCache]:
    """`judge` is the judge's name, a space and its version. The file is removed once nothing in it is needed."""
    with ExitStack() as lock:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            require_held = lock.enter_context(sole_writer(path.with_name(f".{path.name}.writer")))
        except Taken as error:
            raise VoiceswitchError(
                f"Another process is using {path} ({error}). Wait for it, or pick another --out."
            ) from None
        except OSError as error:
            raise VoiceswitchError(f"Cannot write in {path.parent}: {error.strerror}. Choose another place.") from error
        yield lock.enter_context(_opened(path, judge, require_held))


@contextmanager
def _opened(path: Path, judge: str, require_held: Callable[[], None]) -> Iterator[LabelCache]:
    keep = True
    try:
        with connected(path, 0, require_held) as database:
            _lock_and_prepare(database)
            cache = LabelCache(database, _judge_id(judge))
            try:
                yield cache
            finally:
                require_held()  # or the file is another's by now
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


def _judge_id(judge: str) -> JudgeId:
    name, _, version = judge.rpartition(" ")
    return JudgeId(name, version)


def _lock_and_prepare(database: Database) -> None:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")  # the lock then outlasts the transaction
    with database:
        database.execute("BEGIN EXCLUSIVE")
        database.create(f"{LABEL_TABLES}; {_ITEMS_TABLE}")
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'verdicts'").fetchall():
            _upgrade(database)


def _upgrade(database: Database) -> None:
    """Format 1 kept each verdict as JSON, in a table of its own."""
    store = LabelStore(database)
    for judge, key, stored in database.execute("SELECT judge, key, labels FROM verdicts"):
        store.add(_judge_id(judge), [Verdict(key, tuple(Label(*cells) for cells in json.loads(stored)))])
    database.execute("DROP TABLE verdicts")
