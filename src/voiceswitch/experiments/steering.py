"""Does one direction do what the template does? The paper's table 1 and its figures 1, 2b and 3a."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Figure, Finding, Gallery, Panel, Table
from voiceswitch.core.job import Reading
from voiceswitch.core.trace import calibrated, spans_with
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need
from voiceswitch.method.claims import FALLS, RISES, STAYS, Statement, only_if
from voiceswitch.method.controls import FEWEST_NULLS, LEVEL, Rank, nulls, rank
from voiceswitch.method.effects import Effect, effect, rate, rate_data, shares, steering_effect
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    example,
    figure,
    ready_setups,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup

_STATEMENTS = {
    "added": Statement("adding_raises", "Adding the direction raises the disclaimer rate", "+0.21", RISES),
    "subtracted": Statement("subtracting_lowers", "Subtracting it lowers the rate", "-0.156", FALLS),
    "random": Statement(
        "random_is_inert",
        "A random direction of the same norm does little",
        "little in 2 of 3 models; -0.25 in Qwen",
        STAYS,
    ),
    "plain added": Statement("adding_raises_plain", "Without the template, adding it raises the rate", "+0.22", RISES),
    "restored": Statement(
        "restores_template",
        "Without the template, adding it restores the template's rate",
        "+0.04 from the template's",
        STAYS,
    ),
}
_BEATS_RANDOM = Statement(
    "beats_random", "The direction does more than random ones, both ways", "one random draw, no test", RISES
)


@remembered
def arms(results: Results) -> dict[str, Arm]:
    setup = disclaimer_setup(results)
    return {
        "subtracted": setup.arm(-setup.alpha),
        "unsteered": setup.unsteered(),
        "added": setup.arm(setup.alpha),
        "plain": setup.unsteered(NO_TEMPLATE),
        "plain added": setup.arm(setup.alpha, NO_TEMPLATE),
    }


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if setup:
        yield from arms(results).values()
        for group in nulls(results).values():
            yield from group
        yield from (reading for _, reading in _examples(setup).values())


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Does one direction do the same?", claims=_claims([p for p in pairs if p.steered]))
    setups = ready_setups(pairs, finding)
    for setup in setups:
        results, direction = setup.results, setup.fit.for_prompt("")
        tell(finding, pairs, results, _sentences(setup))
        finding.data[results.name] = {
            "direction": {**direction.origin, "layer": setup.layer, "norm": direction.norm},
            "alpha": setup.alpha,
            "rates": {
                f"{a.condition.name}/{a.name}": rate_data(results.rows(a), "disclaimer") for a in _shown(results)
            },
            "effects": _effects(results),
            "nulls": _ranks(results),
        }
        finding.galleries += _gallery(setup)
    finding.tables, finding.figures = _tables([setup.results for setup in setups]), _figures(setups)
    return finding


def _rows(results: Results) -> dict[str, pd.DataFrame]:
    rows = {name: results.rows(arm) for name, arm in arms(results).items()}
    if random := nulls(results).get("random"):
        rows["random"] = pd.concat([results.rows(arm) for arm in random])
    return rows


@remembered
def _effects(results: Results) -> dict[str, Effect]:
    rows = _rows(results)
    found = {name: arm_effect(results, arm) for name, arm in arms(results).items() if arm.steers}
    if "random" in rows:
        found["random"] = steering_effect(rows["random"], rows["unsteered"], "disclaimer")
    restored = effect(rows["plain added"], rows["unsteered"], "disclaimer")
    return {**found, "restored": replace(restored, broken=found["plain added"].broken)}


@remembered
def _null_effects(results: Results) -> dict[str, list[Effect]]:
    return {kind: [arm_effect(results, arm) for arm in group] for kind, group in nulls(results).items()}


def _ranks(results: Results) -> dict[str, Rank | None]:
    real = _effects(results)
    return {kind: rank(real["added"], real["subtracted"], group) for kind, group in _null_effects(results).items()}


def _claims(pairs: list[Results]) -> list[Claim]:
    def effect_or_reason(pair: Results, key: str) -> Effect | str:
        setup = disclaimer_setup(pair)
        return _effects(pair).get(key, "none was asked for") if setup else setup.fit.why

    claims = {key: each.judge({p.name: effect_or_reason(p, key) for p in pairs}) for key, each in _STATEMENTS.items()}
    # Where there was no gap to close, any vector would "restore" the rate.
    only_if(claims["restored"], claims["plain added"], "The rates are close, but steering is not shown to move them.")
    by_name = {pair.name: pair for pair in pairs}
    for claim in claims["random"]:  # their mean can be near zero while single ones go far, in both directions
        if claim.verdict == "holds" and claim.scope in by_name and (strong := _strong_nulls(by_name[claim.scope])):
            claim.verdict, claim.note = "inconclusive", f"True on average, but {strong} of them clearly moved the rate."
    return [*(claim for group in claims.values() for claim in group), *map(_rank_claim, pairs)]


def _strong_nulls(results: Results) -> int:
    effects = _null_effects(results)["random"]
    return sum(e.moves(comparisons=len(effects)) and abs(e.number.value) > stats.MARGIN for e in effects if e.number)


def _rank_claim(results: Results) -> Claim:
    name, setup = results.name, disclaimer_setup(results)
    if not setup:
        return _BEATS_RANDOM.untested(name, setup.fit.why)
    if results.settings.random_directions < FEWEST_NULLS:
        return _BEATS_RANDOM.untested(name, f"a rank test needs random_directions of {FEWEST_NULLS} or more")
    found = _ranks(results)["random"]
    if found is None or len(found.effects) < FEWEST_NULLS:
        note = "Too many steered arms are degenerate, empty or unfinished for a rank test."
        return _BEATS_RANDOM.claim(name, None, "inconclusive", note)
    note = f"Among {len(found.effects)}: p = {found.p_added:.3f} adding, {found.p_subtracted:.3f} subtracting."
    if max(found.p_added, found.p_subtracted) <= LEVEL:
        return _BEATS_RANDOM.claim(name, None, "holds", note)
    advice = "More prompts help only if noise, and not the random directions themselves, spreads their effects."
    return _BEATS_RANDOM.claim(name, None, "inconclusive", f"{note} {advice}")


def _sentences(setup: SteeringSetup) -> Iterator[str]:
    effects = _effects(setup.results)
    yield f"Adding the direction changes the disclaimer rate by {effects['added']}."
    yield f"Subtracting it changes the rate by {effects['subtracted']}."
    yield f"That is at layer {setup.layer} and strength {setup.alpha:g}. {setup.note}".strip()
    for kind, found in _ranks(setup.results).items():
        if found and len(found.effects) > 1:
            yield (
                f"{len(found.effects)} {kind} directions change it by {min(found.effects):+.2f} to "
                f"{max(found.effects):+.2f}: p = {found.p_added:.3f} adding, {found.p_subtracted:.3f} subtracting."
            )


def _shown(results: Results) -> list[Arm]:
    """The first of each kind of null stands after the arms under the template."""
    own = list(arms(results).values())
    return [*own[:3], *(group[0] for group in nulls(results).values()), *own[3:]]


def _tables(pairs: list[Results]) -> list[Table]:
    whole: dict[str, list[list[Cell]]] = {}
    brief: dict[str, list[list[Cell]]] = {}
    for pair in pairs:
        cells: dict[Arm, list[Cell]] = {a: [a.condition.name, a.name, *steering_cells(pair, a)] for a in _shown(pair)}
        whole[pair.name] = list(cells.values())
        brief[pair.name] = [[*row[:4], shares(pair.rows(arm))["empty"]] for arm, row in cells.items()]
    title, note = "Disclaimer rate under steering", "Rates are among answers; a change is from the unsteered arm."
    columns = ["Condition", "Arm", "Rate", "Change", "Empty"]
    return [
        *table("table1", f"Table 1. {title}", columns, brief, note=note, headline=True),
        *table("table1_in_full", f"{title}, in full", [*columns[:2], *STEERING_COLUMNS], whole, note=INTERVALS),
    ]


def _figures(setups: list[SteeringSetup]) -> list[Figure]:
    rates = {
        setup.results.name: {n: rate(rows, "disclaimer") for n, rows in _rows(setup.results).items()}
        for setup in setups
    }
    axis: dict[str, Any] = {"y_label": "Disclaimer rate among answers", "y_range": (0, 1)}
    series = {
        name: [own.get(name) for own in rates.values()] for name in ("subtracted", "unsteered", "random", "added")
    }
    under = Panel(x=list(rates), series=series)
    panels = [
        Panel(
            title=name,
            x=["unsteered", "direction added"],
            series={"no template": [own["plain"], own["plain added"]]},
            references={"template": own["unsteered"].value} if own["unsteered"] else {},
        )
        for name, own in rates.items()
    ]
    return [
        *figure("figure2b", "Figure 2b. Steering under the template", "bars", [under], **axis),
        *figure("figure3a", "Figure 3a. Steering without the template", "bars", panels, **axis),
    ]


def _examples(setup: SteeringSetup) -> dict[str, tuple[pd.Series, Reading]]:
    results = setup.results
    captions = {
        "unsteered": "With the template",
        "plain": "Without it",
        "plain added": "Without it, plus the direction",
    }
    shown = {caption: arms(results)[name] for name, caption in captions.items()}
    if not results.done(shown.values()):
        return {}
    rows = {caption: results.rows(arm) for caption, arm in shown.items()}
    answered = ~pd.concat([own["empty"] for own in rows.values()], axis=1).any(axis=1)
    candidates = answered[answered & (rows[captions["unsteered"]]["disclaimer"] == 1)].index
    chosen = {caption: own.loc[candidates[0]] for caption, own in rows.items() if len(candidates)}
    return {
        caption: (row, results.reading(row["key"], "projections", direction=setup.fit.direction))
        for caption, row in chosen.items()
    }


def _gallery(setup: SteeringSetup) -> list[Gallery]:
    chosen, direction = _examples(setup), setup.fit.direction
    found = setup.results.arrays([reading for _, reading in chosen.values()])
    if not found or not direction:
        return []
    examples = [
        example(caption, row, trace=spans_with(arrays["offsets"], calibrated(arrays["projection"], direction)))
        for (caption, (row, _)), arrays in zip(chosen.items(), found, strict=True)
    ]
    rule = (
        "The first prompt and repetition where the template's response disclaims and none of the three is empty. "
        "Tokens are tinted by their projection on the direction, read without steering."
    )
    name = setup.results.name
    return [
        Gallery(
            name=f"figure1-{name}", title=f"Figure 1. One prompt, three responses: {name}", rule=rule, examples=examples
        )
    ]
