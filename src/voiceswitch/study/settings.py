"""A study: every setting, checked, and filled in from its preset."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_serializer, field_validator, model_validator

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.label import LABEL_PARTS, PAPER_LABELS
from voiceswitch.core.prompt import Prompt
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.experiments.anatomy import LADDER
from voiceswitch.experiments.cost import TRUE_LIMITS
from voiceswitch.method.arms import focus_of
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.parameters import CommaSeparated, Method, Settings
from voiceswitch.study.presets import USUAL_PROMPTS, filled_in
from voiceswitch.study.response_table import TrialColumns, label_columns, label_names
from voiceswitch.study.validation import explained
from voiceswitch.tables.prompt_files import prompt_entry
from voiceswitch.tables.yaml_text import read_yaml

FORMAT = 1
MOST_TRIALS = 5_000_000
_NEVER_STEER = {"compare", "switch", "probes", "geometry", "anatomy", "layers"}  # with a given direction
_OWN = "python:"  # before the name of a user's experiment, where a file stands in for its code
_RESULTS_KEYS = ("format", "about")  # beside the experiments' names in results.json


class PairSettings(Settings):
    name: str = ""
    model: Annotated[str, Field(min_length=1)]
    base: str | None = None
    steer: bool = True

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            given = {"model": given}
        if not isinstance(given, dict):
            return given
        given = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
        name = given.get("name") or Path(str(given.get("model", ""))).resolve().name
        folder_name = re.sub(r"[^\w.-]+", "-", str(name)).strip(".")
        return {**given, "name": folder_name or "model"}


class Study(Method):
    """A study's settings, which are also the keys of a study file. See docs/study-file.md."""

    version: int = FORMAT
    preset: Literal["quick", "paper", "full"] = "quick"
    model: str | Path | None = Field(None, exclude=True)  # with `base`, short for one pair
    base: str | Path | None = Field(None, exclude=True)
    pairs: Annotated[list[PairSettings], Field(min_length=1, default_factory=list)]
    experiments: Annotated[list[Any], Field(min_length=1), CommaSeparated] = Field(["switch", "steering"])
    self_reference_prompts: Annotated[int, Field(ge=1, le=100)] = USUAL_PROMPTS  # of the built-in ones
    direction: str | Path | None = None
    force: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"] = "auto"
    judge: str = "bundled"
    label_judge: str | None = None
    base_url: str | None = None
    batch: bool = False
    rejudge: bool = Field(False, exclude=True)  # not stored: consent to pay again is given once, for one rubric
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
        _check_names(self)
        _check_together(self)

    @classmethod
    def load(cls, path: str | Path, /, **changes: Any) -> Self:
        """Read a study file. The files and folders that it names are found from its own folder."""
        path = Path(path).expanduser()
        given = read_yaml(path)
        if not isinstance(given, dict):
            raise VoiceswitchError(f"{path} is not a study file, which holds lines like `model: NAME`.")
        if blank := [key for key in ("model", "pairs") if given.get(key, "") is None]:
            raise VoiceswitchError(f"{path}: `{blank[0]}` is empty. Fill it in, or remove it for the preset's models.")
        try:
            return cls(**{**_found_from(path.parent, given), **changes})
        except VoiceswitchError as error:
            raise VoiceswitchError(f"{path}: {error}") from None

    @field_validator("experiments")
    @classmethod
    def _in_order(cls, given: list[Any]) -> list[Any]:
        """The built-in ones in their usual order, then the user's."""
        own = [each for each in given if _own_name(each)]
        for name in given:
            if not isinstance(name, str | Experiment):
                raise ValueError(f"an experiment is a name or a voiceswitch.Experiment, not {type(name).__name__}")
            if name not in own and name not in EXPERIMENTS:
                raise ValueError(f"there is no experiment '{name}'. {suggest(str(name), EXPERIMENTS)}")
        return [*(name for name in EXPERIMENTS if name in given), *own]

    @field_serializer("experiments")
    def _names(self, experiments: list[Any]) -> list[str]:
        return [_OWN + each.name if isinstance(each, Experiment) else each for each in experiments]

    @field_serializer("prompts")
    def _entries(self, prompts: list[Prompt]) -> list[dict[str, Any]]:
        return [prompt_entry(prompt) for prompt in prompts]

    @field_serializer("labels")
    def _without_code(self, labels: dict[str, Any]) -> dict[str, str | None]:
        return {name: rubric if isinstance(rubric, str) else None for name, rubric in labels.items()}


def resolved(study: Study) -> dict[str, Any]:
    """Every setting, as a study file holds it."""
    settings = study.model_dump(mode="json")
    leading = {key: settings[key] for key in ("version", "preset", "pairs", "experiments")}
    return leading | settings


def model_names(study: Study) -> list[str]:
    names: list[str] = []
    for pair in study.pairs:
        names += filter(None, (pair.model, pair.base))
    return list(dict.fromkeys(names))


def built_in_experiments(study: Study) -> dict[str, Experiment]:
    """Those that were asked for, and those that other settings imply."""
    implied = {"compare": study.compare, "anatomy": study.formats, "voices": study.labels}
    return {name: each for name, each in EXPERIMENTS.items() if name in study.experiments or implied.get(name)}


def own_experiments(study: Study) -> dict[str, Experiment | None]:
    """The user's, by name. One that was read from a file has no code."""
    own = [each for each in study.experiments if _own_name(each)]
    return {_own_name(each): each if isinstance(each, Experiment) else None for each in own}


def _own_name(experiment: object) -> str:
    """Empty for anything but an experiment of the user's."""
    if isinstance(experiment, Experiment):
        return experiment.name
    if isinstance(experiment, str) and experiment.startswith(_OWN):
        return experiment.removeprefix(_OWN)
    return ""


def _found_from(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The settings with their paths taken from that folder. A model that is no folder there is a Hub id."""

    def located(settings: Any, keys: Iterable[str], must_exist: bool) -> Any:
        if not isinstance(settings, dict):
            return settings
        found = dict(settings)
        for key in keys:
            if isinstance(name := settings.get(key), str) and name:
                path = folder / Path(name).expanduser()
                if path.exists() or not must_exist:
                    found[key] = str(path.resolve())
        return found

    given = located(given, ("model", "base"), must_exist=True)
    given = located(given, ("prompts", "direction"), must_exist=False)
    if isinstance(given.get("pairs"), list):
        pairs = [{"model": pair} if isinstance(pair, str) else pair for pair in given["pairs"]]
        given["pairs"] = [located(pair, ("model", "base"), must_exist=True) for pair in pairs]
    return given


def _check_names(study: Study) -> None:
    """Refuse a name of the user's that would stand for two things."""
    if twice := _repeated(pair.name.lower() for pair in study.pairs):
        raise VoiceswitchError(f"Two pairs are called '{min(twice)}'. Give each a `name` of its own.")

    conditions = {"template", "rival_system", *(rung.name for rung in LADDER)}
    if taken := conditions & set(study.formats):
        raise VoiceswitchError(f"The format '{min(taken)}' is built in. Give yours another name.")

    details = label_columns(label_names(study), LABEL_PARTS[1:])
    columns = {*PAPER_LABELS, *details, *TrialColumns._fields, "empty", "given", "shift"}
    if taken := columns & set(study.labels):
        raise VoiceswitchError(f"'{min(taken)}' is the name of a built-in column. Give your label another.")

    if taken := {prompt.id for prompt in study.prompts} & {prompt.id for prompt in TRUE_LIMITS}:
        raise VoiceswitchError(f"The prompt id '{min(taken)}' is taken. Use another.")

    own = filter(None, map(_own_name, study.experiments))
    if taken := _repeated([*EXPERIMENTS, *_RESULTS_KEYS, *own]):
        raise VoiceswitchError(f"The name '{min(taken)}' is taken. Give your experiment another.")


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}


def _check_together(study: Study) -> None:
    """Refuse settings that are each allowed, but not with the others."""
    kinds = list(dict.fromkeys(prompt.kind for prompt in study.prompts))
    if unknown := [kind for kind in study.compare or () if kind not in kinds]:
        raise VoiceswitchError(f"No prompt is of kind '{min(unknown)}'. They are of: {', '.join(kinds)}.")
    if study.compare and study.compare[0] == study.compare[1]:
        raise VoiceswitchError("compare needs two different kinds of prompt.")
    if "compare" in study.experiments and not study.compare:
        raise VoiceswitchError("The compare experiment needs --compare A,B.")
    if study.layer == "auto" and len(focus_of(study.prompts)) < 2:
        raise VoiceswitchError("layer: auto needs two prompts or more.")
    if study.wording == "base" and not any(prompt.base_text for prompt in study.prompts):
        raise VoiceswitchError("wording: base needs prompts with a base_text.")

    may_steer = own_experiments(study) or built_in_experiments(study).keys() - _NEVER_STEER
    if study.direction and not may_steer:
        raise VoiceswitchError("None of these experiments would use the direction. Add steering to them.")

    reps = max(study.reps or 1, study.other_reps)
    trials = len(study.pairs) * len(study.prompts) * reps * (3 + study.random_directions)
    if trials > MOST_TRIALS:
        raise VoiceswitchError(f"That is about {trials:,} trials, past the limit of {MOST_TRIALS:,}. Lower reps.")
