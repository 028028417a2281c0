"""Does one direction do what the template does? The paper's table 1 and its figures 1, 2b and 3a."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from voiceswitch import stats
from voiceswitch.experiments.common.arms import NO_TEMPLATE, Arm, Need, Results, remembered
from voiceswitch.experiments.common.claims import Statement
from voiceswitch.experiments.common.directions import at_norm_of, fit, random_like
from voiceswitch.experiments.common.levers import Lever, disclaimer_lever
from voiceswitch.experiments.common.rates import Effect, effect, rate, rate_data, steering_effect
from voiceswitch.experiments.common.showing import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    example,
    figure,
    ready_levers,
    steering_cells,
    table,
)
from voiceswitch.finding import Cell, Claim, Finding, Gallery, Panel
from voiceswitch.job import Reading
from voiceswitch.method import Method
from voiceswitch.trace import calibrated, spans_with

_LEVEL = 0.05
_STATEMENTS = {
    "added": Statement("adding_raises", "Adding the direction raises the disclaimer rate", "+0.21", 1),
    "subtracted": Statement("subtracting_lowers", "Subtracting it lowers the rate", "-0.156", -1),
    "random": Statement(
        "random_is_inert",
        "A random direction of the same norm does little",
        "little in 2 of 3 models; -0.25 in Qwen",
        0,
    ),
    "plain added": Statement("adding_raises_plain", "Without the template, adding it raises the rate", "+0.22", 1),
    "restored": Statement(
        "restores_template",
        "Without the template, adding it restores the template's rate",
        "+0.04 from the template's",
        0,
    ),
}
_BEATS_RANDOM = Statement(
    "beats_random", "The direction does more than random ones, both ways", "one random draw, no test", 1
)


@remembered
def arms(results: Results) -> dict[str, Arm]:
    lever = disclaimer_lever(results)
    return {
        "subtracted": lever.arm(-lever.alpha),
        "unsteered": lever.unsteered(),
        "added": lever.arm(lever.alpha),
        "plain": lever.unsteered(NO_TEMPLATE),
        "plain added": lever.arm(lever.alpha, NO_TEMPLATE),
    }


@remembered
def nulls(results: Results) -> dict[str, list[Arm]]:
    """Directions of the same norm that should do nothing, on the real arm's prompts and random streams."""
    lever, settings = disclaimer_lever(results), results.settings
    shuffles = range(1, 1 + settings.shuffled_directions * (results.given_direction is None))
    shuffled = {n: fit(results, "disclaimer", lever.layer, f"shuffled{n}") for n in shuffles}
    fits = {
        "random": [random_like(lever.fit, n + 1, settings.seed) for n in range(settings.random_directions)],
        "shuffled": [at_norm_of(lever.fit, each, f"shuffled{n}") for n, each in shuffled.items() if each.direction],
    }
    return {kind: [lever.using(each).arm(lever.alpha) for each in group] for kind, group in fits.items() if group}


def plan(settings: Method, results: Results) -> Iterator[Need]:
    lever = disclaimer_lever(results)
    yield from lever.needs
    if lever:
        yield from arms(results).values()
        for group in nulls(results).values():
            yield from group
        yield from (reading for _, reading in _examples(lever).values())


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Does one direction do the same?")
    levers = ready_levers(pairs, finding)
    effects = {lever.results.name: _effects(lever) for lever in levers}
    reasons = {pair.name: disclaimer_lever(pair).fit.why for pair in pairs if pair.steered}
    for key, statement in _STATEMENTS.items():
        finding.claims += statement.judge(
            {
                name: effects[name].get(key, "none was asked for") if name in effects else why
                for name, why in reasons.items()
            }
        )
    for claim in finding.claims:  # where there was no gap to close, "restored" would hold of any vector
        unmoved = claim.scope in effects and not effects[claim.scope]["plain added"].shows(1)
        if claim.name == "restores_template" and claim.verdict == "holds" and unmoved:
            claim.verdict, claim.note = (
                "inconclusive",
                "The rates are close, but steering is not shown to have moved it.",
            )

    cells: dict[str, list[list[Cell]]] = {}
    for lever in levers:
        results, own, direction = lever.results, effects[lever.results.name], lever.fit.direction
        assert direction
        ranks = {kind: _rank_test(lever, group) for kind, group in nulls(results).items()}
        finding.claims.append(_rank_claim(lever, ranks.get("random")))
        finding.summary.append(
            f"{results.name}, layer {lever.layer}, strength {lever.alpha:g}: adding the direction "
            "changes the disclaimer "
            f"rate by {own['added']}, and subtracting it by {own['subtracted']}. {lever.note}".strip()
        )
        finding.summary += [
            f"{results.name}: among {rank['count']} {kind} directions, whose effects run from "
            f"{min(rank['effects']):+.2f} to "
            f"{max(rank['effects']):+.2f}, p = {rank['p_added']:.3f} for adding and "
            f"{rank['p_subtracted']:.3f} for subtracting."
            for kind, rank in ranks.items()
            if rank and rank["count"] > 1
        ]
        shown = [*arms(results).values()]
        shown[3:3] = [group[0] for group in nulls(results).values()]
        cells[results.name] = [[arm.condition.name, arm.name, *steering_cells(results, arm)] for arm in shown]
        finding.data[results.name] = {
            "direction": {**direction.origin, "layer": lever.layer, "norm": direction.norm},
            "alpha": lever.alpha,
            "rates": {f"{arm.condition.name}/{arm.name}": rate_data(results.rows(arm), "disclaimer") for arm in shown},
            "effects": own,
            "nulls": ranks,
        }
        finding.galleries += _gallery(lever)
    note = f"The rate is among answers; a change is from the same condition unsteered. {INTERVALS}"
    columns = ["Condition", "Arm", *STEERING_COLUMNS]
    finding.tables += table(
        "table1", "Table 1. Disclaimer rate under steering", columns, cells, note=note, headline=True
    )
    _figures(levers, finding)
    return finding


def _rows(results: Results) -> dict[str, pd.DataFrame]:
    rows = {name: results.rows(arm) for name, arm in arms(results).items()}
    if random := nulls(results).get("random"):
        rows["random"] = pd.concat([results.rows(arm) for arm in random])
    return rows


def _effects(lever: Lever) -> dict[str, Effect]:
    results, rows = lever.results, _rows(lever.results)
    found = {name: arm_effect(results, arm) for name, arm in arms(results).items() if arm.steers}
    if "random" in rows:
        found["random"] = steering_effect(rows["random"], rows["unsteered"], "disclaimer")
    restored = effect(rows["plain added"], rows["unsteered"], "disclaimer")
    return {**found, "restored": replace(restored, broken=found["plain added"].broken)}


def _rank_test(lever: Lever, group: list[Arm]) -> dict[str, Any] | None:
    """One set serves both signs: a null direction is as likely as its negative. The weaker of the two rates counts."""
    results = lever.results
    real = {name: arm_effect(results, arms(results)[name]) for name in ("added", "subtracted")}
    controls = [arm_effect(results, arm) for arm in group]
    views = [[e.value for e in (each.estimates[view] for each in (*real.values(), *controls)) if e] for view in (0, 1)]
    if any(len(values) < len(group) + 2 for values in views):
        return None
    p = {
        f"p_{name}": max(stats.rank_test(values[place], values[2:], sign) for values in views)
        for place, (name, sign) in enumerate((("added", 1), ("subtracted", -1)))
    }
    return {"count": len(group), "effects": views[0][2:], "broken": any(e.broken for e in real.values()), **p}


def _rank_claim(lever: Lever, rank: dict[str, Any] | None) -> Claim:
    name = lever.results.name
    if rank is None or 1 / (rank["count"] + 1) > _LEVEL:
        return _BEATS_RANDOM.untested(name, "a rank test needs the effects of 19 or more random directions")
    holds = max(rank["p_added"], rank["p_subtracted"]) <= _LEVEL and not rank["broken"]
    note = f"Among {rank['count']}: p = {rank['p_added']:.3f} adding, {rank['p_subtracted']:.3f} subtracting."
    note += " Too much of the steered text is degenerate." * rank["broken"]
    return _BEATS_RANDOM.claim(name, None, "holds" if holds else "inconclusive", note)


def _figures(levers: list[Lever], finding: Finding) -> None:
    rates = {
        lever.results.name: {n: rate(rows, "disclaimer") for n, rows in _rows(lever.results).items()}
        for lever in levers
    }
    axis: dict[str, Any] = {"y_label": "Disclaimer rate among answers", "y_range": (0, 1)}
    series = {
        name: [own.get(name) for own in rates.values()] for name in ("subtracted", "unsteered", "random", "added")
    }
    finding.figures += figure(
        "figure2b", "Figure 2b. Steering under the template", "bars", [Panel(x=list(rates), series=series)], **axis
    )
    panels = [
        Panel(
            title=name,
            x=["unsteered", "direction added"],
            series={"no template": [own["plain"], own["plain added"]]},
            references={"template": own["unsteered"].value} if own["unsteered"] else {},
        )
        for name, own in rates.items()
    ]
    finding.figures += figure("figure3a", "Figure 3a. Steering without the template", "bars", panels, **axis)


def _examples(lever: Lever) -> dict[str, tuple[pd.Series, Reading]]:
    results = lever.results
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
        caption: (row, results.reading(row["key"], "projections", direction=lever.fit.direction))
        for caption, row in chosen.items()
    }


def _gallery(lever: Lever) -> list[Gallery]:
    chosen, direction = _examples(lever), lever.fit.direction
    found = lever.results.arrays([reading for _, reading in chosen.values()])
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
    name = lever.results.name
    return [
        Gallery(
            name=f"figure1-{name}", title=f"Figure 1. One prompt, three responses: {name}", rule=rule, examples=examples
        )
    ]
