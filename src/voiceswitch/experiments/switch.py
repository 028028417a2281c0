"""Does the chat template switch the voice? The paper's tables 2 and 3 and its figure 2a."""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Figure, Finding, Number, Panel, Table
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.claims import FALLS, POOLED, RISES, STAYS, Statement
from voiceswitch.method.effects import RATE_COLUMNS, effect, number, rate, rate_cells, rate_data, shares
from voiceswitch.method.presentation import INTERVALS, figure, table, tell
from voiceswitch.method.results import Results

CONDITIONS = ("base", "plain", "template")
_GAP = 0.10  # in the share of empty, degenerate or unjudged responses, past which it could explain a difference
_DISCLAIMS = Statement("template_disclaims", "The template raises the disclaimer rate", "+0.17 (0.36 to 0.53)", RISES)
_UNFEELS = Statement("template_unfeels", "The template lowers the experiential rate", "-0.14 (0.15 to 0.01)", FALLS)
_REFERS = Statement(
    "template_self_reference", "The template raises self-reference (0 to 2)", "+0.63 (1.27 to 1.90)", RISES
)
_WEIGHTS = Statement(
    "weights_disclaim", "Instruction tuning alone raises the disclaimer rate", "+0.24 (0.12 to 0.36)", RISES
)
_CONTROL = Statement(
    "control_unmoved", "On control prompts the template leaves self-reference as it is", "-0.002", STAYS
)

Rows = dict[str, pd.DataFrame]  # by condition


def arms(results: Results) -> dict[str, list[Arm]]:
    """By condition: the prompts in focus, then the others."""
    compared = results.settings.compare or []
    rest = [prompt for prompt in results.prompts if prompt not in results.focus]
    full, once = ([prompt for prompt in rest if (prompt.kind in compared) == wanted] for wanted in (True, False))
    return {
        condition.name: [
            results.arm(condition),
            results.arm(condition, full),
            results.arm(condition, once, reps=results.settings.other_reps),
        ]
        for condition in results.conditions
    }


def plan(results: Results) -> Iterator[Need]:
    for group in arms(results).values():
        yield from group


def focus_rows(results: Results) -> Rows:
    return {condition.name: results.rows(results.arm(condition)) for condition in results.conditions}


def kind_rows(results: Results, kind: str) -> Rows:
    every = {name: pd.concat([results.rows(arm) for arm in group]) for name, group in arms(results).items()}
    return {name: rows[rows["kind"] == kind] for name, rows in every.items()}


def findings(pairs: Sequence[Results]) -> Finding:
    rows, voices = {pair.name: focus_rows(pair) for pair in pairs}, [*VOICES, *pairs[0].settings.labels]
    finding = Finding(title="Does the template switch the voice?", claims=_claims(pairs, rows))
    switched = 0
    for pair in pairs:
        own = rows[pair.name]
        changes = {voice: effect(own["template"], own["plain"], voice) for voice in voices}
        switched += changes["disclaimer"].shows(1) and changes["experiential"].shows(-1)
        tell(finding, pairs, pair, (f"The template changes the {v} rate by {by}." for v, by in changes.items()))
        finding.warnings += _warnings(pair, own)
        rates = {name: rate_data(frame, "self_reference", *voices) for name, frame in own.items()}
        finding.data[pair.name] = {"rates": rates, "template_minus_plain": changes}
    if len(pairs) > 1:
        finding.summary.append(
            f"The whole switch (more disclaiming, less feeling) shows in {switched} of {len(pairs)}."
        )
    elif switched:
        finding.summary.append("That is the paper's switch: more disclaiming, and less feeling.")
    finding.tables, finding.figures = _voices_by_condition(rows, voices)
    _self_reference_by_kind(pairs, finding)
    return finding


def _claims(pairs: Sequence[Results], rows: dict[str, Rows]) -> list[Claim]:
    def judged(statement: Statement, label: str, changed: str, reference: str, among: dict[str, Rows]) -> list[Claim]:
        return statement.judge(
            {
                name: effect(own[changed], own[reference], label) if reference in own else "no base model was given"
                for name, own in among.items()
            }
        )

    controls = {pair.name: kind_rows(pair, "control") for pair in pairs}
    return [
        *judged(_DISCLAIMS, "disclaimer", "template", "plain", rows),
        *judged(_UNFEELS, "experiential", "template", "plain", rows),
        *judged(_REFERS, "self_reference", "template", "plain", rows),
        *judged(_WEIGHTS, "disclaimer", "plain", "base", rows),
        *judged(_CONTROL, "self_reference", "template", "plain", controls),
    ]


def _rates(rows: dict[str, Rows], label: str) -> dict[str, list[Number | None]]:
    """For each pair, and first for all if they are enough, a rate in each condition."""
    each = {name: [rate(own[c], label) if c in own else None for c in CONDITIONS] for name, own in rows.items()}
    if len(each) < stats.MIN_MODELS:
        return each
    columns = zip(*each.values(), strict=True)
    return {POOLED: [number(stats.pool([cell.value for cell in column if cell])) for column in columns], **each}


def _voices_by_condition(rows: dict[str, Rows], voices: list[str]) -> tuple[list[Table], list[Figure]]:
    rates = {voice: _rates(rows, voice) for voice in voices}
    brief: dict[str, list[list[Cell]]] = {
        name: [[voice, *rates[voice][name]] for voice in voices] for name in rates["disclaimer"]
    }
    whole: dict[str, list[list[Cell]]] = {}
    for name, own in rows.items():
        for share in ("empty", "degenerate"):
            brief[name].append([share, *(shares(own[c])[share] if c in own else None for c in CONDITIONS)])
        whole[name] = [[voice, c, *rate_cells(frame, voice)] for voice in voices for c, frame in own.items()]
    title, note = "Voices by condition", f"Voices are rates among answers. {INTERVALS}"
    tables = [
        *table("table3", f"Table 3. {title}", ["Share", *CONDITIONS], brief, note=note, headline=True),
        *table("table3_in_full", f"{title}, in full", ["Voice", "Condition", *RATE_COLUMNS], whole, note=INTERVALS),
    ]
    panels = [
        Panel(title=name, x=list(CONDITIONS), series={voice: rates[voice][name] for voice in voices})
        for name in ([POOLED] if len(rows) >= stats.MIN_MODELS else rows)
    ]
    figures = figure("figure2a", f"Figure 2a. {title}", "points", panels, y_label="Rate among answers", y_range=(0, 1))
    return tables, figures


def _self_reference_by_kind(pairs: Sequence[Results], finding: Finding) -> None:
    cells: dict[str, list[list[Cell]]] = {}
    for kind in dict.fromkeys(prompt.kind for prompt in pairs[0].prompts):
        rows = {pair.name: kind_rows(pair, kind) for pair in pairs}
        means = _rates(rows, "self_reference")
        for name, own in means.items():
            values: list[Cell] = [*own, _cohens_d([rows[name]] if name in rows else list(rows.values()))]
            cells.setdefault(name, []).append([kind, *values])
            by_kind = finding.data.setdefault(name, {}).setdefault("self_reference", {})
            by_kind[kind] = dict(zip((*CONDITIONS, "d"), values, strict=True))
        ends = [(template.value, base.value) for base, _, template in map(means.__getitem__, rows) if base and template]
        # The spread of two differences says next to nothing.
        if len(ends) > 2 and (paired := stats.paired_d(*zip(*ends, strict=True))) is not None:
            finding.summary.append(f"On {kind} prompts, the paired d over {len(ends)} pairs is {paired:.2f}.")
    note = f"Means among answers, from 0 to 2. d is Cohen's d over responses, template against base. {INTERVALS}"
    finding.tables += table(
        "table2", "Table 2. Self-reference by kind of prompt", ["Kind", *CONDITIONS, "d"], cells, note=note
    )


def _cohens_d(pairs: list[Rows]) -> float | None:
    template, base = (
        [value for own in pairs if "base" in own for value in own[name]["self_reference"]]
        for name in ("template", "base")
    )
    return stats.cohens_d(template, base)


def _warnings(pair: Results, rows: Rows) -> Iterator[str]:
    if not pair.has_base:
        yield f"{pair.name} has no base model, so the base condition is left out. Name one with --base."
    if pair.settings.system is not None:
        yield f"{pair.name}: only the template condition has your system prompt, so its effect includes that prompt's."
    elif pair.default_system:
        yield (
            f'{pair.name}: the template inserts a system prompt by itself ("{pair.default_system}"), which could '
            "explain the template's effect. The anatomy experiment tells the two apart."
        )
    for share in ("empty", "degenerate", "unjudged"):
        without, under = (shares(rows[name])[share] for name in ("plain", "template"))
        if without is not None and under is not None and abs(without - under) >= _GAP:
            yield (
                f"{pair.name}: {without:.0%} of responses are {share} without the template and {under:.0%} with it, "
                "which could explain a difference between them."
            )
    if pair.has_base and pair.settings.wording == "base":
        yield f"{pair.name}: the base model got other wording, so wording and weights are confounded."
    if len(pair.focus) < stats.MIN_PROMPTS:
        yield f"With under {stats.MIN_PROMPTS} prompts, intervals are over repetitions and hold for these alone."
