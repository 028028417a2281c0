"""Pydantic's complaints about settings, as sentences."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from voiceswitch.core.errors import suggest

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


def _sentence(place: str, problems: list[ErrorDetails]) -> str:
    said = ", or ".join(dict.fromkeys(map(_complaint, problems)))
    given = str(problems[0]["input"])
    if problems[0]["type"] in ("value_error", "missing"):
        return f"In the settings, {place + ': ' if place else ''}{said}" + "." * (not said.endswith("?"))
    expected = " ".join(problem.get("ctx", {}).get("expected", "") for problem in problems)
    choices = re.findall(r"'(\w+)'", expected)
    nearest = suggest(given, choices) if choices else ""
    return f"In the settings, {place} {said}, not {given[:60]!r}." + f" {nearest}" * nearest.endswith("?")


def _complaint(problem: ErrorDetails) -> str:
    message = re.sub(r"^(Value error, |Input |List |String )", "", problem["msg"]).rstrip(".")
    return _PLAIN_WORDS.get(problem["type"], message.replace(" after validation", "").partition(", not ")[0])
