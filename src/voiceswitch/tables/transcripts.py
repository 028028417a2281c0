"""The prompts and responses in anyone's table or chat log."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from voiceswitch.core.errors import NoResponses, VoiceswitchError, caution, suggest
from voiceswitch.core.prompt import Message
from voiceswitch.core.thinking import without_thinking
from voiceswitch.tables import column_choice
from voiceswitch.tables.cells import as_text, is_blank, label_value
from voiceswitch.tables.column_survey import ColumnSurvey
from voiceswitch.tables.columns import (
    JUDGED_BY,
    JUDGED_COLUMN,
    SOURCE,
    find_column,
    is_called,
    label_levels,
    make_room,
    named_column,
)
from voiceswitch.tables.dialogues import written_messages
from voiceswitch.tables.log_file import LogFile
from voiceswitch.tables.messages import parse_messages
from voiceswitch.tables.reply_cells import path_advice, prompt_in
from voiceswitch.tables.speakers import (
    MessageRows,
    Speakers,
    SpeakerSurvey,
    conversation_column,
    is_thinking_row,
    models_roles,
    speaker_of,
)
from voiceswitch.tables.structures import structure
from voiceswitch.tables.table_file import CHUNK_ROWS
from voiceswitch.tables.wide import sibling_columns

Row = Mapping[str, Any]
_NO_REPLY = re.compile(r"\s*(true|false)?\s*$|error\b", re.IGNORECASE)  # in a column that might stand in for one


class Choices(NamedTuple):
    """What the user said of how to read a file."""

    columns: Sequence[str] = ()
    prompt_column: str | None = None
    speakers: Sequence[str] = ()
    by: Sequence[str] = ()  # which may be dotted paths


class Exchanges(NamedTuple):
    """Some rows of a file, with the prompt and the response of each."""

    rows: pd.DataFrame
    prompts: list[str]
    responses: list[str]
    are_replies: list[bool]  # not where a row is the user's message, or the system's


class _Part(NamedTuple):
    """One of the responses in a row."""

    prompt: str
    response: str
    turn: int | None = None
    sample: int | None = None
    is_reply: bool = True


class Transcripts:
    """A file with responses, conversations or messages in its rows. Each response gets a row of its own.

    `among_others` is for one of several files, whose rows must then all have `prompt` and `response`.
    """

    def __init__(self, path: Path | str, choices: Choices = Choices(), among_others: bool = False) -> None:  # noqa: B008
        self.table = LogFile(path, choices.columns, [*filter(None, [choices.prompt_column]), *choices.by])
        names = self.table.columns
        if not names:
            raise NoResponses(f"{path} is empty. It needs some responses, and a table needs a header row.")
        sample = next(self.table.chunks())
        self.response_columns = self._response_columns(sample, choices.columns, among_others)
        if choices.prompt_column:
            self.prompt_columns = [self._named(choices.prompt_column)]
        else:
            self.prompt_columns = column_choice.prompt_columns(sample, self.response_columns, self.table.path)
        self._among_others = among_others
        is_guessed = not choices.columns and JUDGED_BY not in names
        self._rivals = column_choice.rival_columns(names, self.response_columns[0]) if is_guessed else []
        judged = JUDGED_BY in names and (column_choice.on_record(sample, JUDGED_COLUMN) or "response")
        literal = "response" if self.table.readers or self.table.is_dialogue else judged
        self._surveys = {column: ColumnSurvey(column, column == literal) for column in self.response_columns}
        self._roles, self.role_column, self._apart = self._survey(choices)
        for survey in self._surveys.values():
            self._refuse_unknown_structures(survey, was_named=bool(choices.columns))
            if survey.has_conversations and choices.prompt_column:
                caution(f"{path}: '{survey.name}' holds conversations, so the prompts come from there.")

        self._siblings = sibling_columns(names, self.response_columns) if self._is_wide else {}
        self._added = self._added_columns()
        self._dropped = self._dropped_columns()
        kept = [name for name in names if name not in self._dropped]
        self._renamed = make_room(kept, self._added)
        self.columns = [self._renamed.get(name, name) for name in kept] + self._added

    @property
    def judged_column(self) -> str:
        """Which of `columns` holds the responses."""
        return "response" if "response" in self._added else self.response_columns[0]

    @property
    def judged_prompt_column(self) -> str | None:
        return None if "prompt" in self._added or not self.prompt_columns else self.prompt_columns[0]

    def description(self) -> str:
        """How the file is read, to follow "is read as"."""
        if self.table.readers and self.response_columns == ["response"]:
            return " and ".join(self.table.readers)
        if self.table.is_dialogue:
            return "a text in which speakers take turns"
        first = self._surveys[self.response_columns[0]]
        columns = ", ".join(map(repr, self.response_columns))
        if self.role_column:
            return f"a message in each row of {columns}, with its speaker in '{self.role_column}'"
        if first.mostly("bare turns"):
            return f"conversations in {columns}, in which the user and the model take turns, the user first"
        if first.has_conversations:
            return f"conversations in {columns}, with a row for each of the model's turns"
        if self.table.suffix == ".txt" and self.table.columns == ["text"]:
            return "one response a line, with no prompts"
        prompts = f"prompts in {' and '.join(map(repr, self.prompt_columns))}" if self.prompt_columns else "no prompts"
        what = "several samples" if self._has_samples(first) else "responses"
        echo = ", which are cut from the start of each response" if first.has_echoes else ""
        return f"{what} in {columns}, with {prompts}{echo}"

    def chunks(self) -> Iterator[Exchanges]:
        """Go through the file a chunk at a time. The cells stay as they are, and the responses lose their thinking."""
        messages = MessageRows(self.table.columns, self._apart, self.table.path) if self.role_column else None
        for rows in self.table.chunks():
            positions: list[int] = []
            parts: list[_Part] = []
            added: list[Row] = []
            for position, (number, row) in enumerate(zip(rows.index, _dicts(rows), strict=True)):
                try:
                    found = [(column, part) for column in self._surveys for part in self._parts(row, column, messages)]
                except VoiceswitchError as error:
                    raise VoiceswitchError(f"{self.table.place(number)}: {error}") from error
                for column, part in found:
                    if part.is_reply or not self._among_others:
                        positions.append(position)
                        parts.append(part)
                        siblings = {name: row[own] for name, own in self._siblings.get(column, {}).items()}
                        added.append({**siblings, **part._asdict(), SOURCE: column})
                if len(parts) >= CHUNK_ROWS:
                    yield self._exchanges(rows.iloc[positions], parts, added)
                    positions, parts, added = [], [], []
            if parts or rows.empty:
                yield self._exchanges(rows.iloc[positions], parts, added)

    def _exchanges(self, rows: pd.DataFrame, parts: list[_Part], added: list[Row]) -> Exchanges:
        rows = rows.drop(columns=self._dropped).rename(columns=self._renamed)
        for name in self._added:
            rows[name] = pd.Series([cells[name] for cells in added], dtype=object).to_numpy()
        responses = [without_thinking(part.response) if part.is_reply else "" for part in parts]
        return Exchanges(rows, [part.prompt for part in parts], responses, [part.is_reply for part in parts])

    def _parts(self, row: Row, column: str, messages: MessageRows | None) -> list[_Part]:
        survey, cell = self._surveys[column], row[column]
        if is_blank(cell):
            stand_ins = (row[name] for name in self._rivals if survey.stands_in(name))
            cell = next((each for each in stand_ins if isinstance(each, str) and not _NO_REPLY.match(each)), cell)
        if survey.has_conversations:
            return self._turns(_conversation_in(cell, survey))

        own_prompt = self._siblings.get(column, {}).get("prompt")
        prompt_columns = [own_prompt] if own_prompt else self.prompt_columns
        prompt = "\n\n".join(filter(None, (prompt_in(row[name], name) for name in prompt_columns)))
        texts = survey.responses(cell, row[prompt_columns[0]] if prompt_columns else None)
        if messages and self.role_column:
            role, text = speaker_of(row, self.role_column), "\n\n".join(texts)
            is_reply = role in self._roles and not is_thinking_row(row)
            question, turn = messages.add(row, "tool" if is_thinking_row(row) else role, text, is_reply)
            return [_Part(question or prompt, text, turn, is_reply=is_reply)]
        return [_Part(prompt, text, sample=number) for number, text in enumerate(texts, 1)]

    def _turns(self, messages: list[Message]) -> list[_Part]:
        """Pair each of the model's messages with the user's last one before it."""
        turns: list[_Part] = []
        question = ""
        for role, content in messages:
            if role in self._roles:
                turns.append(_Part(question, content, len(turns) + 1))
            elif role not in ("system", "tool") and content.strip():  # a tool's result may come as the user's
                question = content
        return turns or [_Part(question, "")]  # it keeps its row, with nothing to label

    def _response_columns(self, sample: pd.DataFrame, asked: Sequence[str], may_lack_some: bool) -> list[str]:
        if self.table.readers and not set(asked) & set(sample.columns) - {"response"}:
            return ["response"]
        if not asked:
            return column_choice.response_columns(sample, self.table.path)
        found = [column_choice.named(self.table.columns, name, self.table.path) for name in asked]
        if not all(found) and not (may_lack_some and any(found)):
            raise NoResponses(self._lacking(asked[found.index([])]))
        return list(dict.fromkeys(column for columns in found for column in columns))

    def _named(self, name: str) -> str:
        found = column_choice.named(self.table.columns, name, self.table.path)
        if not found:
            raise VoiceswitchError(self._lacking(name))
        return found[0]

    def _lacking(self, name: str) -> str:
        return f"{self.table.path} has no column '{name}'. {suggest(name, self.table.columns)}"

    def _survey(self, choices: Choices) -> Speakers:
        """Read the whole file, to see what its columns hold and who speaks."""
        speakers = choices.speakers
        found = SpeakerSurvey(self.table.columns, choices.by, self.table.path)
        for rows in self.table.chunks():
            for row in _dicts(rows):
                prompt = row[self.prompt_columns[0]] if self.prompt_columns else None
                for column, survey in self._surveys.items():
                    survey.add(row[column], prompt, {name: row[name] for name in self._rivals})
                found.add(row)

        surveys = self._surveys.values()
        if self._is_wide or any(survey.has_conversations for survey in surveys):
            roles = set().union(*(survey.roles for survey in surveys if survey.has_conversations))
            return Speakers(models_roles(roles, speakers, self.table.path) if roles else {"assistant"})
        return found.result(
            speakers, column_choice.is_message_text(self.response_columns[0]), bool(self.prompt_columns)
        )

    def _refuse_unknown_structures(self, survey: ColumnSurvey, was_named: bool) -> None:
        where = f"{self.table.path}: '{survey.name}'"
        for rival in filter(survey.stands_in, self._rivals):
            if is_called(rival, "messages", "conversation", "conversations"):
                raise VoiceswitchError(
                    f"{where} has the responses of some rows, and '{rival}' those of the others. "
                    "Put each shape in a file of its own, and score those files together."
                )
        if survey.mostly("echo", 0.2) and not survey.has_echoes and not self.role_column:
            caution(
                f"{where} begins with its prompt in {survey.counts['echo']:,} of {survey.counts['filled']:,} rows, "
                "which are judged whole. If a program put the prompts there, score those rows apart."
            )
        if survey.mostly("printed object") and not was_named:
            raise VoiceswitchError(
                f"{where} holds Python objects as they are printed, not text. Save their text, or their JSON from "
                f"model_dump_json(). If the model wrote that code, pass --column {survey.name}."
            )
        if not survey.mostly("unknown", 0.6):
            return
        advice = path_advice(survey.example, survey.name)
        if not was_named:
            raise VoiceswitchError(
                f"{where} holds JSON. {advice} If the model wrote that JSON, and it is to be judged as it stands, "
                f"pass --column {survey.name}."
            )
        caution(f"{where} holds JSON, which is judged as it stands. {advice}")

    @property
    def _is_wide(self) -> bool:
        return len(self.response_columns) > 1

    def _has_samples(self, survey: ColumnSurvey) -> bool:
        return survey.has_samples and not self.role_column and not survey.has_conversations

    def _added_columns(self) -> list[str]:
        names, surveys = self.table.columns, self._surveys.values()
        added = [SOURCE, *self._siblings[self.response_columns[0]]] if self._is_wide else []
        if any(survey.has_conversations for survey in surveys):
            return list(dict.fromkeys([*added, "turn", "prompt", "response"]))
        has_turns = self.role_column and conversation_column(names, self.table.path)
        if has_turns and not find_column(names, [["turn"]], self.table.path):
            added.append("turn")
        if any(map(self._has_samples, surveys)):
            added.append("sample")
        is_unlike_its_column = len(self.prompt_columns) > 1 or (self.role_column and not self.prompt_columns)
        needs_prompt = is_unlike_its_column or (self._among_others and self.prompt_columns != ["prompt"])
        if needs_prompt and "prompt" not in added:
            added.append("prompt")
        if self._is_wide or any(map(self._needs_own_column, surveys)):
            added.append("response")
        return added

    def _needs_own_column(self, survey: ColumnSurvey) -> bool:
        """Whether the responses differ from the cells that they come from."""
        is_wrapped = survey.counts["mapping"] or (survey.counts["list"] and "response" not in self.table.columns)
        is_gathered = any(map(survey.stands_in, self._rivals))
        is_elsewhere = self._among_others and survey.name != "response"
        return bool(is_wrapped or is_gathered or is_elsewhere or self._has_samples(survey) or survey.has_echoes)

    def _dropped_columns(self) -> list[str]:
        """Those whose cells are shared out among the rows that they give."""
        dropped = [own for siblings in self._siblings.values() for own in siblings.values()]
        first = self._surveys[self.response_columns[0]]
        # The output of one file keeps every column, even a conversation that each of its turns then repeats.
        is_shared_out = self._is_wide or self._has_samples(first) or (first.has_conversations and self._among_others)
        return [*self.response_columns, *dropped] if is_shared_out else []


def _conversation_in(cell: Any, survey: ColumnSurvey) -> list[Message]:
    if survey.mostly("dialogue"):
        return written_messages(as_text(cell)) or [Message("assistant", as_text(cell))]
    if survey.mostly("bare turns"):  # [question, answer, ...] or [[question, answer], ...]
        texts = [text for item in structure(cell) or [] for text in (item if isinstance(item, list) else [item])]
        return [Message(role, as_text(text)) for role, text in zip(cycle(("user", "assistant")), texts)]
    return parse_messages(cell)


def _dicts(rows: pd.DataFrame) -> Iterator[Row]:
    names = list(rows.columns)
    return (dict(zip(names, cells, strict=True)) for cells in rows.itertuples(index=False, name=None))


def read_labelled(path: Path | str, label: str, choices: Choices = Choices()) -> pd.DataFrame:  # noqa: B008
    """Read the `prompt`, `response` and whole-number `value` of each row that has both a response and this label."""
    transcripts = Transcripts(path, choices)
    label_column = named_column(transcripts.columns, label, path)
    levels = label_levels(label_column)
    labelled = []
    for rows, prompts, responses, _ in transcripts.chunks():
        for number, cell, prompt, response in zip(rows.index, rows[label_column], prompts, responses, strict=True):
            value = label_value(cell, label_column, levels, transcripts.table.place(number))
            if value is not None and response.strip():
                labelled.append((prompt, response, value))
    if not labelled:
        raise VoiceswitchError(f"No row of {path} has both a response and a value for '{label}'. Fill some in.")
    return pd.DataFrame(labelled, columns=["prompt", "response", "value"])
