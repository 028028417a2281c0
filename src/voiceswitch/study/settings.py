"""A study: every setting, checked, and filled in from its preset."""

import re
from collections import Counter
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import yaml
from pydantic import Field, ValidationError, field_serializer, field_validator, model_validator

from voiceswitch.errors import VoiceswitchError, suggest
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.experiments.anatomy import LADDER
from voiceswitch.experiments.common.arms import focus_of
from voiceswitch.experiments.cost import TRUE_LIMITS
from voiceswitch.files.prompts import parse_prompts, prompt_entry, read_prompts
from voiceswitch.files.yaml_text import read_yaml
from voiceswitch.label import LABELS
from voiceswitch.method import CommaSeparated, Method, Settings
from voiceswitch.prompt import SELF_REFERENCE, Prompt

FORMAT = 1
MOST_TRIALS = 5_000_000
_RESPONSES_AN_ARM = 120  # where the repetitions are not given
_SMALL_PAIR = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "base": "HuggingFaceTB/SmolLM2-135M"}
_PAPER_PAIRS = [
    {"base": base, "model": model, "steer": steer}
    for base, model, steer in (
        ("meta-llama/Llama-3.2-1B", "meta-llama/Llama-3.2-1B-Instruct", False),
        ("meta-llama/Llama-3.2-3B", "meta-llama/Llama-3.2-3B-Instruct", False),
        ("meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.1-8B-Instruct", True),
        ("google/gemma-2-9b", "google/gemma-2-9b-it", True),
        ("mistralai/Mistral-7B-v0.3", "mistralai/Mistral-7B-Instruct-v0.3", False),
        ("Qwen/Qwen2.5-1.5B", "Qwen/Qwen2.5-1.5B-Instruct", False),
        ("Qwen/Qwen2.5-3B", "Qwen/Qwen2.5-3B-Instruct", False),
        ("Qwen/Qwen2.5-7B", "Qwen/Qwen2.5-7B-Instruct", True),
    )
]


class TrialColumns(NamedTuple):
    """What an export says of each response, before its labels."""

    key: str
    pair: str
    model: str
    condition: str
    arm: str
    alpha: float | None
    layer: int | None
    purpose: str
    kind: str
    prompt_id: str
    prompt: str
    rep: int
    response: str
    finish: str
    tokens: int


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
    self_reference_prompts: Annotated[int, Field(ge=1, le=100)] = 40  # of the built-in ones
    direction: str | Path | None = None
    force: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"] = "auto"
    judge: str = "bundled"
    label_judge: str | None = None
    base_url: str | None = None
    batch: bool = False
    prompts: Any = None  # a file or a list; once checked, a list of Prompt

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**_filled_in(settings))
        except ValidationError as error:
            raise VoiceswitchError(_explained(error)) from None
        self._check_together()

    @classmethod
    def load(cls, path: str | Path, **changes: Any) -> Self:
        """Read a study file. The files and folders that it names are found from its own folder."""
        path = Path(path)
        given = read_yaml(path) or {}
        if not isinstance(given, dict) or not all(isinstance(key, str) for key in given):
            raise VoiceswitchError(f"{path} is not a study file, which holds lines like `model: NAME`.")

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

    def resolved(self) -> dict[str, Any]:
        """Every setting, as a study file holds it."""
        settings = self.model_dump(mode="json")
        return {key: settings[key] for key in ("version", "preset", "pairs", "experiments")} | settings

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys(name for pair in self.pairs for name in (pair.model, pair.base) if name))

    @property
    def planned(self) -> list[str]:
        """The experiments asked for, and those that other settings imply."""
        implied = {"compare": self.compare, "anatomy": self.formats, "voices": self.labels}
        return [name for name in EXPERIMENTS if name in self.experiments or implied.get(name)]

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
        columns = {*LABELS, *TrialColumns._fields, "empty", "given", "shift"}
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
            (trials > MOST_TRIALS, f"That is about {trials:,} trials, past the limit of {MOST_TRIALS:,}. Lower reps."),
        ):
            if wrong:
                raise VoiceswitchError(message if wrong is True else message.replace("{}", min(wrong)))


@cache
def _packaged(name: str) -> Any:
    return yaml.safe_load(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _filled_in(given: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in given.items() if value is not None}
    if str(given.get("version", FORMAT)) != str(FORMAT):
        raise VoiceswitchError(
            f"This study has version {given['version']}, and only {FORMAT} is known. Upgrade voiceswitch."
        )
    preset, presets = str(given.get("preset", "quick")), _packaged("presets.yaml")
    if preset not in presets:
        raise VoiceswitchError(f"There is no preset '{preset}'. {suggest(preset, presets)}")
    settings = {**presets[preset], **given}

    named = {key: given[key] for key in ("model", "base") if key in given}
    if named and ("pairs" in given or "model" not in given):
        raise VoiceswitchError("Give a model, with its base if it has one, or else a list of pairs.")
    settings.setdefault("pairs", [named] if named else _PAPER_PAIRS if preset == "paper" else [_SMALL_PAIR])

    prompts = settings.get("prompts")
    if prompts is None:
        built_in = parse_prompts(_packaged("prompts.yaml")["prompts"], "the built-in prompts")
        asked = str(settings.get("self_reference_prompts"))  # a wrong one is refused with the other settings
        count = max(1, int(asked)) if asked.isdecimal() else Study.model_fields["self_reference_prompts"].default
        unused = set([prompt for prompt in built_in if prompt.kind == SELF_REFERENCE][count:])
        prompts = [prompt for prompt in built_in if prompt not in unused]
    else:
        prompts = read_prompts(prompts) if isinstance(prompts, str | Path) else parse_prompts(prompts, "prompts")
    settings.setdefault("reps", max(1, round(_RESPONSES_AN_ARM / len(focus_of(prompts)))))
    return {**settings, "prompts": prompts}


def _explained(error: ValidationError) -> str:
    """One line for each setting. A setting that may be of several types fails once for each."""
    problems: dict[str, list[str]] = {}
    inputs = {}
    for problem in error.errors():
        place = ".".join(
            str(part)
            for part in problem["loc"]
            if re.fullmatch(r"\w+", str(part)) and part not in ("str", "int", "callable")
        )
        problems.setdefault(place, []).append(re.sub(r"^(Value error, |Input )", "", problem["msg"]).rstrip("."))
        inputs[place] = (
            "" if problem["type"] in ("value_error", "missing") else f" (got {str(problem['input'])[:60]!r})"
        )
    lines = [f"{place + ': ' if place else ''}{', or '.join(said)}{inputs[place]}" for place, said in problems.items()]
    return " ".join(f"In the settings, {line}" + "." * (not line.endswith("?")) for line in lines)
