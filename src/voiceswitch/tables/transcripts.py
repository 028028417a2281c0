"""Finding the responses in anyone's table or chat log."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import SELF_REFERENCE, Message
from voiceswitch.tables.cells import label_value, native
from voiceswitch.tables.columns import MESSAGES, PROMPT, RESPONSE, find_column, make_room, named_column
from voiceswitch.tables.messages import content_text, parse_messages, role_name
from voiceswitch.tables.table_file import TableFile

_TURN_COLUMNS = ["turn", "prompt", "response"]


class Transcripts:
    """A table with a response in each row, a conversation in each row, or a message in each row."""

    def __init__(self, path: Path | str, column: str | None = None, prompt_column: str | None = None) -> None:
        self.table = TableFile(path)
        names = self.table.columns
        if not names:
            raise VoiceswitchError(f"{path} is empty. It needs a header row and some responses.")
        conversations = find_column(names, MESSAGES, path)
        # Beside a conversation, a column called "text" is usually the same conversation written out.
        usual = RESPONSE[:-1] if conversations else RESPONSE
        found = named_column(names, column, path) if column else find_column(names, usual, path, "Pass --column.")
        found = found or conversations or find_column(names, RESPONSE, path)
        if found is None:
            raise VoiceswitchError(
                f"Cannot tell which column of {path} holds the responses. Pass --column with one of {names}."
            )
        self.column = found
        self._by_turn = self._holds_conversations(found)
        self._role = find_column(names, [["role"]], path) if find_column([found], RESPONSE[-1:], path) else None
        others = [name for name in names if name != found]
        if prompt_column:
            self.prompt_column: str | None = named_column(names, prompt_column, path)
        else:
            self.prompt_column = find_column(others, (*PROMPT, *MESSAGES), path, "Pass --prompt-column.")
        self._renamed = make_room(names, _TURN_COLUMNS) if self._by_turn else {}
        self.columns = [self._renamed.get(name, name) for name in names] + (_TURN_COLUMNS if self._by_turn else [])

    def chunks(self) -> Iterator[tuple[pd.DataFrame, list[str], list[str]]]:
        """Rows, with the prompt and the response of each. A conversation gives a row for each assistant turn."""
        question = ""
        for rows in self.table.chunks():
            if self._by_turn:
                turns = self._turns(rows)
                yield turns, list(turns["prompt"]), list(turns["response"])
                continue
            responses = self._texts(rows, self.column, "assistant")
            prompts = self._texts(rows, self.prompt_column, "user") if self.prompt_column else [""] * len(rows)
            if self._role:
                for position, role in enumerate(map(role_name, rows[self._role])):
                    if role == "user":
                        question = responses[position]
                    if role in ("user", "system", "tool"):
                        responses[position] = ""
                    prompts[position] = prompts[position] or question
            yield rows, prompts, responses

    def _holds_conversations(self, column: str) -> bool:
        """A list with no user in it is just a response in the form of a message."""
        first = next(self.table.chunks())[column]
        return bool(find_column([column], MESSAGES[:1], column)) or any("user" in _roles(cell) for cell in first)

    def _texts(self, rows: pd.DataFrame, column: str, role: str) -> list[str]:
        texts = []
        for number, cell in rows[column].items():
            if _roles(cell) & {"user", "assistant"}:
                texts.append(_last(self._messages(cell, number), role))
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

    def _turns(self, rows: pd.DataFrame) -> pd.DataFrame:
        turns: list[tuple[int, int | None, str, str]] = []
        for number, cell in rows[self.column].items():
            messages = self._messages(cell, number)
            replies = [position for position, message in enumerate(messages) if message.role == "assistant"]
            for turn, position in enumerate(replies, start=1):
                turns.append((number, turn, _last(messages[:position], "user"), messages[position].content))
            if not replies:  # it keeps its row, with nothing to label
                turns.append((number, None, _last(messages, "user"), ""))
        added = pd.DataFrame(turns, columns=["number", *_TURN_COLUMNS], dtype=object)
        repeated = rows.loc[list(added["number"])].rename(columns=self._renamed)
        return repeated.assign(**{name: added[name].to_numpy() for name in _TURN_COLUMNS})


def _roles(cell: Any) -> set[str]:
    """Who speaks in a cell: nobody, if it is text that only looks like JSON."""
    if isinstance(native(cell), list) or (isinstance(cell, str) and cell.startswith("[")):
        with suppress(VoiceswitchError):
            return {message.role for message in parse_messages(cell)}
    return set()


def _last(messages: Sequence[Message], role: str) -> str:
    return next((message.content for message in reversed(messages) if message.role == role), "")


def read_labelled(path: Path | str, label: str, column: str | None = None) -> pd.DataFrame:
    """The `prompt`, `response` and whole-number `value` of each row that has both a response and this label."""
    transcripts = Transcripts(path, column)
    label_column = named_column(transcripts.columns, label, path)
    levels = 3 if find_column([label_column], [[SELF_REFERENCE]], path) else 2
    labelled = []
    for rows, prompts, responses in transcripts.chunks():
        for (number, cell), prompt, response in zip(rows[label_column].items(), prompts, responses, strict=True):
            value = label_value(cell, label_column, levels, transcripts.table.place(number))
            if value is not None and response.strip():
                labelled.append((prompt, response, value))
    if not labelled:
        raise VoiceswitchError(f"No row of {path} has both a response and a value for '{label}'. Fill some in.")
    return pd.DataFrame(labelled, columns=["prompt", "response", "value"])
