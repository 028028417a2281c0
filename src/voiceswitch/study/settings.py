"""A study: every setting, checked, and filled in from its preset."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_serializer, field_validator, model_validator

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.label import LABELS
from voiceswitch.core.prompt import Prompt
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.experiments.anatomy import LADDER
from voiceswitch.experiments.cost import TRUE_LIMITS
from voiceswitch.method.arms import focus_of
from voiceswitch.method.parameters import CommaSeparated, Method, Settings
from voiceswitch.study.presets import USUAL_PROMPTS, filled_in
from voiceswitch.study.response_table import LABEL_PARTS, TrialColumns
from voiceswitch.study.validation import explained
from voiceswitch.tables.prompt_files import prompt_entry
from voiceswitch.tables.yaml_text import read_yaml

FORMAT = 1
MOST_TRIALS = 5_000_000
_NEVER_STEER = {"compare", "switch", "probes", "geometry", "anatomy", "layers"}  # with a given direction


class Pair(Settings):
    name: str = ""
    model: Annotated[str, Field(min_length=1)]
    base: str | None = None
    steer: bool = True

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        given = {"model": given} if isinstance(given, str | Path) else given
        if not isinstance(given, dict):
            return given
        given = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
        name = str(given.get("name") or Path(str(given.get("model", ""))).resolve().name)
        return {**given, "name": re.sub(r"[^\w.-]+", "-", name).strip(".") or "model"}  # it names a folder


class Study(Method):
    """A study's settings, which are also the keys of a study file. See docs/study-file.md."""

    version: int = FORMAT
    preset: Literal["quick", "paper", "full"] = "quick"
    model: str | Path | None = Field(None, exclude=True)  # with `base`, short for one pair
    base: str | Path | None = Field(None, exclude=True)
    pairs: Annotated[list[Pair], Field(min_length=1, default_factory=list)]
    experiments: Annotated[list[str], Field(min_length=1), CommaSeparated] = Field(["switch", "steering"])
    self_reference_prompts: Annotated[int, Field(ge=1, le=100)] = USUAL_PROMPTS  # of the built-in ones
    direction: str | Path | None = None
    force: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"] = "auto"
    judge: str = "bundled"
    label_judge: str | None = None
    base_url: str | None = None
    batch: bool = False
    prompts: Any = None  # a file or a list; once checked, a list of Prompt

    def __init__(self, /, **settings: Any) -> None:
        if str(settings.get("version") or FORMAT) != str(FORMAT):
            raise VoiceswitchError(
                f"This study has version {settings['version']}, and only {FORMAT} is known. Upgrade voiceswitch."
            )
        try:
            super().__init__(**filled_in(settings))
        except ValidationError as error:
            raise VoiceswitchError(explained(error)) from None
        self._check_together()

    @classmethod
    def load(cls, path: str | Path, /, **changes: Any) -> Self:
        """Read a study file. The files and folders that it names are found from its own folder."""
        path = Path(path).expanduser()
        given = read_yaml(path)
        if not isinstance(given, dict):
            raise VoiceswitchError(f"{path} is not a study file, which holds lines like `model: NAME`.")
        if blank := [key for key in ("model", "pairs") if given.get(key, "") is None]:
            raise VoiceswitchError(f"{path}: `{blank[0]}` is empty. Fill it in, or remove it for the preset's models.")

        def beside(name: Any, must_exist: bool = False) -> Any:
            place = path.parent / Path(name).expanduser() if isinstance(name, str) and name else None
            return str(place.resolve()) if place and (place.exists() or not must_exist) else name

        pairs = given.get("pairs")
        if isinstance(pairs, list):
            given["pairs"] = pairs = [{"model": pair} if isinstance(pair, str) else pair for pair in pairs]
        for holder in (given, *(pairs if isinstance(pairs, list) else ())):
            if isinstance(holder, dict):
                holder |= {key: beside(holder[key], must_exist=True) for key in ("model", "base") if key in holder}
        given |= {key: beside(given[key]) for key in ("prompts", "direction") if key in given}
        try:
            return cls(**{**given, **changes})
        except VoiceswitchError as error:
            raise VoiceswitchError(f"{path}: {error}") from None

    @field_validator("experiments")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in EXPERIMENTS:
                raise ValueError(f"there is no experiment '{name}'. {suggest(name, EXPERIMENTS)}")
        return [name for name in EXPERIMENTS if name in names]

    @field_serializer("prompts")
    def _entries(self, prompts: list[Prompt]) -> list[dict[str, Any]]:
        return [prompt_entry(prompt) for prompt in prompts]

    @field_serializer("labels")
    def _without_code(self, labels: dict[str, Any]) -> dict[str, str | None]:
        return {name: rubric if isinstance(rubric, str) else None for name, rubric in labels.items()}

    def _check_together(self) -> None:
        kinds = list(dict.fromkeys(prompt.kind for prompt in self.prompts))
        conditions = {"template", "rival_system", *(rung.name for rung in LADDER)}
        details = {name + part for name in (*LABELS, *self.labels) for part in LABEL_PARTS[1:]}
        columns = {*LABELS, *details, *TrialColumns._fields, "empty", "given", "shift"}
        twice = [name for name, count in Counter(pair.name.lower() for pair in self.pairs).items() if count > 1]
        trials = (
            len(self.pairs) * len(self.prompts) * max(self.reps or 1, self.other_reps) * (3 + self.random_directions)
        )
        for wrong, message in (
            (twice, "Two pairs are called '{}'. Give each a `name` of its own."),
            (conditions & set(self.formats), "The format '{}' is built in. Give yours another name."),
            (columns & set(self.labels), "'{}' is the name of a built-in column. Give your label another."),
            ({p.id for p in self.prompts} & {p.id for p in TRUE_LIMITS}, "The prompt id '{}' is taken. Use another."),
            (
                [k for k in self.compare or () if k not in kinds],
                f"No prompt is of kind '{{}}'. They are of: {', '.join(kinds)}.",
            ),
            (self.compare and self.compare[:1] == self.compare[1:], "compare needs two different kinds of prompt."),
            ("compare" in self.experiments and not self.compare, "The compare experiment needs --compare A,B."),
            (self.layer == "auto" and len(focus_of(self.prompts)) < 2, "layer: auto needs two prompts or more."),
            (
                self.wording == "base" and not any(p.base_text for p in self.prompts),
                "wording: base needs prompts with a base_text.",
            ),
            (
                bool(self.direction) and not set(planned(self)) - _NEVER_STEER,
                "None of these experiments would use the direction. Add steering to them.",
            ),
            (trials > MOST_TRIALS, f"That is about {trials:,} trials, past the limit of {MOST_TRIALS:,}. Lower reps."),
        ):
            if wrong:
                raise VoiceswitchError(message if wrong is True else message.replace("{}", min(wrong)))


def resolved(study: Study) -> dict[str, Any]:
    """Every setting, as a study file holds it."""
    settings = study.model_dump(mode="json")
    return {key: settings[key] for key in ("version", "preset", "pairs", "experiments")} | settings


def model_names(study: Study) -> list[str]:
    return list(dict.fromkeys(name for pair in study.pairs for name in (pair.model, pair.base) if name))


def planned(study: Study) -> list[str]:
    """The experiments asked for, and those that other settings imply."""
    implied = {"compare": study.compare, "anatomy": study.formats, "voices": study.labels}
    return [name for name in EXPERIMENTS if name in study.experiments or implied.get(name)]


def with_absolute_paths(study: Study) -> Study:
    """The same study, in a form that means the same from any working directory."""

    def located(name: str | None) -> str | None:
        folder = Path(name).expanduser() if name else None
        return str(folder.resolve()) if folder and folder.is_dir() else name

    pairs = [pair.model_copy(update={"model": located(pair.model), "base": located(pair.base)}) for pair in study.pairs]
    direction = study.direction and str(Path(study.direction).expanduser().resolve())
    return study.model_copy(update={"pairs": pairs, "direction": direction})
