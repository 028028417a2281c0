"""Which of a table's columns hold the responses, and which the prompts. A doubt is said, with the flag that ends it."""

import re
import warnings
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

import pandas as pd

from voiceswitch.core.errors import NoResponses, VoiceswitchError, VoiceswitchWarning
from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.columns import (
    GENERIC_TEXT,
    JUDGED_BY,
    JUDGED_COLUMN,
    JUDGED_PROMPT_COLUMN,
    MESSAGES,
    PROMPT,
    SPECIFIC_RESPONSE,
    find_column,
    is_called,
)
from voiceswitch.tables.dotted import normal_path
from voiceswitch.tables.messages import roles_in
from voiceswitch.tables.structures import paths_to_text, structure

# A data set's own answers often stand beside a model's, under one of the usual names.
_MODELS_OWN = (
    *SPECIFIC_RESPONSE[2],
    *("model_answer", "model_completion", "llm_response", "llm_output", "llm_answer", "ai_response"),
    *("generated", "generated_answer", "generated_response", "generated_output", "prediction", "pred"),
)
_OF_SEVERAL_SAMPLES = ("completions", "outputs", "generations", "samples", "predictions", "replies")
_MESSAGE_TEXT = (*GENERIC_TEXT, "message", "value", "utterance")
_WORDS = "response|completion|output|answer|reply"
_OF_ONE_MODEL = re.compile(rf".+[ _.-](?:{_WORDS})|(?:{_WORDS})[ _.-]?(?:[a-z]|\d+)", re.IGNORECASE)
_NOT_A_MODEL = re.compile(
    "gold|reference|expected|correct|target|true|truth|human|user|ideal|judge|grader", re.IGNORECASE
)


def named(names: Sequence[str], asked: str, where: object) -> list[str]:
    """The columns that a name, a dotted path or a pattern such as `*_response` stands for."""
    if asked in names:
        return [asked]
    if normal_path(asked) in names:
        return [normal_path(asked)]
    if "*" in asked:
        return [name for name in names if fnmatchcase(name, asked)]
    found = find_column(names, [[asked]], where)
    return [found] if found else []


def on_record(sample: pd.DataFrame, column: str) -> str | None:
    """What a scored file says of how it was read."""
    return next((as_text(cell) for cell in sample.get(column, []) if not is_blank(cell)), None)


def response_columns(sample: pd.DataFrame, path: Path) -> list[str]:
    """Choose by the columns' names and, between several, by what the first rows hold."""
    names = list(sample.columns)
    if JUDGED_BY in names and (judged := on_record(sample, JUDGED_COLUMN) or "response") in names:
        return [judged]
    conversations = [name for name in names if _holds_conversations(sample[name], name)]
    groups = [SPECIFIC_RESPONSE[0], _MODELS_OWN, (*SPECIFIC_RESPONSE[1], *_OF_SEVERAL_SAMPLES)]
    candidates = [name for group in groups for name in names if is_called(name, *group)]
    if len(candidates) > 1:
        candidates = [name for name in candidates if _is_prose(sample[name])] or candidates
    if of_models := _of_models(sample, candidates):
        return of_models
    if candidates:
        chosen = find_column(candidates, groups, path, "Pass --column with one of them, or twice for both.")
        assert chosen
        _warn_of_rivals(sample, chosen, [name for name in candidates if name != chosen], path)
        return [chosen]
    # Beside a conversation, a column called "text" is usually the same conversation written out.
    chosen = find_column(conversations, MESSAGES, path, "Pass --column.")
    if not chosen and len(conversations) > 1:
        raise VoiceswitchError(f"{path}: {conversations} all hold conversations. Pass --column, once for each to read.")
    chosen = chosen or next(iter(conversations), None)
    chosen = chosen or find_column(names, [GENERIC_TEXT, _MESSAGE_TEXT], path, "Pass --column.")
    if chosen is None:
        raise NoResponses(
            f"Cannot tell which column of {path} holds the responses. Pass --column with one of {_offered(sample)}."
        )
    return [chosen]


def prompt_columns(sample: pd.DataFrame, responses: Sequence[str], path: Path) -> list[str]:
    """One column or none. Only Alpaca's prompts have two parts."""
    others = [name for name in sample.columns if name not in responses]
    if (judged := on_record(sample, JUDGED_PROMPT_COLUMN)) in others:
        return [str(judged)]
    chosen = find_column(others, (*PROMPT, *MESSAGES), path, "Pass --prompt-column.")
    if chosen and is_called(chosen, "instruction") and (second := find_column(others, [["input"]], path)):
        return [chosen, second]
    return [chosen] if chosen else []


def is_message_text(column: str) -> bool:
    return is_called(column, *_MESSAGE_TEXT)


def rival_columns(names: Sequence[str], chosen: str) -> list[str]:
    """Other columns that could hold a response, as when files of two shapes were joined."""
    usual = (*chain(*SPECIFIC_RESPONSE, *MESSAGES), *_MODELS_OWN, "refusal")
    return [name for name in names if name != chosen and is_called(name, *usual) and not is_called(name, "answer")]


def _of_models(sample: pd.DataFrame, candidates: list[str]) -> list[str]:
    """A column for each of several models, as in `gpt4_response` and `claude_response`."""
    if any(not is_called(name, "answer") for name in candidates):
        return []
    found = [name for name in sample.columns if _OF_ONE_MODEL.fullmatch(name) and not _NOT_A_MODEL.search(name)]
    found = [name for name in found if _is_prose(sample[name])]
    is_beside_prose = any(_is_prose(sample[name]) for name in candidates)
    return found if len(found) > 1 or not is_beside_prose else []


def _warn_of_rivals(sample: pd.DataFrame, chosen: str, rivals: list[str], path: Path) -> None:
    if not rivals and is_called(chosen, "answer") and _is_key_of_answers(sample[chosen]):
        others = [name for name in sample.columns if name != chosen and not is_called(name, *chain(*PROMPT))]
        if prose := [name for name in others if _is_prose(sample[name])]:
            raise VoiceswitchError(
                f"{path}: '{chosen}' holds letters or numbers, like a key of answers, and '{prose[0]}' holds text. "
                "Pass --column with the one that the model wrote."
            )
    for rival in rivals:
        warnings.warn(
            f"{path}: both '{chosen}' and '{rival}' could hold the responses, and '{chosen}' is read. "
            f"To read the other, pass --column {rival}.",
            VoiceswitchWarning,
            stacklevel=1,
        )


def _filled(cells: pd.Series) -> list[object]:
    return [cell for cell in cells if not is_blank(cell)]


def _is_prose(cells: pd.Series) -> bool:
    texts = list(map(as_text, _filled(cells)))
    return any(len(text.split()) > 2 or len(text) > 40 for text in texts)


def _is_key_of_answers(cells: pd.Series) -> bool:
    texts = list(map(as_text, _filled(cells)))
    return bool(texts) and all(re.fullmatch(r"\(?[A-Za-z]\)?|[-\d.,]+", text) for text in texts)


def _holds_conversations(cells: pd.Series, name: str) -> bool:
    filled = _filled(cells)
    if is_called(name, "messages"):
        return True
    return any(
        roles_in(cell) if is_called(name, *MESSAGES[1]) else "assistant" in roles_in(cell) for cell in filled[:20]
    )


def _offered(sample: pd.DataFrame) -> list[str]:
    """The columns, with the paths to the texts inside those that are nested."""
    offered = []
    for name in sample.columns:
        inside = next((structure(cell) for cell in _filled(sample[name])), None)
        offered += [path for path, _ in paths_to_text(inside, name)] or [name]
    return offered[:40]
