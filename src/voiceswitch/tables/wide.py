"""Tables with a set of columns for each model, such as `gpt4_response`, `gpt4_rating`, `claude_response`..."""

import re
from collections.abc import Sequence

_OWNER_FIRST = re.compile(r"(?P<owner>.+)[ _.-](?P<what>[^ _.-]+)")  # gpt4_response
_OWNER_LAST = re.compile(r"(?P<what>[^ _.-]+)[ _.-](?P<owner>.+)")  # response_a


def sibling_columns(names: Sequence[str], responses: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each column of responses, the columns that belong with it, by the name that they share: `rating`."""
    siblings: dict[str, dict[str, str]] = {column: {} for column in responses}
    for pattern, template in ((_OWNER_FIRST, "{}[ _.-](.+)"), (_OWNER_LAST, "(.+)[ _.-]{}")):
        matches = [match for column in responses if (match := pattern.fullmatch(column))]
        if len(matches) < len(responses) or len({match["what"] for match in matches}) > 1:
            continue
        owned = [_owned(names, template.format(re.escape(match["owner"]))) for match in matches]
        for what, name in owned[0].items():
            is_free = what not in (*names, "response", "turn") and name not in responses
            if is_free and all(what in own for own in owned):
                for column, own in zip(responses, owned, strict=True):
                    siblings[column][what] = own[what]
    return siblings


def have_one_owner(responses: str, other: str) -> bool:
    """Whether two columns are the same model's, as `gpt4_response` and `gpt4_rating` are."""
    for pattern in (_OWNER_FIRST, _OWNER_LAST):
        first, second = pattern.fullmatch(responses), pattern.fullmatch(other)
        if first and second and first["owner"] == second["owner"] and first["what"] != second["what"]:
            return True
    return False


def _owned(names: Sequence[str], pattern: str) -> dict[str, str]:
    return {match[1]: name for name in names if (match := re.fullmatch(pattern, name))}
