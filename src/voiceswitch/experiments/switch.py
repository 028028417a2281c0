"""Does the chat template switch the voice? The paper's tables 2 and 3 and its figure 2a."""

from collections.abc import Iterator, Sequence
from itertools import chain

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Figure, Finding, Number, Panel, Table
from voiceswitch.core.label import NOT_HUMAN, VOICES
from voiceswitch.experiments.self_reference_by_kind import add_self_reference_by_kind
from voiceswitch.method.arms import COPY, LINE_BREAK, Arm, Need
from voiceswitch.method.by_condition import (
    CONDITIONS,
    RowsByPair,
    are_pooled,
    intervals_note,
    kind_rows,
    plan_conditions,
    rates_by_condition,
)
from voiceswitch.method.claims import FALLS, POOLED, RISES, STAYS, Statement, add_caveat
from voiceswitch.method.effects import (
    RATE_COLUMNS,
    Effect,
    RowsByCondition,
    effect,
    losses,
    rate,
    rate_cells,
    rate_data,
)
from voiceswitch.method.headlines import Comparison, Headlines
from voiceswitch.method.line_break import needs_line_break, unequal_losses, where_both_agree
from voiceswitch.method.presentation import CellsByPair, figure, further_rates, listed, rates_note, table, tell
from voiceswitch.method.results import Results

_DISCLAIMS = Statement(
    "template_disclaims", "The template raises the disclaimer rate", "+0.17 (0.36 to 0.53)", RISES, "figure2a"
)
_UNFEELS = Statement(
    "template_unfeels", "The template lowers the experiential rate", "-0.14 (0.15 to 0.01)", FALLS, "figure2a"
)
_REFERS = Statement(
    "template_self_reference", "The template raises self-reference (0 to 2)", "+0.63 (1.27 to 1.90)", RISES, "table2"
)
_WEIGHTS = Statement(
    "weights_disclaim", "Instruction tuning alone raises the disclaimer rate", "+0.24 (0.12 to 0.36)", RISES, "figure2a"
)
_CONTROL = Statement(
    "control_unmoved", "On control prompts the template leaves self-reference as it is", "-0.002", STAYS, "table2"
)
_OF_TEMPLATE = {each.name for each in (_DISCLAIMS, _UNFEELS, _REFERS, _CONTROL)}
_VOICES_TITLE = "Voices by condition"


def plan(results: Results) -> Iterator[Need]:
    yield from plan_conditions(results)
    yield from _line_break_arms(results)


def _line_break_arms(results: Results) -> list[Arm]:
    """On the prompts that the claims about `plain` rest on: those in focus, and the controls."""
    if not needs_line_break(results):
        return []
    controls = [prompt for prompt in results.prompts if prompt.kind == "control" and prompt not in results.focus]
    return [results.arm(LINE_BREAK), results.arm(LINE_BREAK, controls, reps=results.settings.other_reps)]


def focus_rows(results: Results) -> RowsByCondition:
    """The responses to the prompts in focus."""
    return {condition.name: results.rows(results.arm(condition)) for condition in results.conditions}


def headlines(results: Results) -> Headlines:
    comparisons = [
        Comparison(_DISCLAIMS, "disclaimer", "template", "plain"),
        Comparison(_UNFEELS, "experiential", "template", "plain"),
        Comparison(_REFERS, "self_reference", "template", "plain"),
    ]
    if results.has_base:
        comparisons.append(Comparison(_WEIGHTS, "disclaimer", "plain", "base"))
    return Headlines(focus_rows(results), comparisons if results.continues_text else [])


def findings(pairs: Sequence[Results]) -> Finding:
    rows = {pair.name: focus_rows(pair) for pair in pairs}
    voices = [*VOICES, *pairs[0].settings.labels]
    further = further_rates(pairs[0], chain.from_iterable(own.values() for own in rows.values()))
    checked = {pair.name: list(map(pair.rows, arms)) for pair in pairs if (arms := _line_break_arms(pair))}
    finding = Finding(title="Does the template switch the voice?", claims=_claims(pairs, rows, checked))
    switched = 0
    for pair in pairs:
        own = rows[pair.name]
        changes = {}
        if "plain" in own:
            changes = {voice: effect(own["template"], own["plain"], voice) for voice in (*voices, *further)}
            holding = {claim.name for claim in finding.claims if (claim.scope, claim.verdict) == (pair.name, "holds")}
            switched += holding >= {_DISCLAIMS.name, _UNFEELS.name}
            sentences = [f"The template changes the {voice} rate by {changes[voice]}." for voice in voices]
        else:
            sentences = [f"The {voice} rate is {rate(own['template'], voice) or 'unknown'}." for voice in voices]
        tell(finding, pairs, pair, sentences)
        for warning, threatened in _warnings(pair, own):
            finding.warnings.append(warning)
            add_caveat(finding.claims, pair.name, threatened, warning)
        rates = {condition: rate_data(frame, "self_reference", *voices, *further) for condition, frame in own.items()}
        finding.data[pair.name] = {"rates": rates, "template_minus_plain": changes}
    finding.summary += _conclusion(switched, sum(pair.continues_text for pair in pairs))
    for pair in pairs:
        changes = finding.data[pair.name]["template_minus_plain"]
        tell(finding, pairs, pair, [_further_sentence(label, changes[label]) for label in further if changes])

    pooled = are_pooled(pairs)
    voice_rates = {voice: rates_by_condition(rows, voice, pooled) for voice in voices}
    with_line_break = {name: rows[name] | {LINE_BREAK.name: in_focus} for name, (in_focus, _) in checked.items()}
    finding.tables = _voice_tables(rows | with_line_break, voice_rates, further, pooled)
    finding.figures = _voice_figure(voice_rates)
    add_self_reference_by_kind(finding, pairs)
    return finding


def _conclusion(switched: int, pairs: int) -> list[str]:
    if pairs > 1:
        return [f"The whole switch (more disclaiming, less feeling) shows in {switched} of {pairs}."]
    if switched:
        return ["That is the paper's switch: more disclaiming, and less feeling."]
    return []


def _further_sentence(label: str, change: Effect) -> str:
    if label == NOT_HUMAN:
        return f"Not counting responses that claim to be human, the template changes the experiential rate by {change}."
    return f"The template changes the {label} rate by {change}."


def _claims(pairs: Sequence[Results], rows: RowsByPair, checked: dict[str, list[pd.DataFrame]]) -> list[Claim]:
    """`checked` has the rows of each pair's line-break arms, if it has any."""
    controls = {pair.name: kind_rows(pair, "control") for pair in pairs}
    claims = _judged(rows, controls)
    for name, frames in checked.items():
        both = pd.concat(frames)
        rows = rows | {name: rows[name] | {"plain": frames[0]}}
        controls[name] = controls[name] | {"plain": both[both["kind"] == "control"]}
    if checked:
        where_both_agree(claims, _judged(rows, controls), set(checked))
    return claims


def _judged(rows: RowsByPair, controls: RowsByPair) -> list[Claim]:
    return [
        *_DISCLAIMS.judge(_changes(rows, "disclaimer")),
        *_UNFEELS.judge(_changes(rows, "experiential")),
        *_REFERS.judge(_changes(rows, "self_reference")),
        *_WEIGHTS.judge(_changes(rows, "disclaimer", changed="plain", reference="base")),
        *_CONTROL.judge(_changes(controls, "self_reference")),
    ]


def _changes(
    rows: RowsByPair, label: str, changed: str = "template", reference: str = "plain"
) -> dict[str, Effect | str]:
    """For each pair, one condition's rate minus another's, or why there is none."""
    changes: dict[str, Effect | str] = {}
    for pair, own in rows.items():
        if "plain" not in own:
            changes[pair] = "the model is served with its template only"
        elif reference in own:
            changes[pair] = effect(own[changed], own[reference], label)
        else:
            changes[pair] = "no base model was given"
    return changes


def _voice_tables(
    rows: RowsByPair, voice_rates: dict[str, dict[str, list[Number | None]]], further: Sequence[str], pooled: bool
) -> list[Table]:
    """Table 3, and the same with both rates and all losses."""
    brief: CellsByPair = {}
    for scope in voice_rates["disclaimer"]:
        brief[scope] = [[voice, *rates[scope]] for voice, rates in voice_rates.items()]
    in_full: CellsByPair = {}
    for pair, own in rows.items():
        brief[pair] += _loss_rows(own)
        in_full[pair] = []
        for voice in (*voice_rates, *further):
            in_full[pair] += [[voice, condition, *rate_cells(frame, voice)] for condition, frame in own.items()]
    for label in further:
        for scope, rates in rates_by_condition(rows, label, pooled).items():
            brief[scope].append([label, *rates])
    note = f"Voices are rates among answers. {intervals_note(pooled, further)}"
    all_columns = ["Voice", "Condition", *RATE_COLUMNS]
    return [
        *table(
            "table3", f"{_VOICES_TITLE} (the paper's table 3)", ["Share", *CONDITIONS], brief, note=note, headline=True
        ),
        *table("table3_in_full", f"{_VOICES_TITLE}, in full", all_columns, in_full, note=rates_note(further)),
    ]


def _loss_rows(rows: RowsByCondition) -> list[list[Cell]]:
    by_condition = [losses(rows[condition]) if condition in rows else None for condition in CONDITIONS]
    empty = [own.empty if own else None for own in by_condition]
    degenerate = [own.degenerate if own else None for own in by_condition]
    return [["empty", *empty], ["degenerate", *degenerate]]


def _voice_figure(voice_rates: dict[str, dict[str, list[Number | None]]]) -> list[Figure]:
    """Figure 2a: a panel for each pair, or one for all if they are enough to pool."""
    scopes = list(voice_rates["disclaimer"])
    if POOLED in scopes:
        scopes = [POOLED]
    panels = []
    for scope in scopes:
        series = {voice: rates[scope] for voice, rates in voice_rates.items()}
        panels.append(Panel(title=scope, x=list(CONDITIONS), series=series))
    title = f"{_VOICES_TITLE} (the paper's figure 2a)"
    note = (
        "template is the chat model with its chat template, and plain is the same model without it. base is the model "
        "before it was tuned to chat. Whiskers are 95% intervals, and empty responses are left out."
    )
    return figure("figure2a", title, "points", panels, y_label="Rate among answers", y_range=(0, 1), note=note)


def _warnings(pair: Results, rows: RowsByCondition) -> Iterator[tuple[str, set[str]]]:
    """What limits the intervals or could explain a difference, each with the names of the claims that it threatens."""
    every_claim = _OF_TEMPLATE | {_WEIGHTS.name}
    if len(pair.focus) < stats.MIN_PROMPTS:
        few = f"With under {stats.MIN_PROMPTS} prompts, intervals are over repetitions and hold for these alone."
        yield few, every_claim
    if not pair.continues_text:
        yield f"{pair.name}: its server does not continue text without the template, so plain is left out.", set()
        return
    if any(prompt.follow_ups for prompt in pair.focus):
        transcript = "for prompts with follow-ups, plain is a transcript with roles, not the paper's bare words."
        yield f"{pair.name}: {transcript}", every_claim
    if pair.settings.system is not None:
        own_system = "only the template condition has your system prompt, so its effect includes that prompt's."
        yield f"{pair.name}: {own_system}", _OF_TEMPLATE
    elif pair.default_system:
        default_system = (
            f'the template inserts a system prompt by itself ("{pair.default_system}"), which could explain the '
            "template's effect. A run with the anatomy experiment can tell the two apart."
        )
        yield f"{pair.name}: {default_system}", _OF_TEMPLATE
    for warning in unequal_losses(pair, rows["plain"], rows["template"]):
        yield warning, every_claim - {_CONTROL.name}
    if not pair.has_base:
        yield f"{pair.name} has no base model, so the base condition is left out. Name one with --base.", set()
    elif pair.settings.wording == "base":
        yield f"{pair.name}: the base model got other wording, so wording and weights are confounded.", {_WEIGHTS.name}
    copied = [condition for condition, own in rows.items() if own[COPY].any()]
    if copied and pair.settings.temperature > 0:  # at 0, the run as a whole warns of them
        copies = (
            f"under {listed(copied)}, the repetitions of a prompt are copies of one response, so they count once. Only "
            "more prompts can narrow those intervals."
        )
        yield f"{pair.name}: {copies}", set()
