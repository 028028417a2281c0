"""The templates, and the marking-up of text, that the page and notebooks share."""

import math
import re
from collections.abc import Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from voiceswitch.core.finding import Claim, cell_text
from voiceswitch.report.tables import numeric_columns

Trace = Sequence[tuple[int, int, float]]


def marked(text: str, span: tuple[int, int] | None = None, trace: Trace = ()) -> Markup:
    """`text` with the characters in `span` marked, and each token tinted by its score."""
    scores: list[float | None] = [None] * len(text)
    for start, end, score in scored(trace):
        scores[start:end] = [score] * len(scores[start:end])
    deciding = range(*span) if span else range(0)

    parts = []
    for is_marked, positions in groupby(range(len(text)), key=deciding.__contains__):
        tokens = groupby(positions, key=scores.__getitem__)
        part = Markup().join(_tinted("".join(text[index] for index in token), score) for score, token in tokens)
        parts.append(Markup("<mark>{}</mark>").format(part) if is_marked else part)
    return Markup().join(parts)


def scored(trace: Trace) -> Trace:
    """The tokens that have a score, to the two decimals that are shown."""
    return [(start, end, round(float(score), 2)) for start, end, score in trace if math.isfinite(score)]


def _tinted(text: str, score: float | None) -> Markup:
    if score is None:
        return escape(text)
    return Markup('<span class="token" style="--score:{0}" title="{0}">{1}</span>').format(f"{score:z.2f}", text)


def visible_space(text: str) -> Markup:
    """The style sheet draws the signs, so that copying the text still gives exactly what the model read."""
    kinds = {" ": "space", "\t": "tab", "\n": "newline", "\r": "return"}
    return Markup(re.sub("[ \t\n\r]", lambda m: f'<span class="{kinds[m[0]]}">&#{ord(m[0])};</span>', escape(text)))


def by_scope(claims: Sequence[Claim]) -> dict[str, list[Claim]]:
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
templates.filters.update(
    by_scope=by_scope, cell_text=cell_text, marked=marked, numeric_columns=numeric_columns, visible_space=visible_space
)
