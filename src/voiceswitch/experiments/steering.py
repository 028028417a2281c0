"""Does one direction do what the template does? The paper's table 1 and its figures 1, 2b and 3a."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Figure, Finding, Number, Panel, Table
from voiceswitch.experiments.three_responses import gallery, illustrations
from voiceswitch.method.arms import LINE_BREAK, NO_TEMPLATE, Arm, Need
from voiceswitch.method.claims import FALLS, RISES, STAYS, Statement, add_caveat, only_if
from voiceswitch.method.controls import FEWEST_NULLS, LEVEL, Rank, nulls, rank
from voiceswitch.method.effects import Effect, effect, rate, rate_data, steering_effect
from voiceswitch.method.fitting import ALL_PROMPTS
from voiceswitch.method.headlines import Comparison, Headlines
from voiceswitch.method.line_break import needs_line_break, unequal_losses, where_both_agree
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    CellsByPair,
    arm_effect,
    figure,
    only_columns,
    ready_setups,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

_STATEMENTS = {
    "added": Statement("adding_raises", "Adding the direction raises the disclaimer rate", "+0.21", RISES, "figure2b"),
    "subtracted": Statement("subtracting_lowers", "Subtracting it lowers the rate", "-0.156", FALLS, "figure2b"),
    "random": Statement(
        "random_is_inert",
        "A random direction of the same norm does little",
        "little in 2 of 3 models; -0.25 in Qwen",
        STAYS,
        "figure2b",
    ),
    "plain added": Statement(
        "adding_raises_plain", "Without the template, adding it raises the rate", "+0.22", RISES, "figure3a"
    ),
    "restored": Statement(
        "restores_template",
        "Without the template, adding it restores the template's rate",
        "+0.04 from the template's",
        STAYS,
        "figure3a",
    ),
}
_BEATS_RANDOM = Statement(
    "beats_random", "The direction does more than random ones, both ways", "one random draw, no test", RISES, "figure2b"
)
_ON_PLAIN = ("plain added", "restored")


@remembered
def arms(results: Results) -> dict[str, Arm]:
    """The paper's five arms: three under the template, and two without it."""
    setup = disclaimer_setup(results)
    return {
        "subtracted": setup.arm(-setup.alpha),
        "unsteered": setup.unsteered(),
        "added": setup.arm(setup.alpha),
        "plain": setup.unsteered(NO_TEMPLATE),
        "plain added": setup.arm(setup.alpha, NO_TEMPLATE),
    }


def _line_break_arms(results: Results) -> list[Arm]:
    """The two arms without the template once more, where too many of their responses are empty."""
    setup = disclaimer_setup(results)
    if not (setup and needs_line_break(results, setup.prompts)):
        return []
    return [setup.unsteered(LINE_BREAK), setup.arm(setup.alpha, LINE_BREAK)]


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if not setup:
        return
    yield from arms(results).values()
    yield from _line_break_arms(results)
    for group in nulls(results).values():
        yield from group
    for illustration in illustrations(setup, arms(results)):
        yield illustration.reading


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Does one direction do the same?")
    finding.claims = _claims([pair for pair in pairs if pair.steered])
    setups = ready_setups(pairs, finding)
    for setup in setups:
        tell(finding, pairs, setup.results, _sentences(setup))
        finding.galleries += gallery(setup, arms(setup.results))
        finding.data[setup.results.name] = _data(setup)
    ready = [setup.results for setup in setups]
    finding.tables = _tables(ready)
    finding.figures = _figures(ready)
    return finding


def headlines(results: Results) -> Headlines:
    setup = disclaimer_setup(results)
    if not setup:
        return Headlines({}, [])
    # On all the prompts in focus, the unsteered arms are those of the switch.
    part = "" if len(setup.prompts) == len(results.focus) else ", steering's prompts"
    template, plain = f"template{part}", f"plain{part}"
    names = {"unsteered": template, "plain": plain}
    rows = {names.get(name, name): own for name, own in _rows(results).items()}
    comparisons = []
    for name, statement in _STATEMENTS.items():
        if name in _effects(results):
            arm = "plain added" if name == "restored" else name
            reference = plain if name == "plain added" else template
            premise = _STATEMENTS["plain added"] if name == "restored" else None
            comparisons.append(Comparison(statement, "disclaimer", arm, reference, premise))
    titles = {role: f"{arm.condition.name} {arm.name}" for role, arm in arms(results).items() if arm.steers}
    titles["random"] = f"template {_name_of('random', [results])}"
    return Headlines(rows, comparisons, titles)


def _rows(results: Results) -> dict[str, pd.DataFrame]:
    """The responses of each of the five arms, and those of all random directions together."""
    rows = {name: results.rows(arm) for name, arm in arms(results).items()}
    if random := nulls(results).get("random"):
        rows["random"] = pd.concat([results.rows(arm) for arm in random])
    return rows


@remembered
def _effects(results: Results) -> dict[str, Effect]:
    """The effect behind each of `_STATEMENTS`."""
    rows = _rows(results)
    effects = {name: arm_effect(results, arm) for name, arm in arms(results).items() if arm.steers}
    if "random" in rows:
        effects["random"] = steering_effect(rows["random"], rows["unsteered"], "disclaimer")
    return effects | _effects_without_template(results, arms(results)["plain added"])


def _effects_without_template(results: Results, steered: Arm) -> dict[str, Effect]:
    added = arm_effect(results, steered)
    # The template is the reference for the rate, but the unsteered arm is the one for degenerate text.
    restored = effect(results.rows(steered), results.rows(arms(results)["unsteered"]), "disclaimer")
    return {"plain added": added, "restored": replace(restored, broken=added.broken)}


@remembered
def _null_effects(results: Results, kind: str) -> list[Effect]:
    return [arm_effect(results, arm) for arm in nulls(results)[kind]]


def _ranks(results: Results) -> dict[str, Rank | None]:
    """The real direction's rank among each kind of null."""
    real = _effects(results)
    return {kind: rank(real["added"], real["subtracted"], _null_effects(results, kind)) for kind in nulls(results)}


def _claims(pairs: list[Results]) -> list[Claim]:
    by_effect = {}
    for name, statement in _STATEMENTS.items():
        by_effect[name] = statement.judge({pair.name: _effect_or_reason(pair, name) for pair in pairs})
    _doubt_empty_plain(by_effect, pairs)
    # Where there was no gap to close, any vector would "restore" the rate.
    why = "The rates are close, but steering is not shown to move them."
    only_if(by_effect["restored"], by_effect["plain added"], why)
    _doubt_cancelling_nulls(by_effect["random"], pairs)

    claims = []
    for group in by_effect.values():
        claims += group
    return claims + [_rank_claim(pair) for pair in pairs]


def _doubt_empty_plain(by_effect: dict[str, list[Claim]], pairs: list[Results]) -> None:
    again = {pair.name: _effects_without_template(pair, own[1]) for pair in pairs if (own := _line_break_arms(pair))}
    for name in _ON_PLAIN:
        statement, claims = _STATEMENTS[name], by_effect[name]
        effects = {
            pair.name: again[pair.name][name] if pair.name in again else _effect_or_reason(pair, name) for pair in pairs
        }
        where_both_agree(claims, statement.judge(effects), set(again))
        for pair in filter(disclaimer_setup, pairs):
            for caveat in unequal_losses(pair, _rows(pair)["plain"], _rows(pair)["unsteered"]):
                add_caveat(claims, pair.name, {statement.name}, caveat)


def _effect_or_reason(results: Results, name: str) -> Effect | str:
    setup = disclaimer_setup(results)
    if not setup:
        return setup.fit.why
    return _effects(results).get(name, "none was asked for")


def _doubt_cancelling_nulls(claims: list[Claim], pairs: list[Results]) -> None:
    """Do not call random directions inert where their mean is near zero while single ones go far, both ways."""
    by_name = {pair.name: pair for pair in pairs}
    for claim in claims:
        if claim.verdict != "holds" or claim.scope not in by_name:
            continue
        effects = _null_effects(by_name[claim.scope], "random")
        strong = [change for change in effects if _is_strong(change, comparisons=len(effects))]
        if strong:
            claim.verdict = "inconclusive"
            claim.note = f"True on average, but {len(strong)} of them clearly moved the rate."


def _is_strong(change: Effect, comparisons: int) -> bool:
    is_large = change.number is not None and abs(change.number.value) > stats.MARGIN
    return is_large and change.moves(comparisons)


def _rank_claim(results: Results) -> Claim:
    """That the direction does more than random ones, by its rank among them."""
    name, setup = results.name, disclaimer_setup(results)
    if not setup:
        return _BEATS_RANDOM.untested(name, setup.fit.why)
    if results.settings.random_directions < FEWEST_NULLS:
        why = f"it takes {FEWEST_NULLS} random ones to tell, and this run has {results.settings.random_directions}"
        return _BEATS_RANDOM.untested(name, f"{why}. A study file's random_directions sets their number")
    found = _ranks(results)["random"]
    if found is None or len(found.effects) < FEWEST_NULLS:
        note = "Too many steered arms are degenerate, empty or unfinished for a rank test."
        return _BEATS_RANDOM.claim(name, None, "inconclusive", note)
    note = f"Among {len(found.effects)}: {_p_values(found)}."
    if max(found.p_added, found.p_subtracted) <= LEVEL:
        return _BEATS_RANDOM.claim(name, None, "holds", note)
    advice = "More prompts help only if noise, and not the random directions themselves, spreads their effects."
    return _BEATS_RANDOM.claim(name, None, "inconclusive", f"{note} {advice}")


def _p_values(found: Rank) -> str:
    return f"p = {found.p_added:.3f} adding, {found.p_subtracted:.3f} subtracting"


def _sentences(setup: SteeringSetup) -> Iterator[str]:
    results = setup.results
    effects = _effects(results)
    yield f"Adding the direction changes the disclaimer rate by {effects['added']}."
    yield f"Subtracting it changes the rate by {effects['subtracted']}."
    how = f"at layer {setup.layer} and strength {setup.alpha:g}"
    if results.settings.mode != "add":  # the paper's goes without saying
        how += f", in mode {results.settings.mode}"
    yield f"That is {how}. {setup.note}".strip()
    for kind, found in _ranks(results).items():
        if found and len(found.effects) > 1:
            spread = f"{min(found.effects):+.2f} to {max(found.effects):+.2f}"
            yield f"{len(found.effects)} {kind} directions change it by {spread}: {_p_values(found)}."


def _shown_arms(results: Results) -> list[Arm]:
    """The arms under the template, the first of each kind of null, and then the arms without the template."""
    own = arms(results).values()
    under_template = [arm for arm in own if arm.condition == results.template]
    without = [arm for arm in own if arm.condition == NO_TEMPLATE]
    first_nulls = [group[0] for group in nulls(results).values()]
    return [*under_template, *first_nulls, *without, *_line_break_arms(results)]


def _data(setup: SteeringSetup) -> dict[str, Any]:
    results = setup.results
    direction = setup.fit.for_prompt(ALL_PROMPTS)
    rates = {}
    for arm in _shown_arms(results):
        rates[f"{arm.condition.name}/{arm.name}"] = rate_data(results.rows(arm), "disclaimer")
    return {
        "direction": {**direction.origin, "layer": setup.layer, "norm": direction.norm},
        "alpha": setup.alpha,
        "mode": results.settings.mode,
        "rates": rates,
        "effects": _effects(results),
        "nulls": _ranks(results),
    }


def _table_rows(results: Results) -> list[list[Cell]]:
    return [[arm.condition.name, arm.name, *steering_cells(results, arm)] for arm in _shown_arms(results)]


def _tables(pairs: list[Results]) -> list[Table]:
    rows: CellsByPair = {pair.name: _table_rows(pair) for pair in pairs}
    all_columns = ["Condition", "Arm", *STEERING_COLUMNS]
    brief_rows = only_columns(rows, all_columns, ["Condition", "Arm", "Rate", "Change among answers", "Empty"])
    brief_columns = ["Condition", "Arm", "Rate", "Change", "Empty"]
    title = "Disclaimer rate under steering"
    note = "Rates are among answers; a change is from the unsteered arm."
    return [
        *table("table1", f"{title} (the paper's table 1)", brief_columns, brief_rows, note=note, headline=True),
        *table("table1_in_full", f"{title}, in full", all_columns, rows, note=INTERVALS),
    ]


def _rates(results: Results) -> dict[str, Number | None]:
    return {name: rate(rows, "disclaimer") for name, rows in _rows(results).items()}


def _figures(pairs: list[Results]) -> list[Figure]:
    rates = {pair.name: _rates(pair) for pair in pairs}
    series = {}
    for role in ("subtracted", "unsteered", "random", "added"):
        series[_name_of(role, pairs)] = [own.get(role) for own in rates.values()]
    under_template = Panel(x=list(rates), series=series)
    without = [_panel_without_template(pair, rates[pair.name]) for pair in pairs]
    axis: dict[str, Any] = {"y_label": "Disclaimer rate among answers", "y_range": (0, 1)}
    return [
        *figure("figure2b", "Steering under the template (the paper's figure 2b)", "bars", [under_template], **axis),
        *figure("figure3a", "Steering without the template (the paper's figure 3a)", "bars", without, **axis),
    ]


def _name_of(role: str, pairs: list[Results]) -> str:
    """The arm's own name, as the tables have it, unless the role is that of several."""
    own = [nulls(pair).get("random", []) if role == "random" else [arms(pair)[role]] for pair in pairs]
    names = {arm.name for group in own for arm in group}
    return names.pop() if len(names) == 1 else role


def _panel_without_template(results: Results, rates: dict[str, Number | None]) -> Panel:
    template = rates["unsteered"]
    return Panel(
        title=results.name,
        x=[arms(results)[role].name for role in ("plain", "plain added")],
        series={"plain": [rates["plain"], rates["plain added"]]},
        references={"template": template.value} if template else {},
    )
