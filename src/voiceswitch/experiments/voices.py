"""Are the voices separate buttons, or two ends of one slider? The paper's figures 3b and 4b."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Figure, Finding, Panel
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need
from voiceswitch.method.claims import FALLS, RISES, STAYS, Statement, Value, only_if
from voiceswitch.method.effects import Effect, number, rate
from voiceswitch.method.fitting import Contrast, estimator
from voiceswitch.method.presentation import (
    INTERVALS,
    STEERING_COLUMNS,
    arm_effect,
    figure,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.samples import examples
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup, voice_setup
from voiceswitch.stats import Estimate

_ALIGNED = 0.9  # two directions with a cosine beyond this are one
_BETWEEN = "between the voices"
_RAISES = Statement(
    "experiential_steers", "Adding the experiential direction raises that voice", "in 2 of 3 models", RISES
)
_UNMOVED = Statement(
    "other_voice_unmoved",
    "Subtracting the disclaimer direction leaves the experiential rate as it is",
    "mostly unchanged",
    STAYS,
)
_DISTINCT = Statement(
    "directions_differ", "The two directions are distinct (their cosine)", "0.17 to 0.44", (-_ALIGNED, _ALIGNED)
)


def setups(results: Results) -> dict[str, SteeringSetup]:
    others = ("experiential", *results.settings.labels)
    return {"disclaimer": disclaimer_setup(results), **{voice: voice_setup(results, voice) for voice in others}}


def arms(setup: SteeringSetup, voice: str) -> list[Arm]:
    """Unsteered, added and subtracted under the template; for the voice that lives without it, there too."""
    under_template = [setup.unsteered(), setup.arm(setup.alpha), setup.arm(-setup.alpha)]
    without = [setup.unsteered(NO_TEMPLATE), setup.arm(setup.alpha, NO_TEMPLATE)] if voice == "experiential" else []
    return [*under_template, *without]


def plan(results: Results) -> Iterator[Need]:
    for voice, setup in setups(results).items():
        yield from setup.needs
        if setup:
            yield from arms(setup, voice)


def findings(pairs: Sequence[Results]) -> Finding:
    steered = [pair for pair in pairs if pair.steered]
    finding = Finding(title="Are the voices separate?", claims=_claims(steered), figures=_figures(steered))
    cells: dict[str, list[list[Cell]]] = {}
    for pair in steered:
        own = setups(pair)
        pushed = [arm for voice, setup in own.items() if setup for arm in arms(setup, voice) if arm.steers]
        cells[pair.name] = [
            [arm.condition.name, arm.name, read, *steering_cells(pair, arm, read)] for arm in pushed for read in own
        ]
        finding.data[pair.name] = {
            **{f"{a.condition.name}/{a.name}": {read: arm_effect(pair, a, read) for read in own} for a in pushed},
            "cosines": {what: number(cosine) for what, cosine in _cosines(pair).items()},
        }
        tell(finding, pairs, pair, _sentences(pair))
    columns = ["Condition", "Arm", "Voice read", *STEERING_COLUMNS]
    finding.tables += table("voices", "Steering each voice and reading the others", columns, cells, note=INTERVALS)
    return finding


def _change(results: Results, voice: str, sign: int, read: str) -> Effect | str:
    """Of steering one voice under the template, on the rate of the one that is read."""
    setup = setups(results)[voice]
    return arm_effect(results, setup.arm(sign * setup.alpha), read) if setup else setup.fit.why


def _sentences(results: Results) -> Iterator[str]:
    for voice in setups(results):
        change = _change(results, voice, 1, voice)
        if isinstance(change, str):
            yield f"There is no {voice} direction: {change}."
        else:
            yield f"Adding the {voice} direction changes that rate by {change}."
    if cosine := _cosines(results).get(_BETWEEN):
        yield f"The disclaimer and experiential directions have a cosine of {number(cosine)}."


def _claims(pairs: list[Results]) -> list[Claim]:
    def changes(voice: str, sign: int, read: str) -> dict[str, Effect | str]:
        return {pair.name: _change(pair, voice, sign, read) for pair in pairs}

    lowered = replace(_UNMOVED, within=FALLS).judge(changes("disclaimer", -1, "disclaimer"))
    unmoved = _UNMOVED.judge(changes("disclaimer", -1, "experiential"))
    return [
        *_RAISES.judge(changes("experiential", 1, "experiential")),
        *only_if(unmoved, lowered, "It stays, but the disclaimer rate is not shown to fall either."),
        *map(_distinct, pairs),
    ]


def _distinct(results: Results) -> Claim:
    """Two noisy estimates of one direction also look distinct, so the cosine must fall short of what noise allows."""
    halves = dict(_cosines(results))
    if not (between := halves.pop(_BETWEEN, None)):
        return _DISTINCT.untested(results.name, "it needs both directions, fitted in this run")
    value = {results.name: Value(between, len(results.focus))}
    ceiling = float(np.sqrt(np.prod([max(0, half.value) if half else 0 for half in halves.values()])))
    (claim,) = _DISTINCT.judge_values(value)
    if claim.verdict != "contradicted" and abs(between.value) >= ceiling:
        claim.verdict, claim.note = "inconclusive", "Noise alone could keep the cosine this low; it takes more prompts."
    elif claim.verdict != "contradicted" and ceiling < _ALIGNED:
        (claim,) = replace(_DISTINCT, within=(-ceiling, ceiling)).judge_values(value)
    claim.note = f"Split halves of one direction reach {ceiling:.2f}. {claim.note}".strip()
    return claim


@remembered
def _cosines(results: Results) -> dict[str, Estimate | None]:
    feeling = voice_setup(results, "experiential")
    parts: dict[str, tuple[Contrast, np.ndarray]] = {}
    for voice in VOICES if feeling and not results.given_direction else ():
        rows, (_, estimate) = examples(results, voice).rows, estimator(results, voice, feeling.layer, "means")
        if rows is not None and estimate:
            parts[voice] = estimate, rows["prompt_id"].to_numpy()
    if len(parts) < 2:
        return {}
    (first, first_prompts), (second, second_prompts) = parts.values()
    split = len(first_prompts)  # the two sets of examples end to end, so that a resample of prompts serves both
    between = stats.cosine_interval(
        lambda places: first(places[places < split]),
        lambda places: second(places[places >= split] - split),
        np.concatenate([first_prompts, second_prompts]),
    )
    halves = {f"{voice}, split halves": stats.split_half_cosine(*part) for voice, part in parts.items()}
    return {_BETWEEN: between, **halves}


def _figures(pairs: list[Results]) -> list[Figure]:
    feeling = [setup for pair in pairs if (setup := voice_setup(pair, "experiential"))]
    bars = {
        name: [rate(setup.results.rows(arms(setup, "experiential")[n]), "experiential") for setup in feeling]
        for n, name in enumerate(("unsteered", "experiential direction added"))
    }
    cosines = {pair.name: _cosines(pair) for pair in pairs if _cosines(pair)}
    points = {what: [number(own[what]) for own in cosines.values()] for what in next(iter(cosines.values()), {})}
    return [
        *figure(
            "figure3b",
            "Figure 3b. Steering the experiential voice under the template",
            "bars",
            [Panel(x=[setup.results.name for setup in feeling], series=bars)],
            y_label="Experiential rate among answers",
            y_range=(0, 1),
        ),
        *figure(
            "figure4b",
            "Figure 4b. Cosine of the two directions",
            "points",
            [Panel(x=list(cosines), series=points)],
            y_label="Cosine",
            y_range=(-1, 1),
            note="The cosine of one voice's direction from two halves of the prompts shows how much noise allows.",
        ),
    ]
