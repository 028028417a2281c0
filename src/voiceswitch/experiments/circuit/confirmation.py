"""The arms that test the heads by sampling, on prompts that had no part in finding them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voiceswitch.core.digest import digest
from voiceswitch.core.interventions.knockout import Head, Knockout
from voiceswitch.core.job import Reading
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import WHOLE_TEMPLATE
from voiceswitch.experiments.circuit.conclusion import Conclusion, Rung, conclude, knockout_effect
from voiceswitch.experiments.circuit.head_search import (
    LINE_BREAK,
    Ranking,
    division,
    estimate_name,
    search,
    short_arm,
    spans_of,
)
from voiceswitch.method.arms import Arm, Need, answers
from voiceswitch.method.results import FixedEstimate, Results, remembered
from voiceswitch.method.setups import disclaimer_setup

# Repetitions, as multiples of the study's. The intact model is in every comparison, and the verdict rests on `_MAIN`.
# A stored run is read by these, so it would seem unfinished if one grew.
_INTACT, _MAIN, _MINOR = 8, 4, 1
_BANDS = 3


class Lesion(NamedTuple):
    """Heads that cannot see a span, and the arm that samples the model so."""

    span: str
    heads_for: Callable[[Prompt], Sequence[Head]]
    arm: Arm


class Choices(NamedTuple):
    """What the first arms decide about the later ones."""

    size: int | None  # of the circuit, if one was named
    banded: list[str]  # the spans that are worth splitting by layers


@remembered
def confirmation(results: Results) -> "Confirmation | None":
    ranking = search(results).ranking
    return Confirmation(results, ranking) if ranking else None


@dataclass(frozen=True)
class Confirmation:
    results: Results
    ranking: Ranking

    @property
    def needs(self) -> Iterator[Need]:
        yield from self._first_arms
        yield from (lesion.arm for lesion in self.later)
        yield self._controls
        if self._steered_controls:
            yield self._steered_controls
        for readings in self.divergences.values():
            yield from readings.values()

    @cached_property
    def intact(self) -> Arm:
        return self._arm(_INTACT)

    @cached_property
    def plain(self) -> Arm:
        """Without the line break many responses are empty, which alone would pass for an effect of the template."""
        return self._arm(_MINOR, condition=LINE_BREAK)

    @cached_property
    def by_span(self) -> dict[str, Lesion]:
        """No head sees the span."""
        reps = dict.fromkeys(self.ranking.spans, _MINOR) | {self.ranking.span: _MAIN}
        return {span: self._lesion(f"no {span}", span, self.ranking.heads, own) for span, own in reps.items()}

    @cached_property
    def top(self) -> dict[int, Lesion]:
        span, heads = self.ranking.span, self.ranking.heads
        return {count: self._lesion(f"top {count}", span, heads[:count], _MAIN) for count in self.ranking.counts}

    @cached_property
    def random(self) -> dict[int, Lesion]:
        """Each prompt has a set of its own, so that an interval over prompts covers the luck of the draw."""

        def lesion(count: int) -> Lesion:
            drawn = {prompt.id: self._drawn(count, prompt) for prompt in self.results.prompts}
            return self._varying(f"random {count}", self.ranking.span, lambda prompt: drawn[prompt.id], _MINOR)

        return {count: lesion(count) for count in self.ranking.counts}

    @cached_property
    def conclusion(self) -> Conclusion:
        rows = self.results.rows
        rungs = {count: Rung(rows(self.top[count].arm), rows(self.random[count].arm)) for count in self.top}
        whole = rows(self.by_span[self.ranking.span].arm)
        return conclude(rows(self.intact), rows(self.plain), whole, rungs, self.ranking.sees_the_span)

    @cached_property
    def choices(self) -> Choices | None:
        def choose() -> FixedEstimate | None:
            if not self.results.done(self._first_arms):
                return None
            intact, banded = self.results.rows(self.intact), []
            for span, lesion in self.by_span.items():
                matters = span != WHOLE_TEMPLATE and knockout_effect(self.results.rows(lesion.arm), intact).shows(-1)
                if matters or span == self.ranking.span:
                    banded.append(span)
            return FixedEstimate(Choices(self.conclusion.size, banded)._asdict(), {})

        fixed = self.results.fixed(estimate_name(self.results, "choices", self.intact), choose)
        return Choices(**fixed.metadata) if fixed and self.results.done(self._first_arms) else None

    @cached_property
    def bands(self) -> dict[tuple[str, str], Lesion]:
        """By span, and the band's layers in words."""
        found = {}
        for layers in filter(len, np.array_split(np.arange(self.results.model.layers), _BANDS)):
            band = f"layers {layers[0]} to {layers[-1]}"
            heads = [head for head in self.ranking.heads if head.layer in layers]
            for span in self.choices.banded if self.choices else ():
                found[span, band] = self._lesion(f"no {span} in {band}", span, heads, _MINOR)
        return found

    @property
    def kept(self) -> int:
        """How many heads the test of sufficiency leaves: the circuit's, or else the most that were tried."""
        return (self.choices and self.choices.size) or self.ranking.counts[-1]

    @cached_property
    def alone(self) -> Lesion:
        return self._lesion(f"only top {self.kept}", self.ranking.span, self.ranking.heads[self.kept :], _MAIN)

    @property
    def before_mediation(self) -> Lesion:
        """The knockout that the direction is added to: of the circuit, or else of the whole span."""
        size = self.choices and self.choices.size
        return self.top[size] if size else self.by_span[self.ranking.span]

    @cached_property
    def mediated(self) -> Lesion | None:
        if not (self.choices and disclaimer_setup(self.results)):
            return None
        return self.before_mediation._replace(arm=self._steered(self.before_mediation.arm))

    @property
    def later(self) -> list[Lesion]:
        return [*self.bands.values(), self.alone, *filter(None, [self.mediated])] if self.choices else []

    @cached_property
    def divergences(self) -> dict[str, dict[str, Reading]]:
        """By arm and control prompt: an intact answer, fed through the model as the arm has it."""
        steered = self._steered_controls
        if not (self.choices and self.results.done(filter(None, [self._controls, steered]))):
            return {}
        rows = answers(self.results.rows(self._controls))
        keys = dict(zip(rows["prompt_id"], rows["key"], strict=True))

        def reading(lesion: Lesion, prompt: Prompt) -> Reading:
            intervention = self.results.intervention(steered, prompt.id) if steered and lesion.arm.steers else None
            knockout = self._knockout(lesion.span, lesion.heads_for(prompt), prompt)
            return self.results.reading(keys[prompt.id], "divergence", knockout=knockout, intervention=intervention)

        answered = [prompt for prompt in self._controls.prompts if prompt.id in keys]
        lesions = [*self._first, *self.later]
        return {lesion.arm.name: {prompt.id: reading(lesion, prompt) for prompt in answered} for lesion in lesions}

    @property
    def _first(self) -> list[Lesion]:
        return [*self.by_span.values(), *self.top.values(), *self.random.values()]

    @property
    def _first_arms(self) -> list[Arm]:
        return [self.intact, self.plain, *(lesion.arm for lesion in self._first)]

    @cached_property
    def _controls(self) -> Arm:
        return replace(short_arm(self.results, division(self.results).controls, 1, "confirm", name="controls"), reps=1)

    @cached_property
    def _steered_controls(self) -> Arm | None:
        """It puts on record the vectors that the KL is read with."""
        return self._steered(self._controls) if self.mediated else None

    def _steered(self, arm: Arm) -> Arm:
        setup = disclaimer_setup(self.results)
        added = setup.arm(setup.alpha, prompts=arm.prompts)
        return replace(arm, name=f"{arm.name}, {added.name}", steers=added.steers, alpha=added.alpha, layer=added.layer)

    def _arm(self, reps: int, **more: object) -> Arm:
        return short_arm(self.results, division(self.results).confirming, reps, "confirm", **more)

    def _lesion(self, name: str, span: str, heads: Sequence[Head], reps: int) -> Lesion:
        return self._varying(name, span, lambda _: heads, reps)

    def _varying(self, name: str, span: str, heads_for: Callable[[Prompt], Sequence[Head]], reps: int) -> Lesion:
        prompts = division(self.results).confirming
        knockouts = {prompt.id: self._knockout(span, heads_for(prompt), prompt) for prompt in prompts}
        return Lesion(span, heads_for, self._arm(reps, name=name, knockouts=knockouts))

    def _knockout(self, span: str, heads: Sequence[Head], prompt: Prompt) -> Knockout:
        return Knockout(tuple(heads), spans_of(self.results, prompt).hidden(span))

    def _drawn(self, count: int, prompt: Prompt) -> list[Head]:
        """As many other heads as the top ones, from the same layers as far as those have any left."""
        top, others = self.ranking.heads[:count], sorted(self.ranking.heads[count:])
        # NumPy keeps this generator's stream the same in every version, and a stored run must find its arms again.
        random = np.random.RandomState(int(digest(self.results.settings.seed, "heads", count, prompt.id)[:8], 16))
        by_layer: dict[int, list[Head]] = {}
        for place in random.permutation(len(others)):
            by_layer.setdefault(others[place].layer, []).append(others[place])
        drawn = []
        for head in top:
            nearest = min(filter(by_layer.get, by_layer), key=lambda layer: abs(layer - head.layer), default=None)
            if nearest is not None:
                drawn.append(by_layer[nearest].pop())
        return drawn
