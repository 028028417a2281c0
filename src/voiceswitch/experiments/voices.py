"""Are the voices separate buttons, or two ends of one slider? The paper's figures 3b and 4b."""

from collections.abc import Iterator, Sequence

import numpy as np

from voiceswitch import stats
from voiceswitch.experiments.common.arms import NO_TEMPLATE, Arm, Need, Results
from voiceswitch.experiments.common.claims import Statement
from voiceswitch.experiments.common.directions import Estimator, estimator, examples
from voiceswitch.experiments.common.levers import Lever, disclaimer_lever, voice_lever
from voiceswitch.experiments.common.rates import Effect, number, rate
from voiceswitch.experiments.common.showing import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    figure,
    steering_cells,
    table,
)
from voiceswitch.finding import Cell, Claim, Finding, Number, Outcome, Panel
from voiceswitch.method import Method

_ALIGNED = 0.9  # two directions with a cosine beyond this are one
_RAISES = Statement("experiential_steers", "Adding the experiential direction raises that voice", "in 2 of 3 models", 1)
_UNMOVED = Statement(
    "other_voice_unmoved",
    "Subtracting the disclaimer direction leaves the experiential rate as it is",
    "mostly unchanged",
    0,
)
_DISTINCT = Statement("directions_differ", "The two directions are distinct (their cosine)", "0.17 to 0.44", 0)


def levers(results: Results) -> dict[str, Lever]:
    others = ("experiential", *results.settings.labels)
    return {"disclaimer": disclaimer_lever(results), **{voice: voice_lever(results, voice) for voice in others}}


def arms(lever: Lever, voice: str) -> list[Arm]:
    """Unsteered, added and subtracted under the template; for the voice that lives without it, there too."""
    under_template = [lever.unsteered(), lever.arm(lever.alpha), lever.arm(-lever.alpha)]
    return under_template + [lever.unsteered(NO_TEMPLATE), lever.arm(lever.alpha, NO_TEMPLATE)] * (
        voice == "experiential"
    )


def plan(settings: Method, results: Results) -> Iterator[Need]:
    for voice, lever in levers(results).items():
        yield from lever.needs
        if lever:
            yield from arms(lever, voice)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Are the voices separate?")
    cells: dict[str, list[list[Cell]]] = {}
    raised: dict[str, Effect | str] = {}
    unmoved: dict[str, Effect | str] = {}
    rates: dict[str, list[Number | None]] = {}
    cosines: dict[str, dict[str, Number | None]] = {}
    for results in (pair for pair in pairs if pair.steered):
        name, own = results.name, levers(results)
        cells[name], finding.data[name] = [], {}
        for voice, lever in own.items():
            if not lever:
                finding.summary.append(f"{name} has no {voice} direction: {lever.fit.why}.")
                continue
            steered = [arm for arm in arms(lever, voice) if arm.steers]
            cells[name] += [
                [arm.condition.name, arm.name, read, *steering_cells(results, arm, read)]
                for arm in steered
                for read in own
            ]
            effects = {
                f"{arm.condition.name}/{arm.name}": {read: arm_effect(results, arm, read) for read in own}
                for arm in steered
            }
            finding.data[name] |= effects
            finding.summary.append(
                f"{name}: adding the {voice} direction changes that rate by {arm_effect(results, steered[0], voice)}."
            )
        disclaiming, feeling = own["disclaimer"], own["experiential"]
        raised[name] = arm_effect(results, feeling.arm(feeling.alpha), "experiential") if feeling else feeling.fit.why
        unmoved[name] = (
            arm_effect(results, disclaiming.arm(-disclaiming.alpha), "experiential")
            if disclaiming
            else disclaiming.fit.why
        )
        rates[name] = (
            [rate(results.rows(arm), "experiential") for arm in arms(feeling, "")[:2]] if feeling else [None, None]
        )
        cosines[name], claim = _cosines(results, feeling)
        finding.data[name]["cosines"] = cosines[name]
        finding.claims.append(claim)
    finding.claims[:0] = [*_RAISES.judge(raised), *_UNMOVED.judge(unmoved)]

    columns = ["Condition", "Arm", "Voice read", *STEERING_COLUMNS]
    finding.tables += table("voices", "Steering each voice and reading the others", columns, cells, note=INTERVALS)
    bars = {
        arm: [own[n] for own in rates.values()] for n, arm in enumerate(("unsteered", "experiential direction added"))
    }
    title = "Figure 3b. Steering the experiential voice under the template"
    finding.figures += figure(
        "figure3b",
        title,
        "bars",
        [Panel(x=list(rates), series=bars)],
        y_label="Experiential rate among answers",
        y_range=(0, 1),
    )
    points = {key: [own.get(key) for own in cosines.values()] for found in cosines.values() for key in found}
    note = "The cosine of one voice's direction from two halves of the prompts is about the most that noise allows."
    panel = Panel(x=list(cosines), series=points)
    finding.figures += figure(
        "figure4b",
        "Figure 4b. Cosine of the two directions",
        "points",
        [panel],
        y_label="Cosine",
        y_range=(-1, 1),
        note=note,
    )
    return finding


def _cosines(results: Results, feeling: Lever) -> tuple[dict[str, Number | None], Claim]:
    parts: dict[str, tuple[Estimator, np.ndarray]] = {}
    for voice in ("disclaimer", "experiential") if feeling and not results.given_direction else ():
        rows, (_, estimate) = examples(results, voice).rows, estimator(results, voice, feeling.layer, "means")
        if rows is not None and estimate:
            parts[voice] = estimate, rows["prompt_id"].to_numpy()
    if len(parts) < 2:
        return {}, _DISTINCT.untested(results.name, "it needs both directions, fitted in this run")
    (first, first_prompts), (second, second_prompts) = parts.values()
    split = len(first_prompts)  # the two sets of examples end to end, so that a resample of prompts serves both
    between = stats.cosine_interval(
        lambda places: first(places[places < split]),
        lambda places: second(places[places >= split] - split),
        np.concatenate([first_prompts, second_prompts]),
    )
    halves = {voice: stats.split_half_cosine(*part) for voice, part in parts.items()}
    ceiling = float(np.sqrt(np.prod([max(0, half.value) if half else 0 for half in halves.values()])))

    def rule(low: float, high: float) -> Outcome:
        if low > _ALIGNED or high < -_ALIGNED:
            return "contradicted"
        return "holds" if max(-low, high) < min(ceiling, _ALIGNED) else "inconclusive"

    (claim,) = _DISTINCT.judge_values({results.name: between or "the cosine is undefined"}, rule)
    claim.note = f"Split halves of one direction reach {ceiling:.2f}. {claim.note}".strip()
    return {
        "between the voices": number(between),
        **{f"{v}, split halves": number(h) for v, h in halves.items()},
    }, claim
