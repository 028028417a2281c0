"""Judges' verdicts and notes, as a run keeps them and as a file that is being scored does."""

from collections.abc import Iterator, MutableMapping, Sequence
from typing import NamedTuple

from voiceswitch.core.label import PAPER_LABELS, Label, Verdict
from voiceswitch.store.database import Database

LABEL_TABLES = """
CREATE TABLE IF NOT EXISTS labels (
    response TEXT, judge TEXT, version TEXT, name TEXT,
    value INTEGER NOT NULL, probability REAL, start INTEGER, end INTEGER,
    PRIMARY KEY (response, judge, version, name)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS failures (
    response TEXT, judge TEXT, version TEXT, reason TEXT, PRIMARY KEY (response, judge, version)
);
CREATE TABLE IF NOT EXISTS notes (judge TEXT, name TEXT, value TEXT, PRIMARY KEY (judge, name))
"""
PERSON_VERSION = "sheet"  # of a person, as a judge
_LABELS_BY = "SELECT response, name, value, probability, start, end FROM labels WHERE judge = ? AND version = ?"


class JudgeId(NamedTuple):
    name: str
    version: str


class Notes(MutableMapping[str, str]):
    """A judge's notes, each committed as it is written."""

    def __init__(self, database: Database, judge: JudgeId) -> None:
        self._database = database
        self._judge = f"{judge.name} {judge.version}"
        self._notes = dict(database.execute("SELECT name, value FROM notes WHERE judge = ?", [self._judge]))

    def __getitem__(self, name: str) -> str:
        return self._notes[name]

    def __setitem__(self, name: str, value: str) -> None:
        self._database.write("REPLACE INTO notes VALUES (?, ?, ?)", [(self._judge, name, value)])
        self._notes[name] = value

    def __delitem__(self, name: str) -> None:
        self._database.write("DELETE FROM notes WHERE judge = ? AND name = ?", [(self._judge, name)])
        del self._notes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._notes))

    def __len__(self) -> int:
        return len(self._notes)


class LabelStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, judge: JudgeId, verdicts: Sequence[Verdict]) -> None:
        labels, failures = [], []
        for verdict in verdicts:
            if not verdict.labels:
                failures.append((verdict.key, *judge, verdict.failure))
            for label in verdict.labels:
                start, end = label.span or (None, None)
                labels.append((verdict.key, *judge, label.name, label.value, label.probability, start, end))
        with self._database.transaction():
            self._database.write("REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?)", labels)
            self._database.write("REPLACE INTO failures VALUES (?, ?, ?, ?)", failures)

    def replace(self, judge: JudgeId, verdicts: Sequence[Verdict]) -> None:
        """Put these in place of all that the judge gave before."""
        with self._database.transaction():
            self._database.write("DELETE FROM labels WHERE judge = ? AND version = ?", [judge])
            self.add(judge, verdicts)

    def given(self, judge: JudgeId, keys: Sequence[str]) -> dict[str, list[Label]]:
        """The judge's labels, for those of the responses that have any."""
        found: dict[str, list[Label]] = {}
        for key, *cells in self._database.select(f"{_LABELS_BY} AND response IN", keys, *judge):
            found.setdefault(key, []).append(_label(*cells))
        return found

    def all_given(self, judge: JudgeId) -> Iterator[Label]:
        for _, *cells in self._database.execute(_LABELS_BY, judge):
            yield _label(*cells)

    def failures(self, judge: JudgeId, keys: Sequence[str]) -> dict[str, str]:
        """Why the judge gave no labels, for those of the responses where it failed."""
        query = "SELECT response, reason FROM failures WHERE judge = ? AND version = ? AND response IN"
        return dict(self._database.select(query, keys, *judge))

    def forget_failures(self, judge: JudgeId) -> None:
        self._database.write("DELETE FROM failures WHERE judge = ? AND version = ?", [judge])

    def judges(self) -> list[JudgeId]:
        """The people, and the judges of the built-in labels. A user's own label may have the name of a newer one."""
        query = "SELECT DISTINCT judge, version FROM labels WHERE version = ? OR name IN"
        return sorted(JudgeId(*row) for row in self._database.select(query, PAPER_LABELS, PERSON_VERSION))

    def has_begun(self, judge: JudgeId) -> bool:
        """Whether the judge has given a label, or has a note such as that of an open batch."""
        labelled = self._database.execute(f"{_LABELS_BY} LIMIT 1", judge).fetchall()
        return bool(labelled or self.notes(judge))

    def notes(self, judge: JudgeId) -> Notes:
        return Notes(self._database, judge)


def _label(name: str, value: int, probability: float | None, start: int | None, end: int) -> Label:
    return Label(name, value, probability, None if start is None else (start, end))
