"""A file of transcripts as a table: a program's log through its reader, and nested columns by their paths."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import Message
from voiceswitch.tables.columns import JUDGED_BY, count_known
from voiceswitch.tables.dialogues import dialogues_in
from voiceswitch.tables.dotted import normal_path, opened
from voiceswitch.tables.grids import NO_ROW, Record
from voiceswitch.tables.json_text import entries_of
from voiceswitch.tables.logs import READERS
from voiceswitch.tables.logs.inspect_logs import archived_samples, is_inspect_log, samples_of
from voiceswitch.tables.logs.log_rows import LogContext, LogReader, Said, turn_rows
from voiceswitch.tables.messages import roles_in
from voiceswitch.tables.table_file import READABLE, TableFile
from voiceswitch.tables.text import MAX_BYTES, read_text

_OUR_COLUMNS = ("response", "prompt")
_OPENING_LINES = 200


class LogFile(TableFile):
    """`columns` are those of the responses, if the user named any, and `others` all else that the user named."""

    suffixes = (*READABLE, ".eval")

    def __init__(self, path: Path | str, columns: Sequence[str] = (), others: Sequence[str] = ()) -> None:
        super().__init__(path)
        self._asked = list(map(normal_path, columns))
        self._paths = [path for path in (*self._asked, *map(normal_path, others)) if "." in path]
        self.readers: dict[str, LogReader] = {}  # those that read some entry, once `columns` is known
        self.is_dialogue = self.suffix == ".txt" and bool(self._dialogues)

    @property
    def _is_columnar(self) -> bool:
        return super()._is_columnar and not self._paths

    def _records(self) -> Iterator[Record]:
        context = LogContext(self.path)
        for number, cells in self._raw_records():
            if number == NO_ROW:
                yield Record(number, cells)
                continue
            try:
                rows = self._rows(cells, context)
            except VoiceswitchError as error:
                raise type(error)(f"{self.place(number)}: {error}") from error
            yield from (Record(number, row) for row in rows)

    def _raw_records(self) -> Iterator[Record]:
        if self.suffix == ".eval":
            return (Record(*sample) for sample in archived_samples(self.path))
        if self.is_dialogue:
            return (Record(number, row) for number, rows in enumerate(self._dialogues, 1) for row in rows)
        return super()._records()

    def _rows(self, cells: dict[str, Any], context: LogContext) -> list[dict[str, Any]]:
        rows = [cells]
        if reader := self._reader_of(cells):
            self.readers[reader.name] = reader
            try:
                rows = list(reader.rows(cells, context))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise VoiceswitchError(
                    f"This looks like {reader.name}, but has another shape ({error!r}). Give --column the dotted path "
                    "to the responses."
                ) from error
        lists = []
        for path in self._paths:
            before = len(rows)
            rows = [part for row in rows for part in opened(row, path, path in self._asked)]
            lists += [path] if len(rows) > before and path in self._asked else []
        if len(lists) > 1:
            raise VoiceswitchError(
                f"{lists[0]} and {lists[1]} pass through different lists, so their rows cannot be lined up. "
                "Score each in a command of its own."
            )
        return rows

    def _reader_of(self, cells: dict[str, Any]) -> LogReader | None:
        """A column that the user names is read as it is, unless it is where the reader looks too."""
        if JUDGED_BY in cells:
            return None
        for reader in READERS:
            is_allowed = self.suffix == ".eval" or set(self._asked) <= {*reader.keys, *_OUR_COLUMNS}
            if is_allowed and reader.recognises(cells):
                return reader
        return None

    def _entries_of(self, document: Any) -> list[Any]:
        """A document that is one log or one conversation is one entry. A wrapper's own fields go to its entries."""
        if not isinstance(document, dict):
            return entries_of(document, self.path)
        if is_inspect_log(document) and not any("." in path for path in self._asked):
            return samples_of(document)
        is_named = any(path.partition(".")[0] in document for path in self._asked if "." in path)
        is_conversation = any({"user", "assistant"} <= roles_in(value) for value in document.values())
        if is_named or is_conversation or any(reader.recognises(document) for reader in READERS):
            return [document]
        entries = entries_of(document, self.path)
        if not any(entries is value for value in document.values()):
            return entries
        shared = {key: value for key, value in document.items() if not isinstance(value, list | dict)}
        shared = {key: value for key, value in shared.items() if not count_known([key])}
        return [entry | shared | entry if isinstance(entry, dict) else entry for entry in entries]

    @cached_property
    def _dialogues(self) -> list[list[dict[str, Any]]]:
        """The rows of each conversation, if this is a text in which speakers take turns."""
        if self._text_kind != "lines":
            return []
        lines = (record.cells["text"] for record in islice(super()._records(), _OPENING_LINES))
        if not any(map(_has_both_speakers, dialogues_in("\n".join(lines)))):
            return []
        conversations = dialogues_in(read_text(self.path, MAX_BYTES))
        numbered = enumerate(conversations, 1)
        return [turn_rows({"conversation_id": number}, (Said(*each) for each in own)) for number, own in numbered]


def _has_both_speakers(messages: list[Message]) -> bool:
    return {"user", "assistant"} <= {message.role for message in messages}
