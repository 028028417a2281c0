"""Finding the responses in anyone's table or chat log."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import Message
from voiceswitch.core.thinking import without_thinking
from voiceswitch.tables.cells import label_value, native
from voiceswitch.tables.columns import (
    GENERIC_TEXT,
    MESSAGES,
    PROMPT,
    RESPONSE,
    SPECIFIC_RESPONSE,
    find_column,
    is_called,
    label_levels,
    make_room,
    named_column,
)
from voiceswitch.tables.messages import content_text, last_said, parse_messages, role_name
from voiceswitch.tables.table_file import TableFile

_TURN_COLUMNS = ["turn", "prompt", "response"]
_NOT_THE_MODEL = ("user", "system", "tool")


class Exchanges(NamedTuple):
    """Some rows of a file, with the prompt and the response of each."""

    rows: pd.DataFrame
    prompts: list[str]
    responses: list[str]


class _Turn(NamedTuple):
    row_number: int  # of its conversation
    turn: int | None
    prompt: str
    response: str


class Transcripts:
    """A table with a response in each row, a conversation in each row, or a message in each row."""

    def __init__(self, path: Path | str, column: str | None = None, prompt_column: str | None = None) -> None:
        self.table = TableFile(path)
        names = self.table.columns
        if not names:
            raise VoiceswitchError(f"{path} is empty. It needs a header row and some responses.")
        self.column = _response_column(names, column, path)
        self._has_conversations = self._holds_conversations(self.column)
        self._role_column = None
        if is_called(self.column, *GENERIC_TEXT):
            self._role_column = find_column(names, [["role"]], path)
        self.prompt_column = _prompt_column(names, prompt_column, self.column, path)

        added = _TURN_COLUMNS if self._has_conversations else []
        self._renamed = make_room(names, added)
        self.columns = [self._renamed.get(name, name) for name in names] + added

    def chunks(self) -> Iterator[Exchanges]:
        """Go through the file a chunk at a time. A conversation gives a row for each assistant turn.

        The rows stay as they are, and the responses are without their thinking.
        """
        for chunk in self._whole_exchanges():
            yield chunk._replace(responses=list(map(without_thinking, chunk.responses)))

    def _whole_exchanges(self) -> Iterator[Exchanges]:
        if self._has_conversations:
            return map(self._from_conversations, self.table.chunks())
        chunks = map(self._from_responses, self.table.chunks())
        if self._role_column:
            return self._paired_by_role(chunks)
        return chunks

    def are_replies(self, rows: pd.DataFrame) -> list[bool]:
        """Tell which rows of a chunk stand for the model's reply, empty or not, and not for someone else's message."""
        if self._has_conversations or not self._role_column:
            return [True] * len(rows)
        return [role_name(role) not in _NOT_THE_MODEL for role in rows[self._role_column]]

    def _holds_conversations(self, column: str) -> bool:
        first_cells = next(self.table.chunks())[column]
        # A list with no user in it is just a response in the form of a message.
        return is_called(column, "messages") or any("user" in _roles(cell) for cell in first_cells)

    def _from_responses(self, rows: pd.DataFrame) -> Exchanges:
        responses = self._texts(rows, self.column, "assistant")
        if not self.prompt_column:
            return Exchanges(rows, [""] * len(rows), responses)
        return Exchanges(rows, self._texts(rows, self.prompt_column, "user"), responses)

    def _paired_by_role(self, chunks: Iterator[Exchanges]) -> Iterator[Exchanges]:
        """Where each row is one message, keep the model's as responses, with the user's last one as their prompt."""
        question = ""
        for chunk in chunks:
            for position, cell in enumerate(chunk.rows[self._role_column]):
                role = role_name(cell)
                if role == "user":
                    question = chunk.responses[position]
                if role in _NOT_THE_MODEL:
                    chunk.responses[position] = ""
                if not chunk.prompts[position]:
                    chunk.prompts[position] = question
            yield chunk

    def _from_conversations(self, rows: pd.DataFrame) -> Exchanges:
        turns: list[_Turn] = []
        for number, cell in rows[self.column].items():
            turns += _turns(number, self._messages(cell, number))
        added = pd.DataFrame(turns, columns=_Turn._fields, dtype=object)
        repeated = rows.loc[list(added["row_number"])].rename(columns=self._renamed)
        for name in _TURN_COLUMNS:
            repeated[name] = added[name].to_numpy()
        return Exchanges(repeated, list(repeated["prompt"]), list(repeated["response"]))

    def _texts(self, rows: pd.DataFrame, column: str, role: str) -> list[str]:
        """Give each cell's text. Of a cell that holds messages, that is the last one in this role."""
        texts = []
        for number, cell in rows[column].items():
            if _roles(cell) & {"user", "assistant"}:
                texts.append(last_said(self._messages(cell, number), role))
            elif isinstance(native(cell), dict):
                raise VoiceswitchError(f"{self.table.place(number)}: '{column}' is not text. Name a column of text.")
            else:
                texts.append(content_text(cell))
        return texts

    def _messages(self, cell: Any, number: int) -> list[Message]:
        try:
            return parse_messages(cell)
        except VoiceswitchError as error:
            raise VoiceswitchError(f"{self.table.place(number)}: {error}") from error


def _response_column(names: list[str], asked_for: str | None, path: Path | str) -> str:
    conversations = find_column(names, MESSAGES, path)
    if asked_for:
        return named_column(names, asked_for, path)
    # Beside a conversation, a column called "text" is usually the same conversation written out.
    usual_names = SPECIFIC_RESPONSE if conversations else RESPONSE
    found = find_column(names, usual_names, path, "Pass --column.") or conversations
    if found is None:
        raise VoiceswitchError(
            f"Cannot tell which column of {path} holds the responses. Pass --column with one of {names}."
        )
    return found


def _prompt_column(names: list[str], asked_for: str | None, response_column: str, path: Path | str) -> str | None:
    if asked_for:
        return named_column(names, asked_for, path)
    others = [name for name in names if name != response_column]
    return find_column(others, (*PROMPT, *MESSAGES), path, "Pass --prompt-column.")


def _turns(row_number: int, messages: list[Message]) -> list[_Turn]:
    """Pair each of the assistant's messages with the user's last one before it."""
    turns: list[_Turn] = []
    question = ""
    for message in messages:
        if message.role == "user":
            question = message.content
        elif message.role == "assistant":
            turns.append(_Turn(row_number, len(turns) + 1, question, message.content))
    if not turns:  # it keeps its row, with nothing to label
        turns.append(_Turn(row_number, None, question, ""))
    return turns


def _roles(cell: Any) -> set[str]:
    """Tell who speaks in a cell: nobody, if it is text that only looks like JSON."""
    is_list = isinstance(native(cell), list)
    looks_like_list = isinstance(cell, str) and cell.startswith("[")
    if not is_list and not looks_like_list:
        return set()
    try:
        return {message.role for message in parse_messages(cell)}
    except VoiceswitchError:
        return set()


def read_labelled(path: Path | str, label: str, column: str | None = None) -> pd.DataFrame:
    """Read the `prompt`, `response` and whole-number `value` of each row that has both a response and this label."""
    transcripts = Transcripts(path, column)
    label_column = named_column(transcripts.columns, label, path)
    levels = label_levels(label_column)
    labelled = []
    for rows, prompts, responses in transcripts.chunks():
        for number, cell, prompt, response in zip(rows.index, rows[label_column], prompts, responses, strict=True):
            value = label_value(cell, label_column, levels, transcripts.table.place(number))
            if value is not None and response.strip():
                labelled.append((prompt, response, value))
    if not labelled:
        raise VoiceswitchError(f"No row of {path} has both a response and a value for '{label}'. Fill some in.")
    return pd.DataFrame(labelled, columns=["prompt", "response", "value"])
