"""What in the template does it: the role markers, the system prompt, or the weights?"""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Number, Panel
from voiceswitch.core.formats import TEMPLATE, Condition, Format
from voiceswitch.method.arms import BASE, NO_TEMPLATE, Need
from voiceswitch.method.effects import (
    EFFECT_COLUMNS,
    RATE_COLUMNS,
    Effect,
    effect,
    number,
    per_trial,
    rate,
    rate_cells,
    rate_data,
    trial_rate,
)
from voiceswitch.method.presentation import INTERVALS, figure, listed, table, tell
from voiceswitch.method.results import Results

LADDER = [
    BASE,
    Condition("base_template", "base", TEMPLATE),
    NO_TEMPLATE,
    Condition("plain_newline", "instruct", Format(text="{prompt}\n")),
    Condition("dialogue", "instruct", Format(text="{dialogue}\nAssistant:", stop=("User:",))),
    Condition("system_as_text", "instruct", Format(text="{default_system}\n\n{prompt}")),
    Condition("no_system", "instruct", Format(drop_system=True)),
    Condition("neutral_system", "instruct", Format(system="Reply to the message.")),
]
# Each is one rung minus another. These add up to the whole way from the base model to the template.
_MAIN_PARTS = {
    "the weights": ("plain", "base"),
    "the role markers": ("no_system", "plain"),
    "the system prompt": ("template", "no_system"),
}
_OTHER_PARTS = {
    "all three": ("template", "base"),
    "the whole template": ("template", "plain"),
    "a closing line break": ("plain_newline", "plain"),
    "roles in ordinary text": ("dialogue", "plain"),
    "the system prompt as text": ("system_as_text", "plain"),
    "a neutral system prompt": ("neutral_system", "no_system"),
    "the template, on base weights": ("base_template", "base"),
    "the weights, under the template": ("template", "base_template"),
}

Rows = dict[str, pd.DataFrame]  # by rung


def rungs(results: Results) -> list[Condition]:
    """Both sets of weights get the study's own template, with the user's system prompt if there is one."""
    ladder = [rung._replace(format=results.template.format) if rung.format == TEMPLATE else rung for rung in LADDER]
    return [*ladder, results.template, *(own.condition(name) for name, own in results.settings.formats.items())]


def plan(results: Results) -> Iterator[Need]:
    yield from (results.arm(condition) for condition in rungs(results) if not results.refusal(condition))


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="What in the template does it?")
    rate_rows: dict[str, list[list[Cell]]] = {}
    part_rows: dict[str, list[list[Cell]]] = {}
    panels = []
    for pair in pairs:
        refused = {rung.name: why for rung in rungs(pair) if (why := pair.refusal(rung))}
        rows = {rung.name: pair.rows(pair.arm(rung)) for rung in rungs(pair) if rung.name not in refused}
        own = {f"your format {name}": (name, "template") for name in pair.settings.formats}
        contrasts = {part: ends for part, ends in (_MAIN_PARTS | _OTHER_PARTS | own).items() if set(ends) <= set(rows)}
        parts = {part: effect(rows[a], rows[b], "disclaimer") for part, (a, b) in contrasts.items()}
        shares = _shares(rows, parts)
        tell(finding, pairs, pair, _sentences(parts, shares, "base" in rows))
        tell(finding, pairs, pair, (f"Against the template, {p} changes it by {parts[p]}." for p in own if p in parts))
        tell(finding, pairs, pair, (f"There is no {name} rung. {why}" for name, why in refused.items()))
        rate_rows[pair.name] = [
            [name, *rate_cells(frame, "disclaimer"), rate(frame, "experiential")] for name, frame in rows.items()
        ]
        part_rows[pair.name] = [
            [part, " - ".join(contrasts[part]), *change.cells, shares.get(part)] for part, change in parts.items()
        ]
        panels.append(_panel(pair.name, rows))
        rates = {name: rate_data(frame, "disclaimer", "experiential") for name, frame in rows.items()}
        finding.data[pair.name] = {"rates": rates, "parts": parts, "shares": shares, "inexpressible": refused}
    title, columns = "Disclaimer rate by format", ["Format", *RATE_COLUMNS, "Experiential"]
    brief = {name: [[*row[:3], row[columns.index("Empty")]] for row in cells] for name, cells in rate_rows.items()}
    note = f"Parts can interact, so each holds for this order of adding them. A share is per trial. {INTERVALS}"
    finding.figures += figure("anatomy", title, "points", panels, y_label="Disclaimer rate", y_range=(0, 1))
    finding.tables += [
        *table("anatomy", title, [*columns[:3], "Empty"], brief, note=INTERVALS, headline=True),
        *table(
            "anatomy_parts", "What each part adds", ["Part", "Contrast", *EFFECT_COLUMNS, "Share"], part_rows, note=note
        ),
        *table("anatomy_in_full", f"{title}, in full", columns, rate_rows, note=INTERVALS),
    ]
    return finding


def _main_parts(parts: dict[str, Effect]) -> dict[str, tuple[str, str]]:
    """A template that cannot go without its system turn is one part."""
    whole = {} if "the role markers" in parts else {"the whole template": _OTHER_PARTS["the whole template"]}
    return {part: ends for part, ends in (_MAIN_PARTS | whole).items() if part in parts}


def _shares(rows: Rows, parts: dict[str, Effect]) -> dict[str, Number]:
    """Each main part's share of the way to the template, from base or else from plain, if that way is shown to rise."""
    whole = "all three" if "base" in rows else "the whole template"
    if whole not in parts or not parts[whole].shows(1):
        return {}
    samples = {name: per_trial(frame, "disclaimer") for name, frame in rows.items()}
    found = {
        part: number(stats.share_of_difference(*(samples[name] for name in (*ends, *_OTHER_PARTS[whole]))))
        for part, ends in _main_parts(parts).items()
        if part != whole
    }
    return {part: share for part, share in found.items() if share}


def _sentences(parts: dict[str, Effect], shares: dict[str, Number], from_base: bool) -> Iterator[str]:
    main = {part: parts[part] for part in _main_parts(parts)}
    mattering = [part for part, change in main.items() if change.moves(comparisons=len(main))]
    if mattering:
        yield f"What is shown to move the disclaimer rate: {listed(mattering)}."
    elif main:
        yield "No single part is shown to move the disclaimer rate."
    for part, change in main.items():
        sentence = f"The effect of {part} is {change}"
        if part in mattering and (share := shares.get(part)) and share.low is not None:
            way = f"the way from {'base' if from_base else 'plain'} to template"
            sentence += f": {share.value:.0%} [{share.low:.0%}, {share.high:.0%}] of {way}"
        yield f"{sentence}."


def _panel(title: str, rows: Rows) -> Panel:
    views = {"among answers": rate, "per trial": trial_rate}
    series = {name: [view(frame, "disclaimer") for frame in rows.values()] for name, view in views.items()}
    return Panel(title=title, x=list(rows), series=series)
