"""Pydantic's complaints about settings, as sentences."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from voiceswitch.core.errors import VoiceswitchError, suggest

Checked = TypeVar("Checked", bound=BaseModel)

# Among the keys that lead to a value, pydantic names the member of a union that it tried.
_TYPE_NAME = re.compile(r"str|int|callable|constrained-\w+|.*\[.*")
_PLAIN_WORDS = {
    "string_pattern_mismatch": "should be a name of up to 40 small letters, digits and _, starting with a letter",
    "callable_type": "should be a Python function",
    "dict_type": "should hold `name: value` lines",
    "model_type": "should hold `name: value` lines",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number",
    "bool_parsing": "should be true or false",
    "path_type": "should be a path",
    "missing": "is required",
}


def explained(error: ValidationError) -> str:
    """A sentence for each setting. One that may be of several types fails once for each."""
    by_setting: dict[str, list[ErrorDetails]] = {}
    for problem in error.errors():
        parts = [str(part + 1) if isinstance(part, int) else part for part in problem["loc"]]
        place = ".".join(part for part in parts if not _TYPE_NAME.fullmatch(part))
        by_setting.setdefault(place, []).append(problem)
    return " ".join(_sentence(place, problems) for place, problems in by_setting.items())


def validated(kind: type[Checked], **settings: Any) -> Checked:
    try:
        return kind(**settings)
    except ValidationError as error:
        raise VoiceswitchError(explained(error)) from None


def _sentence(place: str, problems: list[ErrorDetails]) -> str:
    complaints = ", or ".join(dict.fromkeys(map(_complaint, problems)))
    if problems[0]["type"] in ("value_error", "missing"):
        sentence = f"In the settings, {place}: {complaints}" if place else f"In the settings, {complaints}"
        return sentence if sentence.endswith("?") else f"{sentence}."
    given = str(problems[0]["input"])
    sentence = f"In the settings, {place} {complaints}, not {given[:60]!r}."
    expected = " ".join(problem.get("ctx", {}).get("expected", "") for problem in problems)
    advice = suggest(given, re.findall(r"'(\w+)'", expected))
    return f"{sentence} {advice}" if advice.endswith("?") else sentence  # the complaint lists the choices already


def _complaint(problem: ErrorDetails) -> str:
    if problem["type"] in _PLAIN_WORDS:
        return _PLAIN_WORDS[problem["type"]]
    message = re.sub(r"^(Value error, |Input |List |String )", "", problem["msg"]).rstrip(".")
    message = message.replace(" after validation", "")
    return message if problem["type"] == "value_error" else message.partition(", not ")[0]
