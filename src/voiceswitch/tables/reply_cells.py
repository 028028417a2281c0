"""The responses and the prompt that a cell holds, whatever a program wrapped them in."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.cells import as_text, native
from voiceswitch.tables.messages import (
    are_parts,
    content_text,
    last_said,
    parse_message,
    parse_messages,
    role_of,
    roles_in,
)
from voiceswitch.tables.structures import dig, paths_to_text, structure

_WRAPPERS = ("response", "result", "body", "message")  # what a log puts around an API's reply


def api_reply(value: Any) -> Mapping[str, Any] | None:
    """The reply of OpenAI's or Anthropic's API that this is, or that it wraps."""
    if not isinstance(value, Mapping):
        return None
    choices = value.get("choices")
    if isinstance(choices, list) and choices and all(_is_choice(choice) for choice in choices):
        return value
    if isinstance(value.get("output"), list) and (value.get("object") == "response" or _has_items(value["output"])):
        return value
    if value.get("type") == "message" and value.get("role") == "assistant":
        return value
    return next(filter(None, (api_reply(value.get(key)) for key in _WRAPPERS)), None)


def _is_choice(choice: Any) -> bool:
    """A multiple-choice question has choices too."""
    is_completion = isinstance(choice, Mapping) and "text" in choice and "finish_reason" in choice
    return is_completion or isinstance(dig(choice, "message"), Mapping)


def _has_items(output: list[Any]) -> bool:
    return any(dig(item, "type") == "message" for item in output)


def texts_of_reply(reply: Mapping[str, Any]) -> list[str]:
    """One text for each sample in an API's reply."""
    if reply.get("choices"):
        return [_choice_text(choice) for choice in reply["choices"]]
    if isinstance(reply.get("output"), list):
        return ["\n\n".join(filter(None, (message.content for message in parse_messages(reply["output"]))))]
    return [parse_message(reply).content]


def _choice_text(choice: Mapping[str, Any]) -> str:
    if isinstance(choice.get("message"), Mapping):
        return parse_message({"role": "assistant", "content": None, **choice["message"]}).content
    return as_text(choice.get("text"))


def is_wrapping(value: Any) -> bool:
    """Whether a structure is a program's. Any other, where it is written out as text, may be the model's own answer."""
    if isinstance(value, list):
        return bool(roles_in(value) & {"user", "assistant"}) or are_parts(value) or any(map(is_wrapping, value[:1]))
    return bool(api_reply(value)) or (role_of(value) == "assistant" and "content" in value)


def responses_in(cell: Any, column: str, is_structured: bool = False) -> list[str]:
    """One text for each sample. `is_structured` says that the column's texts are structures that were written out."""
    value = structure(cell)
    if value is None or not isinstance(cell, str):
        return [as_text(cell)] if value is None else _responses_in_structure(value, column)
    if is_structured:
        return _responses_in_structure(value, column)
    with suppress(VoiceswitchError):  # among prose, what only resembles a program's wrapping is the model's own JSON
        if is_wrapping(value) and any(texts := _responses_in_structure(value, column)):
            return texts
    return [cell]


def _responses_in_structure(value: list[Any] | dict[str, Any], column: str) -> list[str]:
    if isinstance(value, dict):
        return _responses_in_mapping(value, column)
    if "user" in roles_in(value):
        return [last_said(parse_messages(value), "assistant")]
    if roles_in(value):
        replies = [message.content for message in parse_messages(value) if message.role == "assistant"]
        return list(filter(None, replies)) or [""]
    if any(dig(part, "type") or dig(part, "thought") for part in value) and not api_reply(value[0]):
        return [content_text(value)]
    texts = []
    for sample in value:
        is_mapping = isinstance(sample, dict)
        texts += _responses_in_mapping(sample, column, is_sample=True) if is_mapping else responses_in(sample, column)
    return texts or [""]


def _responses_in_mapping(value: dict[str, Any], column: str, is_sample: bool = False) -> list[str]:
    if reply := api_reply(value):
        return texts_of_reply(reply)
    if _is_choice(value):
        return [_choice_text(value)]
    if role_of(value) == "assistant":
        return [parse_message(value).content]
    if value.keys() == {"error"}:  # a request that failed
        return [""]
    if are_parts([value]) or (is_sample and isinstance(value.get("text"), str)):
        return [content_text([value])]
    raise VoiceswitchError(f"'{column}' is not text. {path_advice(value, column)}")


def path_advice(value: Any, column: str, flag: str = "--column") -> str:
    texts = dict(paths_to_text(value, column))
    if not texts.keys() - {column}:
        return f"Give {flag} a column of text."
    return f"Give {flag} the dotted path to the text, such as {max(texts, key=lambda path: len(texts[path]))}."


def prompt_in(cell: Any, column: str) -> str:
    """The cell's text. Of a conversation, that is the user's last message."""
    value = structure(cell)
    if roles_in(value) & {"user", "assistant", "system"}:
        return last_said(parse_messages(value), "user")
    if not isinstance(native(cell), Mapping):
        return content_text(cell)
    if role_of(value):
        return parse_message(value).content
    if isinstance(value, dict) and roles_in(value.get("messages")):
        return prompt_in(value["messages"], column)
    raise VoiceswitchError(f"'{column}' is not text. {path_advice(value, column, '--prompt-column')}")
