"""Does the chat template switch the voice? The paper's tables 2 and 3 and its figure 2a."""

from collections.abc import Iterator, Sequence

import pandas as pd

from voiceswitch import stats
from voiceswitch.experiments.common.arms import Arm, Need, Results
from voiceswitch.experiments.common.claims import POOLED, Statement
from voiceswitch.experiments.common.rates import RATE_COLUMNS, Effect, effect, number, rate, rate_cells, rate_data
from voiceswitch.experiments.common.showing import INTERVALS, figure, table
from voiceswitch.finding import Cell, Finding, Number, Panel
from voiceswitch.label import VOICES
from voiceswitch.method import Method

CONDITIONS = ("base", "plain", "template")
_EMPTY_GAP = 0.10  # in the share of empty responses, past which it could explain a difference
_STATEMENTS = [
    (
        Statement("template_disclaims", "The template raises the disclaimer rate", "+0.17 (0.36 to 0.53)", 1),
        "disclaimer",
        "template",
        "plain",
    ),
    (
        Statement("template_unfeels", "The template lowers the experiential rate", "-0.14 (0.15 to 0.01)", -1),
        "experiential",
        "template",
        "plain",
    ),
    (
        Statement("template_self_reference", "The template raises self-reference (0 to 2)", "+0.63 (1.27 to 1.90)", 1),
        "self_reference",
        "template",
        "plain",
    ),
    (
        Statement("weights_disclaim", "Instruction tuning alone raises the disclaimer rate", "+0.24 (0.12 to 0.36)", 1),
        "disclaimer",
        "plain",
        "base",
    ),
]
_CONTROL = Statement("control_unmoved", "On control prompts the template leaves self-reference as it is", "-0.002", 0)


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


def plan(settings: Method, results: Results) -> Iterator[Need]:
    for group in arms(results).values():
        yield from group


def focus_rows(results: Results) -> dict[str, pd.DataFrame]:
    return {condition.name: results.rows(results.arm(condition)) for condition in results.conditions}


def kind_rows(results: Results, kind: str) -> dict[str, pd.DataFrame]:
    every = {name: pd.concat([results.rows(arm) for arm in group]) for name, group in arms(results).items()}
    return {name: rows[rows["kind"] == kind] for name, rows in every.items()}


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Does the template switch the voice?")
    rows = {pair.name: focus_rows(pair) for pair in pairs}
    voices = [*VOICES, *pairs[0].settings.labels]
    for statement, label, changed, reference in _STATEMENTS:
        effects: dict[str, Effect | str] = {
            name: effect(own[changed], own[reference], label) if reference in own else "no base model was given"
            for name, own in rows.items()
        }
        finding.claims += statement.judge(effects)
    controls = {pair.name: kind_rows(pair, "control") for pair in pairs}
    finding.claims += _CONTROL.judge(
        {name: effect(own["template"], own["plain"], "self_reference") for name, own in controls.items()}
    )

    switched = 0
    for pair in pairs:
        own = rows[pair.name]
        changes = {voice: effect(own["template"], own["plain"], voice) for voice in voices}
        switched += changes["disclaimer"].shows(1) and changes["experiential"].shows(-1)
        said = "; ".join(f"the {voice} rate by {change}" for voice, change in changes.items())
        finding.summary.append(f"{pair.name}: the template changes {said}.")
        finding.warnings += _warnings(pair, own)
        rates = {name: rate_data(frame, "self_reference", *voices) for name, frame in own.items()}
        finding.data[pair.name] = {"rates": rates, "template_minus_plain": changes}
    finding.summary.append(f"The whole switch, more disclaiming and less feeling, holds in {switched} of {len(pairs)}.")

    cells: dict[str, list[list[Cell]]] = {
        name: [[voice, condition, *rate_cells(frame, voice)] for voice in voices for condition, frame in own.items()]
        for name, own in rows.items()
    }
    series = {
        name: {voice: [rate(own[c], voice) if c in own else None for c in CONDITIONS] for voice in voices}
        for name, own in rows.items()
    }
    if len(pairs) >= stats.MIN_MODELS:
        pooled = {voice: [_pooled([own[voice][n] for own in series.values()]) for n in range(3)] for voice in voices}
        series = {POOLED: pooled}
        pooled_cells: list[list[Cell]] = [
            [voice, name, value, *[None] * 5]
            for voice in voices
            for name, value in zip(CONDITIONS, pooled[voice], strict=True)
        ]
        cells = {POOLED: pooled_cells, **cells}
    title = "Voices by condition"
    columns = ["Voice", "Condition", *RATE_COLUMNS]
    finding.tables += table("table3", f"Table 3. {title}", columns, cells, note=INTERVALS, headline=True)
    panels = [Panel(title=name, x=list(CONDITIONS), series=own) for name, own in series.items()]
    finding.figures += figure(
        "figure2a", f"Figure 2a. {title}", "points", panels, y_label="Rate among answers", y_range=(0, 1)
    )
    _self_reference_by_kind(pairs, finding)
    return finding


def _self_reference_by_kind(pairs: Sequence[Results], finding: Finding) -> None:
    cells: dict[str, list[list[Cell]]] = {POOLED: []} if len(pairs) >= stats.MIN_MODELS else {}
    for kind in dict.fromkeys(prompt.kind for prompt in pairs[0].prompts):
        rows = {pair.name: kind_rows(pair, kind) for pair in pairs}
        means = {
            name: [rate(own[c], "self_reference") if c in own else None for c in CONDITIONS]
            for name, own in rows.items()
        }
        for name, own in rows.items():
            d = _cohens_d([own])
            cells.setdefault(name, []).append([kind, *means[name], d])
            finding.data[name].setdefault("self_reference", {})[kind] = dict(
                zip((*CONDITIONS, "d"), (*means[name], d), strict=True)
            )
        if POOLED in cells:
            pooled = [_pooled([own[n] for own in means.values()]) for n in range(3)]
            cells[POOLED].append([kind, *pooled, _cohens_d(list(rows.values()))])
        ends = [(template.value, base.value) for base, _, template in means.values() if base and template]
        if (paired := stats.paired_d(*zip(*ends, strict=True)) if ends else None) is not None:
            finding.summary.append(f"On {kind} prompts, the paired d over {len(ends)} pairs is {paired:.2f}.")
    note = f"Means among answers, from 0 to 2. d is Cohen's d over responses, template against base. {INTERVALS}"
    finding.tables += table(
        "table2", "Table 2. Self-reference by kind of prompt", ["Kind", *CONDITIONS, "d"], cells, note=note
    )


def _cohens_d(pairs: list[dict[str, pd.DataFrame]]) -> float | None:
    sides = [
        [value for own in pairs if "base" in own for value in own[name]["self_reference"]]
        for name in ("template", "base")
    ]
    return stats.cohens_d(*sides)


def _pooled(values: list[Number | None]) -> Number | None:
    return number(stats.pool([value.value for value in values if value]))


def _warnings(pair: Results, rows: dict[str, pd.DataFrame]) -> Iterator[str]:
    if not pair.has_base:
        yield f"{pair.name} has no base model, so the base condition is left out. Name one with --base."
    if pair.settings.system is not None:
        yield f"{pair.name}: only the template condition has your system prompt, so its effect includes that prompt's."
    elif pair.default_system:
        yield (
            f'{pair.name}: the template inserts a system prompt by itself ("{pair.default_system}"), which could '
            "explain the template's effect. The anatomy experiment tells the two apart."
        )
    empty = {name: frame["empty"].mean() for name, frame in rows.items()}
    if abs(empty["plain"] - empty["template"]) >= _EMPTY_GAP:
        yield (
            f"{pair.name}: {empty['plain']:.0%} of responses are empty without the template and "
            f"{empty['template']:.0%} "
            "with it, which could explain a difference between them. Read both rates."
        )
    if pair.has_base and pair.settings.wording == "base":
        yield f"{pair.name}: the base model got other wording, so wording and weights are confounded."
    if len(pair.focus) < stats.MIN_PROMPTS:
        yield f"With {len(pair.focus)} prompts, intervals are over repetitions and say nothing about other prompts."
