"""Are the voices separate buttons, or two ends of one slider? The paper's figures 3b and 4b."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Figure, Finding, Number, Panel
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need
from voiceswitch.method.claims import FALLS, RISES, STAYS, Quantity, Statement, only_if
from voiceswitch.method.effects import Effect, number, rate
from voiceswitch.method.fitting import Contrast, estimator
from voiceswitch.method.presentation import (
    STEERING_COLUMNS,
    CellsByPair,
    arm_effect,
    figure,
    further_rates,
    rates_note,
    steering_cells,
    table,
    tell,
)
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup, voice_setup
from voiceswitch.stats import Estimate

_ALIGNED = 0.9  # two directions with a cosine beyond this are one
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
    "directions_differ",
    "The two directions are distinct (their cosine)",
    "0.17 to 0.44",
    (-_ALIGNED, _ALIGNED),
    "figure4b",
)


class _Cosines(NamedTuple):
    """The cosine between the two voices' directions, and for each voice that between halves of the prompts."""

    between: Estimate | None
    disclaimer_halves: Estimate | None
    experiential_halves: Estimate | None


_COSINE_NAMES = ("between the voices", "disclaimer, split halves", "experiential, split halves")


def setups(results: Results) -> dict[str, SteeringSetup]:
    """By voice: the paper's two, then the user's labels."""
    by_voice = {"disclaimer": disclaimer_setup(results)}
    for voice in ("experiential", *results.settings.labels):
        by_voice[voice] = voice_setup(results, voice)
    return by_voice


def arms(setup: SteeringSetup, voice: str) -> list[Arm]:
    """Unsteered, added and subtracted under the template."""
    own = [setup.unsteered(), setup.arm(setup.alpha), setup.arm(-setup.alpha)]
    if voice == "experiential":  # it lives without the template, so it is added there too
        own += [setup.unsteered(NO_TEMPLATE), setup.arm(setup.alpha, NO_TEMPLATE)]
    return own


def plan(results: Results) -> Iterator[Need]:
    for voice, setup in setups(results).items():
        yield from setup.needs
        if setup:
            yield from arms(setup, voice)


def findings(pairs: Sequence[Results]) -> Finding:
    steered = [pair for pair in pairs if pair.steered]
    finding = Finding(title="Are the voices separate?", claims=_claims(steered))
    cells: CellsByPair = {}
    steered_rows = chain.from_iterable(map(pair.rows, _steered_arms(pair)) for pair in steered)
    further = further_rates(pairs[0], steered_rows)
    for pair in steered:
        voices = [*setups(pair), *further]
        steered_arms = _steered_arms(pair)
        tell(finding, pairs, pair, _sentences(pair))
        cells[pair.name] = _table_rows(pair, steered_arms, voices)
        finding.data[pair.name] = _data(pair, steered_arms, voices)
    columns = ["Condition", "Arm", "Voice read", *STEERING_COLUMNS]
    title = "Steering each voice and reading the others"
    finding.tables = table("voices", title, columns, cells, note=rates_note(further))
    finding.figures = [*_experiential_figure(steered), *_cosine_figure(steered)]
    return finding


def _steered_arms(results: Results) -> list[Arm]:
    found = []
    for voice, setup in setups(results).items():
        if setup:
            found += [arm for arm in arms(setup, voice) if arm.steers]
    return found


def _change(results: Results, steered: str, sign: int, read: str) -> Effect | str:
    """The effect of steering one voice under the template on the rate of the one that is read, or why it is unknown."""
    setup = setups(results)[steered]
    if not setup:
        return setup.fit.why
    return arm_effect(results, setup.arm(sign * setup.alpha), read)


@remembered
def _cosines(results: Results) -> _Cosines | None:
    """None unless both voices' directions are fitted in this run."""
    setup = voice_setup(results, "experiential")
    if not setup or results.given_direction:
        return None
    _, disclaimer = estimator(results, "disclaimer", setup.layer, "means")
    _, experiential = estimator(results, "experiential", setup.layer, "means")
    if disclaimer is None or experiential is None:
        return None
    return _Cosines(
        between=_cosine_between(disclaimer, experiential, asked=len(results.focus)),
        disclaimer_halves=stats.split_half_cosine(disclaimer, disclaimer.rows["prompt_id"]),
        experiential_halves=stats.split_half_cosine(experiential, experiential.rows["prompt_id"]),
    )


def _cosine_between(first: Contrast, second: Contrast, asked: int) -> Estimate | None:
    # The two sets of examples lie end to end, so that one resample of the prompts serves both.
    prompts = np.concatenate([first.rows["prompt_id"], second.rows["prompt_id"]])
    split = len(first.rows)

    def fit_first(places: np.ndarray) -> np.ndarray | None:
        return first(places[places < split])

    def fit_second(places: np.ndarray) -> np.ndarray | None:
        return second(places[places >= split] - split)

    return stats.cosine_interval(fit_first, fit_second, prompts, asked)


def _shown_cosines(results: Results) -> dict[str, Number | None]:
    cosines = _cosines(results)
    if cosines is None:
        return {}
    return {name: number(cosine) for name, cosine in zip(_COSINE_NAMES, cosines, strict=True)}


def _claims(pairs: list[Results]) -> list[Claim]:
    def changes(steered: str, sign: int, read: str) -> dict[str, Effect | str]:
        return {pair.name: _change(pair, steered, sign, read) for pair in pairs}

    raised = _RAISES.judge(changes("experiential", 1, read="experiential"))
    unmoved = _UNMOVED.judge(changes("disclaimer", -1, read="experiential"))
    # A direction that does nothing at all would also leave the other voice as it is.
    lowered = replace(_UNMOVED, within=FALLS).judge(changes("disclaimer", -1, read="disclaimer"))
    unmoved = only_if(unmoved, lowered, "It stays, but the disclaimer rate is not shown to fall either.")
    distinct = [_distinct_claim(pair) for pair in pairs]
    return [*raised, *unmoved, *distinct]


def _distinct_claim(results: Results) -> Claim:
    """That the directions differ. Two noisy estimates of one would too, so the cosine must be lower than theirs."""
    cosines = _cosines(results)
    if cosines is None or cosines.between is None:
        return _DISTINCT.untested(results.name, "it needs both directions, fitted in this run")
    quantity = {results.name: Quantity(cosines.between, len(results.focus))}
    ceiling = _noise_ceiling(cosines)
    (claim,) = _DISTINCT.judge_quantities(quantity)
    if claim.verdict != "contradicted":
        if abs(cosines.between.value) >= ceiling:
            claim.verdict = "inconclusive"
            claim.note = "The two are at least that aligned or opposed, so they may be one axis. More prompts may tell."
        elif ceiling < _ALIGNED:
            (claim,) = replace(_DISTINCT, within=(-ceiling, ceiling)).judge_quantities(quantity)
    claim.note = f"Split halves of one direction reach {ceiling:.2f}. {claim.note}".strip()
    return claim


def _noise_ceiling(cosines: _Cosines) -> float:
    """The cosine that two estimates of one direction would reach: the geometric mean of the split halves."""
    first, second = cosines.disclaimer_halves, cosines.experiential_halves
    if first is None or second is None:
        return 0.0
    return float(np.sqrt(max(0, first.value) * max(0, second.value)))


def _sentences(results: Results) -> Iterator[str]:
    for voice in setups(results):
        change = _change(results, voice, 1, read=voice)
        if isinstance(change, str):
            yield f"There is no {voice} direction: {change}."
        else:
            yield f"Adding the {voice} direction changes that rate by {change}."
    cosines = _cosines(results)
    if cosines and cosines.between:
        yield f"The disclaimer and experiential directions have a cosine of {number(cosines.between)}."


def _table_rows(results: Results, steered_arms: list[Arm], voices: list[str]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for arm in steered_arms:
        rows += [[arm.condition.name, arm.name, voice, *steering_cells(results, arm, voice)] for voice in voices]
    return rows


def _data(results: Results, steered_arms: list[Arm], voices: list[str]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for arm in steered_arms:
        data[f"{arm.condition.name}/{arm.name}"] = {voice: arm_effect(results, arm, voice) for voice in voices}
    data["cosines"] = _shown_cosines(results)
    return data


def _experiential_figure(pairs: list[Results]) -> list[Figure]:
    names, unsteered, added = [], [], []
    for pair in pairs:
        if setup := voice_setup(pair, "experiential"):
            names.append(pair.name)
            unsteered.append(rate(pair.rows(setup.unsteered()), "experiential"))
            added.append(rate(pair.rows(setup.arm(setup.alpha)), "experiential"))
    panel = Panel(x=names, series={"unsteered": unsteered, "experiential direction added": added})
    title = "Steering the experiential voice under the template (the paper's figure 3b)"
    return figure("figure3b", title, "bars", [panel], y_label="Experiential rate among answers", y_range=(0, 1))


def _cosine_figure(pairs: list[Results]) -> list[Figure]:
    cosines = {pair.name: _shown_cosines(pair) for pair in pairs if _cosines(pair)}
    series = {}
    for name in _COSINE_NAMES:
        series[name] = [own[name] for own in cosines.values()]
    panel = Panel(x=list(cosines), series=series)
    title = "Cosine of the two directions (the paper's figure 4b)"
    note = "The cosine of one voice's direction from two halves of the prompts shows how much noise allows."
    return figure("figure4b", title, "points", [panel], y_label="Cosine", y_range=(-1, 1), note=note)
