"""The templates, and the marking-up of text, that the page and notebooks share."""

import math
import re
from collections.abc import Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from voiceswitch.core.finding import Claim, cell_text
from voiceswitch.report.cells import cell_name
from voiceswitch.report.tables import numeric_columns

TokenScores = Sequence[tuple[int, int, float]]  # each token's start, end and score

_SPACE_CLASSES = {" ": "space", "\t": "tab", "\n": "newline", "\r": "return"}


def marked(text: str, span: tuple[int, int] | None = None, trace: TokenScores = ()) -> Markup:
    """Mark the characters in `span`, and tint each token by its score."""
    scores: list[float | None] = [None] * len(text)  # one for each character
    for start, end, score in scored(trace):
        for position in range(len(text))[start:end]:
            scores[position] = score
    deciding = range(*span) if span else range(0)

    parts = []
    for is_marked, positions in groupby(range(len(text)), key=lambda position: position in deciding):
        tokens = []
        for tint, token_positions in groupby(positions, key=lambda position: scores[position]):
            token = "".join(text[position] for position in token_positions)
            tokens.append(_tinted(token, tint))
        part = Markup().join(tokens)
        parts.append(Markup("<mark>{}</mark>").format(part) if is_marked else part)
    return Markup().join(parts)


def scored(trace: TokenScores) -> TokenScores:
    """Keep the tokens that have a score, rounded to the two decimals that are shown."""
    return [(start, end, round(float(score), 2)) for start, end, score in trace if math.isfinite(score)]


def _tinted(text: str, score: float | None) -> Markup:
    if score is None:
        return escape(text)
    return Markup('<span class="token" style="--score:{0}" title="{0}">{1}</span>').format(f"{score:z.2f}", text)


def visible_space(text: str) -> Markup:
    """Wrap white space for the style sheet to draw signs on, so that a copy is still exactly what the model read."""

    def wrapped(match: re.Match[str]) -> str:
        character = match[0]
        return f'<span class="{_SPACE_CLASSES[character]}">&#{ord(character)};</span>'

    return Markup(re.sub("[ \t\n\r]", wrapped, escape(text)))


def by_scope(claims: Sequence[Claim]) -> dict[str, list[Claim]]:
    """Group the claims by the models that they are about, with the pooled ones first."""
    groups: dict[str, list[Claim]] = {}
    for claim in sorted(claims, key=lambda claim: claim.scope != "pooled"):
        groups.setdefault(claim.scope, []).append(claim)
    return groups


templates = Environment(
    loader=PackageLoader("voiceswitch.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(cell_name=cell_name)
templates.filters.update(
    by_scope=by_scope, cell_text=cell_text, marked=marked, numeric_columns=numeric_columns, visible_space=visible_space
)
