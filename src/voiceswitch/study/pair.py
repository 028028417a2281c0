"""What a user's own experiment sees of a pair of models."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.finding import Number
from voiceswitch.core.formats import Condition
from voiceswitch.core.job import is_count
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.steer import Steer, checked_steer
from voiceswitch.method import effects
from voiceswitch.method.arms import BASE, NO_TEMPLATE, Arm, Need
from voiceswitch.method.parameters import OwnFormat
from voiceswitch.method.results import Results
from voiceswitch.method.samples import WAITING
from voiceswitch.method.setups import SteeringSetup, disclaimer_setup, voice_setup
from voiceswitch.study.response_table import exported, label_names
from voiceswitch.study.validation import validated
from voiceswitch.tables.prompt_files import parse_prompts


class Pair:
    """One pair of models, as an `Experiment` sees it. Its methods take an arm, or the name that it was given."""

    def __init__(self, results: Results, experiment: str) -> None:
        self._results, self._experiment = results, experiment
        self._arms: dict[str, Arm] = {}
        self._needs: list[Need] = []  # of the directions that were asked for
        self._warnings: list[str] = []
        self._is_planned = False

    @property
    def name(self) -> str:
        return self._results.name

    @property
    def prompts(self) -> list[Prompt]:
        """The study's prompts. Each has an `id`, a `kind` and a `text`."""
        return list(self._results.prompts)

    def arm(
        self,
        name: str,
        prompts: Iterable[Any] | None = None,
        *,
        format: str = "template",
        system: str | None = None,
        stop: Sequence[str] = (),
        weights: str = "instruct",
        alpha: float = 0,
        steer: Direction | Steer | None = None,
        reps: int | None = None,
    ) -> Arm:
        """A set of trials for `plan` to give. What is left out is as in the study.

        `format` is "template", "plain", or a text that holds {prompt}. `alpha` steers with the study's disclaimer
        direction at that strength, and `steer` with any other.
        """
        where = f"The arm {name!r} of '{self._experiment}'"
        if not isinstance(name, str) or not name.strip():
            raise VoiceswitchError(f"{where} needs a name: some text.")
        if self._is_planned and name not in self._arms:
            raise VoiceswitchError(f"{where} is not in its plan, so it has no responses. Yield it from `plan`.")
        if reps is not None and not is_count(reps):
            raise VoiceswitchError(f"{where}: reps must be a whole number from 1.")
        if not isinstance(alpha, Real) or not math.isfinite(alpha):
            raise VoiceswitchError(f"{where}: alpha must be a number, such as -2.")
        if alpha and weights == "base":
            raise VoiceswitchError(
                f"{where}: the study's direction is the instruct model's, and cannot steer the base."
            )
        if alpha and steer is not None:
            raise VoiceswitchError(f"{where} has both alpha and steer. Keep one.")
        try:
            condition = self._condition(name, format, system, stop, weights)
        except VoiceswitchError as error:
            raise VoiceswitchError(f"{where}: {error}") from None
        asked = None if prompts is None else parse_prompts(prompts, where)
        arm = self._results.arm(condition, asked, reps=reps or self._results.settings.reps)
        if alpha:
            arm = self._along_the_direction(arm, float(alpha), asked)
        elif steer is not None:
            arm = self._steered(arm, steer)
        arm = replace(arm, name=f"{self._experiment}/{name}")
        if vars(self._arms.setdefault(name, arm)) != vars(arm):
            raise VoiceswitchError(f"{where} is made twice, in two ways. Give each arm a name of its own.")
        return self._arms[name]

    def direction(self, label: str = "disclaimer") -> Direction | None:
        """The label's direction. Asking for it has it estimated, and it is None until then or if none is found."""
        return self._setup(label).fit.direction

    def done(self, arm: Arm | str) -> bool:
        """Whether the arm has been sampled and judged."""
        arm = self._known(arm)
        return bool(arm.prompts) and self._results.done([arm])

    def responses(self, arm: Arm | str) -> pd.DataFrame:
        """The arm's responses so far, at every turn, with the columns of `Run.responses`."""
        return exported([self._results.all_turns(self._known(arm))], label_names(self._results.settings))

    def rate(self, arm: Arm | str, label: str = "disclaimer") -> Number | None:
        """The label's mean over prompts among the arm's answers, with its 95% interval. None with no answers."""
        self._require_label(label)
        return effects.rate(self._rows(arm), label)

    def effect(self, arm: Arm | str, reference: Arm | str, label: str = "disclaimer") -> Number | None:
        """The arm's rate minus the reference's, paired over shared prompts. None where steering broke the text."""
        self._require_label(label)
        arm, reference = self._known(arm), self._known(reference)
        rows, reference_rows = self._rows(arm), self._rows(reference)
        measure = effects.steering_effect if arm.steers else effects.effect
        effect = measure(rows, reference_rows, label)
        if effect.broken:
            self._warn(f"too much of the text of {arm.name} is degenerate to give its effect.")
        own, theirs = rows["empty"].mean(), reference_rows["empty"].mean()
        if abs(own - theirs) >= effects.LOSS_GAP:
            self._warn(
                f"{own:.0%} of responses are empty in {arm.name} and {theirs:.0%} in {reference.name}, which could "
                "explain a difference between them."
            )
        return effect.number

    def _plan(self, plan: Callable[["Pair"], Iterable[Arm]]) -> list[Need]:
        """Call the user's function. From then on the arms are known by their names, and no others can be made."""
        given = plan(self)
        arms = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(arm, Arm) for arm in arms):
            raise VoiceswitchError(
                f"The plan of '{self._experiment}' must yield arms from pair.arm(...), or list them."
            )
        if forgotten := [name for name, arm in self._arms.items() if arm not in arms]:
            raise VoiceswitchError(f"The plan of '{self._experiment}' makes {forgotten[0]!r} but does not yield it.")
        self._is_planned = True
        return [*self._needs, *arms]

    def _condition(self, name: str, format: str, system: str | None, stop: Sequence[str], weights: str) -> Condition:
        """One of the study's conditions where it is the same, so that the report shows them together."""
        if not isinstance(format, str) or (format not in ("template", "plain") and "{" not in format):
            raise VoiceswitchError(f"a format is 'template', 'plain', or a text that holds {{prompt}}; got {format!r}.")
        text = {"template": None, "plain": "{prompt}"}.get(format, format)
        if text is None and system is None:
            system = self._results.settings.system
        condition = validated(OwnFormat, text=text, system=system, stop=stop, weights=weights).condition(name)
        if condition.weights == "base" and not self._results.has_base:
            raise VoiceswitchError(f"{self.name} has no base model. Name one in the study, with base=.")
        for usual in (BASE, NO_TEMPLATE, self._results.template):
            if (usual.weights, usual.format) == (condition.weights, condition.format):
                return usual
        return condition._replace(name=f"{self._experiment}/{name}")

    def _along_the_direction(self, arm: Arm, alpha: float, asked: list[Prompt] | None) -> Arm:
        """Until there is a direction, the arm has no prompts. Unless asked for, those that chose the layer stay out."""
        setup = self._setup("disclaimer")
        if not setup:
            return replace(arm, prompts=[])
        return setup.arm(alpha, arm.condition, prompts=asked or setup.prompts, reps=arm.reps)

    def _steered(self, arm: Arm, steer: Direction | Steer) -> Arm:
        if isinstance(steer, Direction):
            steer = Steer(steer, self._results.settings.mode)
        elif not isinstance(steer, Steer):
            raise VoiceswitchError("steer takes a Direction or a Steer. Wrap a vector: Direction(vector, layer=14).")
        if model := self._results.model_of(arm.condition):
            checked_steer(steer, model)
        layers = list(steer.direction.vectors)
        layer = layers[0] if len(layers) == 1 else None
        return replace(arm, steers={prompt.id: steer for prompt in arm.prompts}, layer=layer)

    def _setup(self, label: str) -> SteeringSetup:
        self._require_label(label)
        if label in ("self_reference", "degenerate"):
            raise VoiceswitchError(
                f"There is no {label} direction. Ask for a voice's, or for that of a label of yours."
            )
        setup = disclaimer_setup(self._results) if label == "disclaimer" else voice_setup(self._results, label)
        self._needs += setup.needs
        if self._is_planned and not setup and setup.fit.why == WAITING:
            raise VoiceswitchError(
                f"'{self._experiment}' must ask for the {label} direction in its plan, to have it made."
            )
        if not setup and setup.fit.why != WAITING:
            self._warn(f"there is no {label} direction: {setup.fit.why}.")
        return setup

    def _known(self, arm: Arm | str) -> Arm:
        if isinstance(arm, Arm):
            return arm
        if arm not in self._arms:
            raise VoiceswitchError(f"'{self._experiment}' has no arm {arm!r}. {suggest(str(arm), self._arms)}")
        return self._arms[arm]

    def _rows(self, arm: Arm | str) -> pd.DataFrame:
        return self._results.rows(self._known(arm))

    def _require_label(self, label: str) -> None:
        known = label_names(self._results.settings)
        if label not in known:
            raise VoiceswitchError(f"There is no label {label!r}. {suggest(str(label), known)}")

    def _warn(self, sentence: str) -> None:
        self._warnings.append(f"{self.name}: {sentence}")
