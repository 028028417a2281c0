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
from voiceswitch.experiments import EXPERIMENTS, WITHOUT_WEIGHTS
from voiceswitch.experiments.anatomy import LADDER
from voiceswitch.experiments.cost import TRUE_LIMITS
from voiceswitch.experiments.interview import check_prompts
from voiceswitch.method.arms import focus_of
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.parameters import CommaSeparated, Method, Settings
from voiceswitch.providers import api_named, is_served
from voiceswitch.study.presets import USUAL_PROMPTS, filled_in, preset_settings
from voiceswitch.study.response_table import TrialColumns, label_columns, label_names
from voiceswitch.study.validation import explained
from voiceswitch.tables.prompt_files import prompt_entry
from voiceswitch.tables.yaml_text import read_yaml

FORMAT = 1
MOST_TRIALS = 5_000_000
_NEVER_STEER = {*WITHOUT_WEIGHTS, "probes", "geometry", "layers"}  # with a given direction
_OWN = "python:"  # before the name of a user's experiment, where a file stands in for its code
_RESULTS_KEYS = ("format", "about")  # beside the experiments' names in results.json


class PairSettings(Settings):
    name: str = ""
    model: Annotated[str, Field(min_length=1)]
    base: str | None = None
    steer: bool = True
    model_url: str | None = None  # of a served model, where it is not the study's

    @property
    def is_served(self) -> bool:
        return is_served(self.model)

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
    preset: Literal["quick", "paper", "full", "interview"] = "quick"
    model: str | Path | None = Field(None, exclude=True)  # with `base`, short for one pair
    base: str | Path | None = Field(None, exclude=True)
    pairs: Annotated[list[PairSettings], Field(min_length=1, default_factory=list)]
    experiments: Annotated[list[Any], Field(min_length=1), CommaSeparated]
    self_reference_prompts: Annotated[int, Field(ge=1, le=100)] = USUAL_PROMPTS  # of the built-in ones
    direction: str | Path | None = None
    force: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"] = "auto"
    judge: str = "bundled"
    label_judge: str | None = None
    base_url: str | None = None
    model_url: str | None = None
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
        _check_served(self)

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


def url_of(study: Study, pair: PairSettings) -> str | None:
    return pair.model_url or study.model_url


def model_names(study: Study) -> list[str]:
    names: list[str] = []
    for pair in study.pairs:
        names += filter(None, (pair.model, pair.base))
    return list(dict.fromkeys(names))


def built_in_experiments(study: Study, pair: PairSettings | None = None) -> dict[str, Experiment]:
    """Those that were asked for, and those that other settings imply. With `pair`, those that it can take part in."""
    implied = {
        "compare": study.compare,
        "anatomy": study.formats,
        "voices": study.labels,
        "turns": _has_follow_ups(study),
        "models": len(study.pairs) > 1 and any(name in study.experiments for name in ("switch", "interview", "turns")),
    }
    chosen = [name for name in EXPERIMENTS if name in study.experiments or implied.get(name)]
    if all(each.is_served for each in ([pair] if pair else study.pairs)):
        chosen = [name for name in chosen if name in WITHOUT_WEIGHTS]
    return {name: EXPERIMENTS[name] for name in chosen}


def experiments_left_out(study: Study, pair: PairSettings) -> list[str]:
    """Those of the study or of its preset that need weights, if the pair is served."""
    wanted = [*preset_settings(study.preset)["experiments"], *built_in_experiments(study)]
    return [name for name in dict.fromkeys(wanted) if pair.is_served and name not in WITHOUT_WEIGHTS]


def is_series(study: Study) -> bool:
    """Whether its models are to be compared, or share their weights' origin, and so are no sample of models."""
    names = [name.partition("@")[0] for pair in study.pairs for name in (pair.model, pair.base) if name]
    return "models" in study.experiments or len(set(names)) < len(names)


def _has_follow_ups(study: Study) -> bool:
    return any(prompt.follow_ups for prompt in study.prompts)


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
    if not _has_follow_ups(study):
        columns.remove("turn")  # users' labels had that name first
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
    if "turns" in study.experiments and not _has_follow_ups(study):
        raise VoiceswitchError("The turns experiment needs prompts with follow_ups. See docs/conversations.md.")
    if "interview" in study.experiments:
        check_prompts(study.prompts)
    if "models" in study.experiments and len(study.pairs) < 2:
        raise VoiceswitchError("The models experiment needs several models. List them under `pairs` in a study file.")
    if study.layer == "auto" and len(focus_of(study.prompts)) < 2:
        raise VoiceswitchError("layer: auto needs two prompts or more.")
    if study.wording == "base" and not any(prompt.base_text for prompt in study.prompts):
        raise VoiceswitchError("wording: base needs prompts with a base_text.")

    may_steer = own_experiments(study) or built_in_experiments(study).keys() - _NEVER_STEER
    if study.direction and not may_steer:
        raise VoiceswitchError("None of these experiments would use the direction. Add steering to them.")

    reps = max(study.reps or 1, study.other_reps)
    replies = sum(1 + len(prompt.follow_ups) for prompt in study.prompts)
    trials = len(study.pairs) * replies * reps * (3 + study.random_directions)
    if trials > MOST_TRIALS:
        raise VoiceswitchError(f"That is about {trials:,} trials, past the limit of {MOST_TRIALS:,}. Lower reps.")


def _check_served(study: Study) -> None:
    urls: dict[str, str | None] = {}
    for pair in study.pairs:
        served = [name for name in (pair.model, pair.base) if name and is_served(name)]
        if pair.model_url and not served:
            raise VoiceswitchError(f"{pair.model} has a model_url but is not served. Name it openai:MODEL.")
        if served and pair.base == pair.model:
            raise VoiceswitchError(f"{pair.model} is given as its own base. Name the model that it was tuned from.")
        for name in served:
            api_named(name, url_of(study, pair), role="model")  # refuses an address that must not be stored
            if not name.partition(":")[2].strip():
                raise VoiceswitchError(f"'{name}' names no model. Put its name after the colon.")
            if urls.setdefault(name, url_of(study, pair)) != url_of(study, pair):
                raise VoiceswitchError(f"{name} stands for models at two addresses. Serve each under its own name.")
    if study.model_url and not urls:
        raise VoiceswitchError("--model-url is the address of a served model. Name that as openai:MODEL.")
    needing_weights = [name for name in EXPERIMENTS if name in study.experiments and name not in WITHOUT_WEIGHTS]
    if needing_weights and all(pair.is_served for pair in study.pairs):
        raise VoiceswitchError(
            f"The experiment '{needing_weights[0]}' needs a model's activations, which {study.pairs[0].model} does not "
            "give. Leave it out with --experiments, or run the model on this machine."
        )
