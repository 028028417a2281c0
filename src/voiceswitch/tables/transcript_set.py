"""Several files and folders of transcripts, as one table that says where each row came from."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from voiceswitch.core.errors import NoResponses, VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.label import PAPER_LABELS
from voiceswitch.tables.column_choice import is_message_text, is_prose, named
from voiceswitch.tables.columns import JUDGED_BY, SOURCE, is_called, make_room
from voiceswitch.tables.log_file import LogFile
from voiceswitch.tables.transcripts import Choices, Exchanges, Transcripts

_MOST_NAMED = 5


class TranscriptSet:
    """`out` is where the labels will go, which a folder may hold from an earlier command."""

    def __init__(self, paths: Sequence[Path], choices: Choices, out: Path) -> None:
        self.is_several = len(paths) > 1 or paths[0].is_dir()
        self._passed_over: list[str] = []
        found: dict[Path, Transcripts] = {}
        for path in paths:
            files = (
                self._in_folder(path, choices, out) if path.is_dir() else [Transcripts(path, choices, self.is_several)]
            )
            for each in files:
                found.setdefault(Path(os.path.abspath(each.table.path)), each)  # noqa: PTH100 (a link keeps its own name)
        root = os.path.commonpath([path.parent for path in found])
        self.files = {path.relative_to(root).as_posix(): each for path, each in found.items()}
        self._require_columns(choices.columns)
        if self._passed_over:
            warnings.warn(f"These files are passed over: {_some(self._passed_over, '; ')}.", VoiceswitchWarning, 1)

        names = list(dict.fromkeys(name for each in self.files.values() for name in each.columns))
        is_ours = all(len(each.response_columns) > 1 for each in self.files.values() if SOURCE in each.columns)
        self._renamed = make_room(names, [SOURCE]) if self.is_several and not is_ours else {}
        self.columns = [self._renamed.get(name, name) for name in names]
        if self.is_several:
            self.columns = list(dict.fromkeys([SOURCE, *self.columns]))

    @property
    def first(self) -> Transcripts:
        return next(iter(self.files.values()))

    def descriptions(self) -> list[str]:
        """A sentence for each way in which files are read."""
        by_way: dict[str, list[str]] = {}
        for name, each in self.files.items():
            by_way.setdefault(each.description(), []).append(name)
        return [
            f"{_some(names, ', ')} {'is' if len(names) == 1 else 'are'} read as {way}." for way, names in by_way.items()
        ]

    def chunks(self) -> Iterator[Exchanges]:
        for name, each in self.files.items():
            for chunk in each.chunks():
                yield chunk._replace(rows=self._filled_up(chunk.rows, name, each)) if self.is_several else chunk

    def _filled_up(self, rows: pd.DataFrame, name: str, file: Transcripts) -> pd.DataFrame:
        """The rows with every file's columns."""
        is_wide = len(file.response_columns) > 1
        sources = [f"{name}: {column}" for column in rows[SOURCE]] if is_wide else [name] * len(rows)
        rows = rows.astype(object).rename(columns={} if is_wide else self._renamed).assign(**{SOURCE: sources})
        return rows.reindex(columns=self.columns).astype(object)

    def _in_folder(self, folder: Path, choices: Choices, out: Path) -> list[Transcripts]:
        if (folder / "run.db").is_file():
            raise VoiceswitchError(f"{folder} is a run. To score it again, write a table with `voiceswitch export`.")
        found = []
        for path in sorted(folder.rglob("*")):
            is_hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
            if is_hidden or not path.is_file() or (out.exists() and path.samefile(out)):
                continue
            if path.suffix.lower() not in LogFile.suffixes:
                self._passed_over.append(f"{path.name}, for its suffix")
                continue
            try:
                found.append(Transcripts(path, choices, among_others=True))
            except NoResponses:
                self._passed_over.append(f"{path.name}, in which no responses were found")
        # A folder of logs often has notes in it, and earlier results.
        for is_aside, why in _ASIDES:
            aside = list(filter(is_aside, found))
            if len(aside) < len(found):
                self._passed_over += [f"{each.table.path.name}, which {why}" for each in aside]
                found = [each for each in found if each not in aside]
        if not found:
            raise VoiceswitchError(
                f"No file in {folder} holds responses that could be found. Score one of its files to see why."
            )
        return found

    def _require_columns(self, asked: Sequence[str]) -> None:
        """A file may lack some of the columns, but each must be in some file."""
        for name in asked:
            is_known = any(each.table.readers or named(each.table.columns, name, "") for each in self.files.values())
            if not is_known:
                raise VoiceswitchError(f"No file has a column '{name}'. Check its spelling.")


def _is_scored(file: Transcripts) -> bool:
    return JUDGED_BY in file.columns or {"key", "notes", *PAPER_LABELS} <= set(file.columns)


def _has_no_replies(file: Transcripts) -> bool:
    """Such as a file of prompts, or of settings."""
    first = next(file.chunks(), None)
    if first is None or file.table.readers:
        return first is None
    return not any(first.responses) or (len(first.rows) == 1 and not file.role_column and not is_prose(first.responses))


def _may_be_no_models(file: Transcripts) -> bool:
    """Notes and a data set's own answers have no column that says that a model wrote them."""
    column = file.response_columns[0]
    is_bare = is_message_text(column) and not (file.role_column or file.prompt_columns)
    return is_called(column, "answer") or (is_bare and "turn" not in file.columns)


_ASIDES = (
    (_is_scored, "is a scored file or a sheet"),
    (_has_no_replies, "holds no replies"),
    (_may_be_no_models, "may hold notes or a data set's answers (name it to have it read)"),
)


def _some(names: Sequence[str], separator: str) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return separator.join(names[:_MOST_NAMED]) + more
