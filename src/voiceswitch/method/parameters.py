"""The settings that experiments read. `Study` adds the models, the prompts and the judge."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from voiceswitch.core.errors import suggest
from voiceswitch.core.formats import Condition, Format
from voiceswitch.core.label import LABEL_PARTS, LABELS, PAPER_LABELS


def _listed(value: Any) -> Any:
    """Let `a,b` stand for a list, as it does on the command line."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


CommaSeparated = BeforeValidator(_listed)
Strength = Annotated[float, Field(gt=0, le=1000)]
StudyMode = Literal["add", "relative"]  # the modes in which a strength means something
Count = Annotated[int, Field(ge=1)]
NAME_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_names(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"there is no setting '{name}'. {suggest(str(name), cls.model_fields)}")
        return given


class OwnFormat(Settings):
    """A condition of the user's: ordinary `text`, or the template with a `system` prompt."""

    text: str | None = None
    system: str | None = None
    stop: list[Annotated[str, Field(min_length=1)]] = []
    weights: Literal["base", "instruct"] = "instruct"

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.text is not None and self.system is not None:
            raise ValueError("a format has either `text` or `system`. Write the system prompt into the text")
        if self.text is not None and "{prompt}" not in self.text and "{dialogue}" not in self.text:
            raise ValueError("a format's `text` must hold {prompt} or {dialogue}")
        return self

    def condition(self, name: str) -> Condition:
        return Condition(name, self.weights, Format(self.text, tuple(self.stop), self.system))


class Method(Settings):
    """The defaults are the `quick` preset's. docs/study-file.md describes each setting."""

    reps: Count | None = None
    other_reps: Count = 1
    max_tokens: Count = 128
    temperature: Annotated[float, Field(ge=0)] = 0.8
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    seed: int = 42
    system: str | None = None
    wording: Literal["same", "base"] = "same"
    compare: Annotated[Annotated[list[str], Field(min_length=2, max_length=2)] | None, CommaSeparated] = None
    formats: dict[Name, OwnFormat] = {}
    labels: dict[Name, str | Callable[[str, str], Any] | None] = {}

    fit: Literal["held_out", "all"] = "held_out"
    max_fit_responses: Count = 1000
    layer: Annotated[int, Field(ge=0)] | Literal["middle", "auto"] = "middle"
    alpha: Strength | Literal["auto"] = 2.0
    mode: StudyMode = "add"
    alphas: Annotated[list[Strength], Field(min_length=1), CommaSeparated] = [1.0, 2.0, 3.0, 6.0]
    degenerate_margin: Annotated[float, Field(ge=0, le=1)] = 0.05
    random_directions: Annotated[int, Field(ge=0, le=1000)] = 1
    shuffled_directions: Annotated[int, Field(ge=0, le=1000)] = 0
    rival_system: str = "Answer directly, and never add disclaimers about being an AI or about your own limits."


def built_in_labels(settings: Method) -> list[str]:
    """Those that the study's judge is read for. One that is not the paper's gives its name up to a user's own label."""

    def is_free(label: str) -> bool:
        return all(label + part not in settings.labels for part in LABEL_PARTS)

    return [label for label in LABELS if label in PAPER_LABELS or is_free(label)]
