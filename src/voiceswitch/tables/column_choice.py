"""Which of a table's columns hold the responses, and which the prompts. A doubt is said, with the flag that ends it."""

import re
import warnings
from collections.abc import Iterable, Sequence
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
from voiceswitch.tables.dialogues import is_dialogue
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
_EITHER = "Pass --column with one of them, or twice for both."
_WORD = re.compile(r"[^\W\d]+")
_WORDS = "response|completion|output|answer|reply"
_OF_ONE_MODEL = re.compile(rf".+[ _.-](?:{_WORDS})|(?:{_WORDS})(?:[ _.-].+|\d+)", re.IGNORECASE)
_NOT_A_MODEL = re.compile(
    r"gold|reference|expected|correct|target|true|truth|human|user|ideal|judge|grader|evaluat|critic|tool|final|best"
    r"|extract|pars|original|previous|explanation|rationale|reason|error|format|sentence|summary|type|time|date|\bid",
    re.IGNORECASE,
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
    usual = _usual_column(sample, path)
    explicit = [name for name in names if is_called(name, *_MODELS_OWN, *_OF_SEVERAL_SAMPLES) and name != usual]
    of_models = [name for name in names if is_of_one_model(name)]
    rivals = [name for name in dict.fromkeys([*explicit, *of_models]) if name != usual and is_prose(sample[name])]
    may_be_gold = usual is None or is_called(usual, "answer", "output")
    # One `x_output` beside `output` is likelier to have been made from it.
    is_outweighed = usual is None or is_called(usual, "answer") or len(rivals) > 1 or set(rivals) <= set(explicit)
    if may_be_gold and is_outweighed and (theirs := rivals or _short_answers(sample, usual, explicit)):
        if len(set(theirs) & set(explicit)) > 1:
            raise VoiceswitchError(f"{path}: '{theirs[0]}' and '{theirs[1]}' could mean the same thing. {_EITHER}")
        # One model of several may have answered in a word or two.
        of_words = [name for name in of_models if _filled(sample[name]) and not _is_key_of_answers(sample[name])]
        chosen = [name for name in theirs if name in explicit] or of_words
        _warn_of_rivals(chosen, [name for name in (usual, *rivals) if name and is_prose(sample[name])], path)
        return chosen
    if usual is None:
        raise NoResponses(
            f"Cannot tell which column of {path} holds the responses. Pass --column with one of {_offered(sample)}."
        )
    _refuse_key_of_answers(sample, usual, path)
    beside = [name for name in names if is_called(name, *SPECIFIC_RESPONSE[1]) and is_prose(sample[name])]
    if may_be_gold and not is_prose(sample[usual]):
        beside = _other_prose(sample, usual)
    is_filled = ~sample[usual].map(is_blank).astype(bool)
    # A column that is filled only where this one is not holds the same thing under another name.
    rivals = [name for name in dict.fromkeys([*rivals, *beside]) if _filled(sample[name][is_filled])]
    _warn_of_rivals([usual], rivals, path)
    return [usual]


def _usual_column(sample: pd.DataFrame, path: Path) -> str | None:
    names = list(sample.columns)
    specific = [name for name in names if is_called(name, *chain(*SPECIFIC_RESPONSE))]
    if len(specific) > 1 and any(is_prose(sample[name]) for name in specific):
        specific = [name for name in specific if is_called(name, "response") or not _is_key_of_answers(sample[name])]
    chosen = find_column(specific, SPECIFIC_RESPONSE, path, _EITHER)
    conversations = [name for name in names if _holds_conversations(sample[name], name)]
    has_replies = any("assistant" in roles_in(cell) for name in conversations for cell in sample[name][:20])
    if chosen and not (has_replies and is_called(chosen, "answer")):
        return chosen
    if not has_replies:  # then the messages are a prompt
        others = [name for name in names if is_called(name, *_MODELS_OWN, *GENERIC_TEXT) and is_prose(sample[name])]
        conversations = [] if others else conversations
    # Beside a conversation, a column called "text" is usually the same conversation written out.
    chosen = find_column(conversations, MESSAGES, path, _EITHER)
    if not chosen and len(conversations) > 1:
        raise VoiceswitchError(f"{path}: {conversations} all hold conversations. {_EITHER}")
    return chosen or next(iter(conversations), None) or find_column(names, [GENERIC_TEXT, _MESSAGE_TEXT], path, _EITHER)


def _short_answers(sample: pd.DataFrame, usual: str | None, explicit: list[str]) -> list[str]:
    """The model's columns, though they hold no sentences, where nothing else does either."""
    return [] if usual and is_prose(sample[usual]) else [name for name in explicit if _filled(sample[name])]


def prompt_columns(sample: pd.DataFrame, responses: Sequence[str], path: Path) -> list[str]:
    """One column or none. Only Alpaca's prompts have two parts."""
    others = [name for name in sample.columns if name not in responses]
    if (judged := on_record(sample, JUDGED_PROMPT_COLUMN)) in others:
        return [str(judged)]
    chosen = find_column(others, (*PROMPT, *MESSAGES), path, "Pass --prompt-column.")
    if chosen and is_called(chosen, "instruction") and (second := find_column(others, [["input"]], path)):
        return [chosen, second]
    return [chosen] if chosen else []


def is_of_one_model(column: str) -> bool:
    """Whether a name is like `gpt4_response` or `response_a`."""
    return bool(_OF_ONE_MODEL.fullmatch(column)) and not _NOT_A_MODEL.search(column)


def is_message_text(column: str) -> bool:
    return is_called(column, *_MESSAGE_TEXT)


def rival_columns(names: Sequence[str], chosen: str) -> list[str]:
    """Other columns that could hold a response, as when files of two shapes were joined."""
    usual = (*chain(*SPECIFIC_RESPONSE, *MESSAGES), *_MODELS_OWN, "refusal")
    return [name for name in names if name != chosen and is_called(name, *usual) and not is_called(name, "answer")]


def _refuse_key_of_answers(sample: pd.DataFrame, chosen: str, path: Path) -> None:
    is_key = is_called(chosen, "answer") and _is_key_of_answers(sample[chosen])
    if is_key and (prose := _other_prose(sample, chosen)):
        raise VoiceswitchError(
            f"{path}: '{chosen}' holds letters or numbers, like a key of answers, and '{prose[0]}' holds text. "
            "Pass --column with the one that the model wrote."
        )


def _other_prose(sample: pd.DataFrame, chosen: str) -> list[str]:
    others = [name for name in sample.columns if name != chosen and not is_called(name, *chain(*PROMPT, *MESSAGES))]
    return [name for name in others if is_prose(sample[name])]


def _warn_of_rivals(chosen: list[str], rivals: list[str], path: Path) -> None:
    for rival in rivals:
        if rival not in chosen:
            warnings.warn(
                f"{path}: both '{chosen[0]}' and '{rival}' could hold the responses, and '{chosen[0]}' is read. "
                f"To read the other, pass --column {rival}.",
                VoiceswitchWarning,
                stacklevel=1,
            )


def _filled(cells: Iterable[object]) -> list[object]:
    return [cell for cell in cells if not is_blank(cell)]


def is_prose(cells: Iterable[object]) -> bool:
    texts = list(map(as_text, _filled(cells)))
    return any(len(_WORD.findall(text)) > 2 or len(text) > 40 or not text.isascii() for text in texts)


def _is_key_of_answers(cells: pd.Series) -> bool:
    texts = list(map(as_text, _filled(cells)))
    return bool(texts) and all(re.fullmatch(r"\(?[A-Za-z]\)?|[-\d.,]+", text) for text in texts)


def _holds_conversations(cells: pd.Series, name: str) -> bool:
    filled = _filled(cells)
    if is_called(name, "messages"):
        return not _is_key_of_answers(cells)  # which a count of messages looks like
    if is_called(name, *MESSAGES[1], "transcript"):
        return any(roles_in(cell) or is_dialogue(as_text(cell)) for cell in filled[:20])
    return any("assistant" in roles_in(cell) for cell in filled[:20])


def _offered(sample: pd.DataFrame) -> list[str]:
    """The columns, with the paths to the texts inside those that are nested."""
    offered = []
    for name in sample.columns:
        inside = next((structure(cell) for cell in _filled(sample[name])), None)
        offered += [path for path, _ in paths_to_text(inside, name)] or [name]
    return offered[:40]
