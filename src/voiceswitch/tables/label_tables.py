"""Reading labels back from a sheet, from a scored file, or from anyone's table."""

import re
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.label import LABELS, PAPER_LABELS
from voiceswitch.tables.cells import NO_LABEL, as_text, label_value
from voiceswitch.tables.column_choice import is_of_one_model, named
from voiceswitch.tables.columns import (
    JUDGED,
    JUDGED_BY,
    MESSAGES,
    PROMPT,
    RESPONSE,
    SOURCE,
    Names,
    find_column,
    is_called,
    label_levels,
    named_column,
)
from voiceswitch.tables.log_file import LogFile
from voiceswitch.tables.table_file import TableFile
from voiceswitch.tables.transcripts import Choices, Transcripts
from voiceswitch.tables.wide import have_one_owner

_IDENTIFIERS: dict[str, Names] = {"key": [["key"]], "id": [["id"]], "prompt": PROMPT, "response": RESPONSE}


class TheirLabels(NamedTuple):
    """Where someone else's table keeps one label, and how it spells it."""

    columns: Sequence[str] = ()  # of the responses
    label_columns: Sequence[str] = ()  # one for each of those
    label: str = "disclaimer"
    yes_values: Sequence[str] = ()  # every other value then means no


def read_labels(path: Path | str, suffix: str = "", theirs: TheirLabels = TheirLabels()) -> pd.DataFrame:  # noqa: B008
    """Read a table's labels as nullable integers, with whichever of `key`, `id`, `prompt` and `response` it has.

    `suffix` picks another set of label columns, such as the `_original` ones that scoring renamed.
    """
    table, frame = _with_texts(Path(path), theirs.columns, theirs.label_columns)
    labels = _identifiers(frame, path)
    if theirs.label_columns or theirs.yes_values:
        cells = _their_cells(table, frame, theirs)
        labels[theirs.label] = _spelt_their_way(cells, theirs, table)
    else:
        found = label_columns(list(frame.columns), path, suffix)
        if not found:
            wanted = ", ".join(name + suffix for name in LABELS)
            raise VoiceswitchError(
                f"{path} has no labels. It needs at least one of these columns: {wanted}. Name another with "
                "--label-column."
            )
        for ours, column in found.items():
            try:
                labels[ours] = label_cells(frame[column], ours, table)
            except VoiceswitchError as error:
                # Beside the paper's four labels, a column called `uncertain` may be the user's own, and hold anything.
                if ours in PAPER_LABELS or len(found) in (1, len(LABELS)):
                    raise
                warnings.warn(f"{error} Until then, that column is left out.", VoiceswitchWarning, stacklevel=2)
    if labels.filter(LABELS).isna().all(axis=None):
        raise VoiceswitchError(f"No label in {path} is filled in. Fill it in and save it first.")
    return labels


def label_columns(columns: Sequence[str], where: object, suffix: str = "") -> dict[str, str]:
    """Give the table's own name for each of our labels that it has."""
    found = {label: find_column(columns, _label_names(label, suffix, columns), where) for label in LABELS}
    return {label: column for label, column in found.items() if column}


def label_cells(cells: pd.Series, label: str, table: TableFile) -> Any:
    """A column's labels as nullable integers."""
    values: dict[str, int | None] = {}
    texts = list(map(as_text, cells))
    for number, text in zip(cells.index, texts, strict=True):
        if text not in values:
            values[text] = label_value(text, str(cells.name), label_levels(label), table.place(number))
    return pd.array([values[text] for text in texts], dtype="Int64")


def _with_texts(path: Path, columns: Sequence[str], others: Sequence[str]) -> tuple[TableFile, pd.DataFrame]:
    """The whole table, with the prompts and responses as a judge is shown them. Labels may also come without texts."""
    table = LogFile(path, columns, others)
    usual = [
        name
        for name in table.columns
        if is_called(name, *chain(*RESPONSE, *MESSAGES), JUDGED_BY) or is_of_one_model(name)
    ]
    try:
        transcripts = Transcripts(path, Choices(columns, by=others)) if columns or usual else None
    except VoiceswitchError:
        if columns:
            raise
        transcripts = None
    is_guess = transcripts and not columns and len(transcripts.response_columns) == 1 and JUDGED_BY not in usual
    if transcripts is None or (
        is_guess and not is_called(transcripts.response_columns[0], *chain(*RESPONSE, *MESSAGES))
    ):
        return table, pd.concat(table.chunks())
    frames = []
    for rows, prompts, responses, are_replies in transcripts.chunks():
        texts = {"response": responses, "prompt": prompts}
        frames.append(rows.assign(**texts)[are_replies])
    frame = pd.concat(frames)
    return transcripts.table, frame if any(frame["prompt"]) else frame.drop(columns="prompt")


def _identifiers(frame: pd.DataFrame, where: object) -> pd.DataFrame:
    found = {ours: find_column(frame.columns, names, where) for ours, names in _IDENTIFIERS.items()}
    texts = {ours: [as_text(cell).strip() for cell in frame[column]] for ours, column in found.items() if column}
    return pd.DataFrame(texts, index=range(len(frame)))


def _their_cells(table: TableFile, frame: pd.DataFrame, theirs: TheirLabels) -> pd.Series:
    """The label's cell for each row. With several columns of responses, each has its own column of labels."""
    asked = theirs.label_columns or [theirs.label]
    sources = [source for source in dict.fromkeys(frame.get(SOURCE, [])) if isinstance(source, str)]
    columns = []
    for name in asked:
        columns += named(table.columns, name, table.path) or [named_column(list(frame.columns), name, table.path)]
    owned = {source: column for source in sources for column in columns if have_one_owner(source, column)}
    if len(columns) == 1 and not owned:
        return frame[columns[0]]
    if set(owned.values()) != set(columns):
        if len(columns) != len(sources) or len(asked) != len(columns):
            raise VoiceswitchError(
                f"{table.path}: cannot tell which of {columns} holds the labels of which responses. "
                "Give a --label-column for each --column, in the same order."
            )
        owned = dict(zip(sources, columns, strict=True))
    whole = pd.concat(chunk[columns] for chunk in table.chunks())
    cells = [whole.at[number, owned[source]] if source in owned else None for number, source in frame[SOURCE].items()]
    return pd.Series(cells, frame.index, dtype=object, name=" or ".join(columns[:2]))


def _spelt_their_way(cells: pd.Series, theirs: TheirLabels, table: TableFile) -> Any:
    if not theirs.yes_values:
        try:
            return label_cells(cells, theirs.label, table)
        except VoiceswitchError as error:
            raise VoiceswitchError(f"{error} Or say which value means yes, with --yes-value.") from error
    spellings = [_spelling(cell) for cell in cells]
    yes = set(map(_spelling, theirs.yes_values))
    if yes.isdisjoint(spellings):
        some = sorted(set(spellings) - {""})[:20]
        raise VoiceswitchError(
            f"{table.path}: '{cells.name}' is never {theirs.yes_values[0]!r}. Its values are {some}."
        )
    return pd.array([1 if text in yes else None if text in NO_LABEL else 0 for text in spellings], dtype="Int64")


def _spelling(cell: Any) -> str:
    """4 and 4.0 are one value, as are Yes and yes."""
    return re.sub(r"(?<=\d)[.,]0+$", "", as_text(cell).strip().casefold())


def _label_names(label: str, suffix: str, columns: Sequence[str]) -> Names:
    """Where scoring left the label's name to the user's column, that column holds the earlier labels."""
    if label + JUDGED in columns and label not in PAPER_LABELS:
        return [[label + JUDGED + suffix], [label]]
    return [[label + suffix]]
