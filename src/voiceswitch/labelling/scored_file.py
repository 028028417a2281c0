"""Reading back a file that has labels: one that `score` wrote, or a run's export."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import LABELS
from voiceswitch.labelling.grouping import (
    Conversations,
    ReplyPlace,
    group_columns,
    group_name,
    groups_of,
    usual_columns,
)
from voiceswitch.method.arms import COPY
from voiceswitch.tables.columns import JUDGED_BY
from voiceswitch.tables.label_tables import label_cells, label_columns
from voiceswitch.tables.transcripts import Choices, Exchanges, Transcripts


class Labelled(NamedTuple):
    """Some rows of the file."""

    exchanges: Exchanges
    labels: pd.DataFrame
    places: list[ReplyPlace | None]


class ScoredFile:
    """`column` names the responses in a file that does not say which they are."""

    def __init__(self, path: Path, by: Sequence[str] = (), column: str | None = None) -> None:
        self.path = path
        self.transcripts = Transcripts(path, Choices([column] if column else [], by=by))
        self.label_columns = label_columns(self.transcripts.columns, path)
        if not self.label_columns:
            raise VoiceswitchError(
                f"{path} has no labels. Give a file that `voiceswitch score` wrote, or a run's folder."
            )
        self._asked = by

    @cached_property
    def by(self) -> list[str]:
        columns = self.transcripts.columns
        return group_columns(columns, self._asked, self.path) or usual_columns(columns, self.transcripts.chunks())

    @property
    def names_its_judge(self) -> bool:
        return JUDGED_BY in self.transcripts.columns

    def chunks(self) -> Iterator[Labelled]:
        conversations = Conversations(self.transcripts.columns)
        for chunk in self.transcripts.chunks():
            labels = pd.DataFrame(index=range(len(chunk.rows)), columns=list(LABELS), dtype="Int64")
            for ours, theirs in self.label_columns.items():
                labels[ours] = label_cells(chunk.rows[theirs], ours, self.transcripts.table)
            yield Labelled(chunk, labels, conversations.places(chunk))

    @cached_property
    def replies(self) -> pd.DataFrame:
        """A row for each, shaped like a run's. Digests stand in for the texts, which would fill the memory."""
        seen: Counter[str] = Counter()
        tables = []
        for chunk, labels, places in self.chunks():
            rows = []
            for prompt, response, group, place in zip(
                chunk.prompts, chunk.responses, groups_of(chunk.rows, self.by), places, strict=True
            ):
                text = text_key(prompt, response) if response.strip() else ""
                seen[text] += 1
                rows.append((digest(text, seen[text]), text, not text, group_name(group), place and place.unit))
            table = pd.DataFrame(rows, columns=["key", "response", "empty", "arm", "prompt_id"], dtype=object)
            tables.append(table.join(labels.astype(float))[chunk.are_replies])
        constants = {"pair": self.path.name, "condition": "", "prompt": "", COPY: False}
        return pd.concat(tables, ignore_index=True).astype({"empty": bool}).assign(**constants)

    def texts(self, keys: Sequence[str]) -> pd.DataFrame:
        """The `key`, `prompt` and `response` of those of these replies that the file has, in this order."""
        wanted = self.replies.set_index("key")["response"].reindex(keys).dropna()
        found: dict[str, tuple[str, str] | None] = dict.fromkeys(wanted)
        for chunk in self.transcripts.chunks():
            for prompt, response in zip(chunk.prompts, chunk.responses, strict=True):
                if (text := text_key(prompt, response)) in found:
                    found[text] = prompt, response
        rows = [(key, *(found[text] or ("", ""))) for key, text in wanted.items()]
        return pd.DataFrame(rows, columns=["key", "prompt", "response"])


def text_key(prompt: str, response: str) -> str:
    """The same in every format of file: a workbook and a CSV file may change line ends."""
    return digest(prompt.split(), response.split())
