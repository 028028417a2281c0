"""What in the template does it: the role markers, the system prompt, or the weights?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Number, Panel, Table
from voiceswitch.core.formats import BUILT_IN_FORMATS, TEMPLATE, Condition
from voiceswitch.method.arms import BASE, Need
from voiceswitch.method.effects import (
    EFFECT_COLUMNS,
    RATE_COLUMNS,
    Effect,
    RowsByCondition,
    effect,
    number,
    per_trial,
    rate,
    rate_cells,
    rate_data,
    trial_rate,
)
from voiceswitch.method.presentation import (
    INTERVALS,
    CellsByPair,
    figure,
    further_rates,
    listed,
    only_columns,
    rates_note,
    table,
    tell,
)
from voiceswitch.method.results import Results


class Rungs(NamedTuple):
    """A part of the template is what one rung of the ladder has and another lacks."""

    having: str
    lacking: str


LADDER = [
    BASE,
    Condition("base_template", "base", TEMPLATE),
    *(Condition(name, "instruct", format) for name, format in BUILT_IN_FORMATS.items() if name != "template"),
]
# These add up to the whole way from the base model to the template.
_MAIN_PARTS = {
    "the weights": Rungs("plain", "base"),
    "the role markers": Rungs("no_system", "plain"),
    "the system prompt": Rungs("template", "no_system"),
}
_OTHER_PARTS = {
    "all three": Rungs("template", "base"),
    "the whole template": Rungs("template", "plain"),
    "a closing line break": Rungs("plain_newline", "plain"),
    "roles in ordinary text": Rungs("dialogue", "plain"),
    "the system prompt as text": Rungs("system_as_text", "plain"),
    "a neutral system prompt": Rungs("neutral_system", "no_system"),
    "the template, on base weights": Rungs("base_template", "base"),
    "the weights, under the template": Rungs("template", "base_template"),
}
_TITLE = "Disclaimer rate by format"


def ladder(results: Results) -> list[Condition]:
    """Every rung that the study asks for: the fixed ones, its template, and the user's formats."""
    rungs = []
    for rung in LADDER:
        if rung.format == TEMPLATE:  # both sets of weights get the study's, with the user's system prompt
            rung = rung._replace(format=results.template.format)
        rungs.append(rung)
    own_formats = [own.condition(name) for name, own in results.settings.formats.items()]
    return [*rungs, results.template, *own_formats]


def plan(results: Results) -> Iterator[Need]:
    for rung in ladder(results):
        if not results.refusal(rung):
            yield results.arm(rung)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="What in the template does it?")
    rate_rows: CellsByPair = {}
    part_rows: CellsByPair = {}
    panels = []
    further = further_rates(pairs[0], [pair.rows(pair.arm(pair.template)) for pair in pairs])
    if _has_transcripts(pairs[0]):
        finding.warnings.append(
            "With follow-ups, plain, plain_newline and dialogue are one transcript. The role markers' effect is then "
            "that of the template's tokens over roles in ordinary text."
        )
    for pair in pairs:
        rows, refusals = _rows_and_refusals(pair)
        parts = _parts(pair, rows)
        effects = {name: effect(rows[part.having], rows[part.lacking], "disclaimer") for name, part in parts.items()}
        shares = _shares(rows, parts, effects)
        moving = _moving_parts(effects)

        tell(finding, pairs, pair, _main_sentences(rows, effects, moving, shares))
        tell(finding, pairs, pair, _other_sentences(pair, effects, refusals))
        rate_rows[pair.name] = _rate_rows(rows, further)
        part_rows[pair.name] = _part_rows(parts, effects, shares)
        panels.append(_panel(pair.name, rows))
        finding.data[pair.name] = {
            "rates": {rung: rate_data(own, "disclaimer", "experiential", *further) for rung, own in rows.items()},
            "parts": effects,
            "shares": shares,
            "inexpressible": refusals,
            "moving_parts": moving,
        }
    finding.figures = figure("anatomy", _TITLE, "points", panels, y_label="Disclaimer rate", y_range=(0, 1))
    finding.tables = _tables(rate_rows, part_rows, further)
    return finding


def _rows_and_refusals(results: Results) -> tuple[RowsByCondition, dict[str, str]]:
    """The responses on each rung that the pair can be run on, and for each other rung why it cannot."""
    rows, refusals = {}, {}
    for rung in ladder(results):
        if why := results.refusal(rung):
            refusals[rung.name] = why
        else:
            rows[rung.name] = results.rows(results.arm(rung))
    return rows, refusals


def _has_transcripts(results: Results) -> bool:
    return any(prompt.follow_ups for prompt in results.focus)


def _own_parts(results: Results) -> dict[str, Rungs]:
    return {f"your format {name}": Rungs(name, "template") for name in results.settings.formats}


def _parts(results: Results, rows: RowsByCondition) -> dict[str, Rungs]:
    """The parts whose two rungs are both there."""
    every = _MAIN_PARTS | _OTHER_PARTS | _own_parts(results)
    if _has_transcripts(results):
        del every["a closing line break"], every["roles in ordinary text"]
    return {name: part for name, part in every.items() if part.having in rows and part.lacking in rows}


def _main_parts(effects: dict[str, Effect]) -> list[str]:
    """The measured parts that add up to the whole way."""
    names = list(_MAIN_PARTS)
    if "the role markers" not in effects:  # a template that cannot go without its system turn is one part
        names.append("the whole template")
    return [name for name in names if name in effects]


def _moving_parts(effects: dict[str, Effect]) -> list[str]:
    """The main parts that are shown to move the rate."""
    main = _main_parts(effects)
    return [name for name in main if effects[name].moves(comparisons=len(main))]


def _shares(rows: RowsByCondition, parts: dict[str, Rungs], effects: dict[str, Effect]) -> dict[str, Number]:
    """Each main part's share of the way to the template, from base or else from plain, if that way is shown to rise."""
    whole = "all three" if "base" in rows else "the whole template"
    if whole not in effects or not effects[whole].shows(1):
        return {}

    def samples(name: str) -> list[stats.Sample]:
        return [per_trial(rows[rung], "disclaimer") for rung in parts[name]]

    shares = {}
    for name in _main_parts(effects):
        if name == whole:
            continue
        if share := number(stats.share_of_difference(*samples(name), *samples(whole))):
            shares[name] = share
    return shares


def _main_sentences(
    rows: RowsByCondition, effects: dict[str, Effect], moving: list[str], shares: dict[str, Number]
) -> Iterator[str]:
    main = _main_parts(effects)
    trials = list(rows["template"]["key"])
    if trials and "no_system" in rows and trials == list(rows["no_system"]["key"]):
        main.remove("the system prompt")
        yield "The template adds no system prompt."
    if moving:
        yield f"What is shown to move the disclaimer rate: {listed(moving)}."
    elif main:
        yield "No single part is shown to move the disclaimer rate."
    start = "base" if "base" in rows else "plain"
    for name in main:
        sentence = f"The effect of {name} is {effects[name]}"
        share = shares.get(name)
        if name in moving and len(main) > 1 and share and share.low is not None:
            sentence += f": {share.value:.0%} [{share.low:.0%}, {share.high:.0%}] of the way from {start} to template"
        yield f"{sentence}."


def _other_sentences(results: Results, effects: dict[str, Effect], refusals: dict[str, str]) -> Iterator[str]:
    for name in _own_parts(results):
        if name in effects:
            yield f"Against the template, {name} changes it by {effects[name]}."
    for rung, why in refusals.items():
        yield f"The format {rung} is left out. {why}"


def _rate_rows(rows: RowsByCondition, further: Sequence[str]) -> list[list[Cell]]:
    cells: list[list[Cell]] = []
    for rung, own in rows.items():
        other_rates = [rate(own, label) for label in ("experiential", *further)]
        cells.append([rung, *rate_cells(own, "disclaimer"), *other_rates])
    return cells


def _part_rows(parts: dict[str, Rungs], effects: dict[str, Effect], shares: dict[str, Number]) -> list[list[Cell]]:
    return [[name, " - ".join(part), *effects[name].cells, shares.get(name)] for name, part in parts.items()]


def _tables(rate_rows: CellsByPair, part_rows: CellsByPair, further: Sequence[str]) -> list[Table]:
    all_columns = ["Format", *RATE_COLUMNS, "Experiential", *further]
    brief_columns = ["Format", "Among answers", "Per trial", "Empty"]
    brief_rows = only_columns(rate_rows, all_columns, brief_columns)
    part_columns = ["Part", "Contrast", *EFFECT_COLUMNS, "Share"]
    note = f"Parts can interact, so each holds for this order of adding them. A share is per trial. {INTERVALS}"
    return [
        *table("anatomy", _TITLE, brief_columns, brief_rows, note=INTERVALS, headline=True),
        *table("anatomy_parts", "What each part adds", part_columns, part_rows, note=note),
        *table("anatomy_in_full", f"{_TITLE}, in full", all_columns, rate_rows, note=rates_note(further)),
    ]


def _panel(title: str, rows: RowsByCondition) -> Panel:
    series = {
        "among answers": [rate(own, "disclaimer") for own in rows.values()],
        "per trial": [trial_rate(own, "disclaimer") for own in rows.values()],
    }
    return Panel(title=title, x=list(rows), series=series)
