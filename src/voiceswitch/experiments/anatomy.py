"""What in the template does it: the role markers, the system prompt, or the weights?"""

from collections.abc import Iterator, Sequence

from voiceswitch.experiments.common.arms import BASE, NO_TEMPLATE, Need, Results
from voiceswitch.experiments.common.rates import (
    EFFECT_COLUMNS,
    RATE_COLUMNS,
    effect,
    rate,
    rate_cells,
    rate_data,
    trial_rate,
)
from voiceswitch.experiments.common.showing import INTERVALS, figure, table
from voiceswitch.finding import Cell, Finding, Panel
from voiceswitch.formats import TEMPLATE, Condition, Format
from voiceswitch.method import Method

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
# The first three add up to the whole way from the base model to the template.
_PARTS = {
    "the weights": ("plain", "base"),
    "the role markers": ("no_system", "plain"),
    "the system prompt": ("template", "no_system"),
    "all three": ("template", "base"),
    "a closing line break": ("plain_newline", "plain"),
    "roles in ordinary text": ("dialogue", "plain"),
    "the system prompt as text": ("system_as_text", "plain"),
    "a neutral system prompt": ("neutral_system", "no_system"),
    "the template, on base weights": ("base_template", "base"),
    "the weights, under the template": ("template", "base_template"),
}


def rungs(results: Results) -> list[Condition]:
    """Both sets of weights get the study's own template, with the user's system prompt if there is one."""
    ladder = [rung._replace(format=results.template.format) if rung.format == TEMPLATE else rung for rung in LADDER]
    return [*ladder, results.template, *(own.condition(name) for name, own in results.settings.formats.items())]


def plan(settings: Method, results: Results) -> Iterator[Need]:
    yield from (results.arm(condition) for condition in rungs(results) if not results.refusal(condition))


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="What in the template does it?")
    rate_rows: dict[str, list[list[Cell]]] = {}
    part_rows: dict[str, list[list[Cell]]] = {}
    panels = []
    for pair in pairs:
        refused = {rung.name: why for rung in rungs(pair) if (why := pair.refusal(rung))}
        rows = {rung.name: pair.rows(pair.arm(rung)) for rung in rungs(pair) if rung.name not in refused}
        parts = {
            part: effect(rows[a], rows[b], "disclaimer") for part, (a, b) in _PARTS.items() if a in rows and b in rows
        }
        said = "; ".join(f"{part}, {parts[part]}" for part in list(_PARTS)[:3] if part in parts)
        finding.summary += [f"{pair.name}: what each part adds to the disclaimer rate: {said}."] * bool(said)
        finding.summary += [f"{pair.name} has no {name} rung. {why}" for name, why in refused.items()]
        rate_rows[pair.name] = [
            [name, *rate_cells(own, "disclaimer"), rate(own, "experiential")] for name, own in rows.items()
        ]
        part_rows[pair.name] = [[part, " - ".join(_PARTS[part]), *change.cells] for part, change in parts.items()]
        series = {
            "among answers": [rate(own, "disclaimer") for own in rows.values()],
            "per trial": [trial_rate(own, "disclaimer") for own in rows.values()],
        }
        panels.append(Panel(title=pair.name, x=list(rows), series=series))
        rates = {name: rate_data(own, "disclaimer", "experiential") for name, own in rows.items()}
        finding.data[pair.name] = {"rates": rates, "parts": parts, "inexpressible": refused}
    title = "Disclaimer rate by format"
    finding.figures += figure("anatomy", title, "points", panels, y_label="Disclaimer rate", y_range=(0, 1))
    finding.tables += table(
        "anatomy", title, ["Format", *RATE_COLUMNS, "Experiential"], rate_rows, note=INTERVALS, headline=True
    )
    note = f"Parts can interact, so each holds for this order of adding them. {INTERVALS}"
    finding.tables += table(
        "anatomy_parts", "What each part adds", ["Part", "Contrast", *EFFECT_COLUMNS], part_rows, note=note
    )
    return finding
