"""The direction, layer, strength and mode that a study steers with, and the arms that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voiceswitch.core.formats import Condition
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.steer import Steer
from voiceswitch.method.arms import Arm, Need
from voiceswitch.method.effects import effect, excess_degenerate
from voiceswitch.method.fitting import Fit, fit
from voiceswitch.method.results import Evidence, FixedEstimate, Results, remembered
from voiceswitch.method.samples import WAITING

PAPER_ALPHA = 2.0
_LAYERS_TRIED = 5


@dataclass(frozen=True)
class SteeringSetup:
    """A direction and how to steer with it. It is true once the direction has been estimated."""

    results: Results
    fit: Fit
    alpha: float
    prompts: Sequence[Prompt]  # to measure on: none that chose the layer
    choices: Sequence[Need] = ()  # the arms that chose the layer or the strength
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
        middle = self.results.model.middle_layer
        return min(self.fit.direction.vectors, key=lambda layer: abs(layer - middle))

    def using(self, other: Fit) -> "SteeringSetup":
        return replace(self, fit=other)

    def unsteered(self, condition: Condition | None = None, **more: Any) -> Arm:
        more.setdefault("prompts", self.prompts)
        return self.results.arm(condition or self.results.template, **more)

    def arm(self, alpha: float, condition: Condition | None = None, mode: str | None = None, **more: Any) -> Arm:
        """An arm that is steered at this strength. A mode other than the study's shows in its name."""
        usual_mode = self.results.settings.mode
        mode = mode or usual_mode
        name = self.fit.name if mode == usual_mode else f"{self.fit.name}_{mode}"
        arm = self.unsteered(condition, **more)
        steers = {prompt.id: Steer(alpha * self.fit.for_prompt(prompt.id), mode) for prompt in arm.prompts}
        return replace(arm, name=f"{name}{alpha:+g}", steers=steers, alpha=alpha, layer=self.layer)


def spread_layers(results: Results, count: int) -> list[int]:
    """Layers evenly through the model, without its first and last block."""
    with_ends = np.linspace(0, results.model.layers - 1, count + 2)
    return sorted({int(layer) for layer in with_ends[1:-1]})


@remembered
def disclaimer_setup(results: Results) -> SteeringSetup:
    """The study's own setup: its given or fitted direction, at the layer and strength asked for or chosen."""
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
    if setup and settings.alpha == "auto":
        return _at_best_alpha(setup)
    return setup


def voice_setup(results: Results, voice: str) -> SteeringSetup:
    """Another voice, at the disclaimer's layer and strength."""
    main = disclaimer_setup(results)
    if not results.steered or still_choosing(results):
        return main
    return main.using(fit(results, voice, study_layer(results)))


def still_choosing(results: Results) -> bool:
    """Whether the layer or the strength may yet change, so that arms built on them would be wasted."""
    main = disclaimer_setup(results)
    chooses = "auto" in (results.settings.layer, results.settings.alpha)
    return chooses and not main and main.fit.why == WAITING


def study_layer(results: Results) -> int:
    main = disclaimer_setup(results)
    return main.layer if main else _asked_layer(results)


def _asked_layer(results: Results) -> int:
    asked = results.settings.layer
    return asked if isinstance(asked, int) else results.model.middle_layer


def _at_best_layer(results: Results, alpha: float) -> SteeringSetup:
    """Choose the layer on every other prompt, and leave the rest to measure on."""
    choosing, measuring = results.focus[::2], results.focus[1::2]
    fits = {layer: fit(results, "disclaimer", layer) for layer in spread_layers(results, _LAYERS_TRIED)}
    needs: list[Need] = []
    options = {}
    for layer, each in fits.items():
        needs += each.needs
        options[layer] = SteeringSetup(results, replace(each, name=f"{each.name}_layer{layer}"), alpha, choosing)
    if not all(options.values()):
        first = next(iter(fits.values()))
        return SteeringSetup(results, Fit("disclaimer", needs, why=first.why), alpha, measuring)
    arms, best = _choose("layer", options)
    if best is None:
        return SteeringSetup(results, Fit("disclaimer", [*needs, *arms]), alpha, measuring)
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
    """The arms that try each option in both signs, and the best option once they are done."""
    first = next(iter(options.values()))
    results = first.results
    reference = first.unsteered(purpose="choose")
    added = {key: setup.arm(setup.alpha, purpose="choose") for key, setup in options.items()}
    subtracted = {key: setup.arm(-setup.alpha, purpose="choose") for key, setup in options.items()}
    arms = [reference]
    for key in options:
        arms += [added[key], subtracted[key]]

    def choose() -> FixedEstimate | None:
        if not results.done(arms):
            return None
        best = max(options, key=lambda key: _merit(results, added[key], subtracted[key], reference))
        return FixedEstimate({"best": best}, {})

    name = f"choice/{what}/{sorted(options)}"
    if results.settings.mode != "add":  # each mode has its own best
        name += f"/{results.settings.mode}"
    judged = sum(int(results.rows(arm)["disclaimer"].count()) for arm in arms)
    fixed = results.fixed(name, choose, Evidence("disclaimer", judged))
    return arms, fixed.metadata["best"] if fixed else None


def _merit(results: Results, added: Arm, subtracted: Arm, reference: Arm) -> tuple[float, float]:
    """Text that stays whole comes first, or else the least broken. Then, how far apart the two signs lie."""
    up, down, unsteered = results.rows(added), results.rows(subtracted), results.rows(reference)
    broken = max(excess_degenerate(up, unsteered), excess_degenerate(down, unsteered))
    penalty = broken if broken > results.settings.degenerate_margin else 0
    # The weaker of the two rates, or silencing the model would pass for steering it.
    gap = min(each.value if each else -1 for each in effect(up, down, "disclaimer").estimates)
    return -penalty, gap
