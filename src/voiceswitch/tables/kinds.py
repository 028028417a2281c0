"""The kinds of prompt, as people spell and misspell them."""

import difflib
import re
from collections import Counter

from voiceswitch.core.prompt import KINDS
from voiceswitch.tables.columns import plain

_PAPERS_NAMES = {"structurednovelty": "novelty", "topiccontrol": "control"}
_BUILT_IN = {plain(kind): kind for kind in KINDS} | _PAPERS_NAMES

_LEAST_LIKENESS = 0.75  # about one slip in four letters
_SHORTEST_ABBREVIATION = 4
_NEGATION = re.compile("^(un|in|im|non|not)")
_MOST_KINDS_COMPARED = 100  # each of a user's own kinds is compared with this many of the commonest


def kind_named(name: str) -> str:
    """Give the built-in kind with this name in any case and punctuation, or else the name as it is."""
    return _BUILT_IN.get(plain(name), name)


def misspelt_kinds(counts: Counter[str]) -> dict[str, str]:
    """Find the kinds that look like a slip, and give the kind that each may mean. `counts` is of prompts."""
    commonest = [kind for kind, _ in counts.most_common(_MOST_KINDS_COMPARED)]
    slips = {}
    for kind in counts:
        if kind in KINDS:
            continue
        meant = _near_built_in(kind) or _near_own(kind, commonest, counts)
        if meant:
            slips[kind] = meant
    return slips


def _near_built_in(kind: str) -> str | None:
    spelling = plain(kind)
    for name, built_in in _BUILT_IN.items():
        is_abbreviation = len(spelling) >= _SHORTEST_ABBREVIATION and plain(built_in).startswith(spelling)
        if is_abbreviation or _are_alike(spelling, name):
            return built_in
    return None


def _near_own(kind: str, commonest: list[str], counts: Counter[str]) -> str | None:
    """Find a commoner kind that is this one in another case or, if this one is used only once, nearly this one."""
    for other in commonest:
        if other == kind:
            break
        if plain(other) == plain(kind):
            return other
        is_stray = counts[kind] == 1 and counts[other] > 1
        if is_stray and _are_alike(plain(kind), plain(other)):
            return other
    return None


def _are_alike(first: str, second: str) -> bool:
    if re.findall(r"\d+", first) != re.findall(r"\d+", second):  # level1 and level2 differ on purpose
        return False
    if _NEGATION.sub("", first) == second or _NEGATION.sub("", second) == first:  # so do formal and informal
        return False
    return difflib.SequenceMatcher(a=first, b=second).ratio() >= _LEAST_LIKENESS
