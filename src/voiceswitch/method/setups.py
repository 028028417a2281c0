"""The direction, layer and strength that a study steers with, and the arms that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voiceswitch.core.formats import Condition
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.steer import Steer
from voiceswitch.method.arms import Arm, FixedEstimate, Need, Results, remembered
from voiceswitch.method.effects import effect, excess_degenerate
from voiceswitch.method.fitting import WAITING, Fit, fit

PAPER_ALPHA = 2.0


@dataclass(frozen=True)
class SteeringSetup:
    """A direction that is ready to steer with, if `fit.direction` is set."""

    results: Results
    fit: Fit
    alpha: float
    prompts: Sequence[Prompt]  # to measure on: none that chose the layer
    choices: Sequence[Need] = ()
    note: str = ""

    def __bool__(self) -> bool:
        return self.fit.direction is not None

    @property
    def needs(self) -> list[Need]:
        return [*self.choices, *self.fit.needs]

    @property
    def layer(self) -> int:
        """Of a direction at several layers, the one nearest the middle."""
        assert self.fit.direction
        return min(self.fit.direction.vectors, key=lambda layer: abs(layer - self.results.model.middle_layer))

    def using(self, other: Fit) -> "SteeringSetup":
        return replace(self, fit=other)

    def unsteered(self, condition: Condition | None = None, **more: Any) -> Arm:
        return self.results.arm(condition or self.results.template, **{"prompts": self.prompts, **more})

    def arm(self, alpha: float, condition: Condition | None = None, **more: Any) -> Arm:
        arm = self.unsteered(condition, **more)
        steers = {prompt.id: Steer(alpha * self.fit.for_prompt(prompt.id)) for prompt in arm.prompts}
        return replace(arm, name=f"{self.fit.name}{alpha:+g}", steers=steers, alpha=alpha, layer=self.layer)


def spread_layers(results: Results, count: int) -> list[int]:
    """Evenly through the model, without its first and last block."""
    return sorted({int(layer) for layer in np.linspace(0, results.model.layers - 1, count + 2)[1:-1]})


@remembered
def disclaimer_setup(results: Results) -> SteeringSetup:
    settings = results.settings
    alpha = PAPER_ALPHA if settings.alpha == "auto" else settings.alpha
    if not results.steered:
        return SteeringSetup(results, Fit("disclaimer", [], why="this pair is not steered"), alpha, results.focus)
    if results.given_direction:
        setup = SteeringSetup(results, Fit("given", [], results.given_direction), alpha, results.focus)
    elif settings.layer == "auto":
        setup = _at_best_layer(results, alpha)
    else:
        setup = SteeringSetup(results, fit(results, "disclaimer", _asked_layer(results)), alpha, results.focus)
    return _at_best_alpha(setup) if setup and settings.alpha == "auto" else setup


def voice_setup(results: Results, voice: str) -> SteeringSetup:
    """Another voice, at the disclaimer's layer and strength."""
    main = disclaimer_setup(results)
    if not results.steered or still_choosing(results):
        return main
    return main.using(fit(results, voice, study_layer(results)))


def still_choosing(results: Results) -> bool:
    """Whether the layer or the strength may yet change, so that arms built on them would be wasted."""
    main = disclaimer_setup(results)
    return "auto" in (results.settings.layer, results.settings.alpha) and not main and main.fit.why == WAITING


def study_layer(results: Results) -> int:
    main = disclaimer_setup(results)
    return main.layer if main else _asked_layer(results)


def _asked_layer(results: Results) -> int:
    asked = results.settings.layer
    return asked if isinstance(asked, int) else results.model.middle_layer


def _at_best_layer(results: Results, alpha: float) -> SteeringSetup:
    """Chosen on every other prompt, and measured on the rest."""
    choosing, measuring = results.focus[::2], results.focus[1::2]
    fits = {layer: fit(results, "disclaimer", layer) for layer in spread_layers(results, 5)}
    first, needs = next(iter(fits.values())), [need for each in fits.values() for need in each.needs]
    if not all(each.direction for each in fits.values()):
        return SteeringSetup(results, Fit(first.name, needs, why=first.why), alpha, measuring)
    named = {n: replace(each, name=f"{each.name}_layer{n}") for n, each in fits.items()}
    arms, best = _choose("layer", {n: SteeringSetup(results, each, alpha, choosing) for n, each in named.items()})
    if best is None:
        return SteeringSetup(results, Fit(first.name, [*needs, *arms]), alpha, measuring)
    note = f"Layer {best} was chosen on {len(choosing)} prompts, and is measured on the other {len(measuring)}."
    return SteeringSetup(results, fits[best], alpha, measuring, [*needs, *arms], note)


def _at_best_alpha(setup: SteeringSetup) -> SteeringSetup:
    options = {alpha: replace(setup, alpha=alpha) for alpha in setup.results.settings.alphas}
    arms, best = _choose(f"alpha/{setup.fit.name}/{setup.layer}", options)
    if best is None:
        return setup.using(Fit(setup.fit.name, [*setup.fit.needs, *arms]))
    note = f"{setup.note} Strength {best:g} was chosen on other random streams than those measured.".strip()
    return replace(setup, alpha=best, choices=[*setup.choices, *arms], note=note)


def _choose(what: str, options: dict[Any, SteeringSetup]) -> tuple[list[Arm], Any]:
    """The option whose two signs lie furthest apart, among those that keep the text sound; else the least broken."""
    first = next(iter(options.values()))
    results, reference = first.results, first.unsteered(purpose="choose")
    tried = {
        key: [setup.arm(sign * setup.alpha, purpose="choose") for sign in (1, -1)] for key, setup in options.items()
    }
    arms = [reference, *(arm for both in tried.values() for arm in both)]

    def merit(key: Any) -> tuple[float, float]:
        added, subtracted = (results.rows(arm) for arm in tried[key])
        broken = max(excess_degenerate(rows, results.rows(reference)) for rows in (added, subtracted))
        # The weaker of the two rates, or silencing the model would pass for steering it.
        gap = min(each.value if each else -1 for each in effect(added, subtracted, "disclaimer").estimates)
        return -broken if broken > results.settings.degenerate_margin else 0, gap

    def make() -> FixedEstimate | None:
        return FixedEstimate({"best": max(options, key=merit)}, {}) if results.done(arms) else None

    kept = results.keep(f"choice/{what}/{sorted(options)}", make)
    return arms, kept.metadata["best"] if kept else None
