"""The engine's two kinds of job. Each is known by a digest of all that decides its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import Rendered
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.interventions.add import Add
from voiceswitch.core.interventions.knockout import Hidden, Knockout
from voiceswitch.core.model_info import ModelInfo


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


class Sampling(NamedTuple):
    max_tokens: int
    temperature: float
    top_p: float

    @classmethod
    def checked(cls, max_tokens: int, temperature: float, top_p: float) -> "Sampling":
        numeric = all(isinstance(value, Real) for value in (temperature, top_p))
        if not (is_count(max_tokens) and numeric and 0 <= temperature < float("inf") and 0 < top_p <= 1):
            raise VoiceswitchError(
                "Sampling needs a whole max_tokens of at least 1, a temperature of at least 0, and top_p above 0 and "
                f"at most 1; got {max_tokens!r}, {temperature!r} and {top_p!r}."
            )
        return cls(int(max_tokens), float(temperature), float(top_p))


def stream_of(seed: int, prompt_id: str, rep: int, purpose: str, turn: int = 1) -> int:
    """A row's random stream: the same in every arm, so that arms pair up."""
    later = (turn,) if turn > 1 else ()
    return int(digest(seed, prompt_id, rep, purpose, *later)[:16], 16)


@dataclass(frozen=True, eq=False)
class Trial:
    """Sample one response."""

    model: ModelInfo
    prompt: Rendered
    sampling: Sampling
    stream: int
    intervention: Intervention | None = None
    knockout: Knockout | None = None

    @cached_property
    def key(self) -> str:
        prompt = (
            self.prompt.ids or self.prompt.messages or self.prompt.text,
            self.prompt.stop_ids,
            self.prompt.stop_texts,
        )
        changes = [_key_of(self.intervention), *_if_given(_key_of(self.knockout))]
        return digest("trial", self.model.identity, prompt, self.sampling, self.stream, *changes)


@dataclass(frozen=True)
class Response:
    """`token_ids` are all that was sampled, without the stop token; `text` is the answer, without any thinking."""

    text: str
    token_ids: list[int]
    finish: Literal["stop", "length"]
    activation: np.ndarray | None = field(default=None, repr=False, compare=False)


class Unanswered(NamedTuple):
    """Why a served model gave no response. The trial is missing, which is not the same as an empty reply."""

    reason: str
    is_filtered: bool = False  # asking until the filter lets one through would bias the sample, so it stays missing


OF_HEADS = ("likelihood", "attribution", "writes")
Keep = Literal[
    "means",
    "tokens",
    "projections",
    "divergence",
    "shift",
    "norms",
    "activations",
    "likelihood",
    "attribution",
    "writes",
]


@dataclass(frozen=True, eq=False)
class Reading:
    """Feed a given prompt and response through the model, and keep something small.

    | keep        | arrays                                                                                        |
    |-------------|-----------------------------------------------------------------------------------------------|
    | means       | `mean` and `norm` of the response's tokens (or those in `span`), a row for each of `layers`   |
    | tokens      | `tokens`: a few evenly spaced activations of the response (or of `span`), at `layers[0]`      |
    | projections | `projection` of each token on the unit `direction`, and the `offsets` of its characters       |
    | divergence  | `kl`: mean next-token KL from the unsteered model (after `other`, if given) to the steered    |
    | shift       | `mean` and mean `square` norm of (activation after `prompt` - after `other`), for `layers`    |
    | norms       | `norm`: the model's typical norm at every layer. It takes no prompt and no response           |
    | activations | `activations` of every token of the response, for each of `layers`                            |
    | likelihood  | `log_probability` of the whole response, under the `knockout`                                 |
    | attribution | `attribution`: that log probability's estimated change, by each of `hidden`, layer and head   |
    | writes      | What the `heads` and the `mlps` add along the unit `direction`, by layer                      |

    A model on the stock path cannot give the last three, or take a knockout. The array `objection` then spells out why.
    """

    model: ModelInfo
    prompt: tuple[int, ...]
    response: tuple[int, ...]
    keep: Keep
    layers: tuple[int, ...] = ()
    span: tuple[int, int] | None = None
    direction: Direction | None = None
    intervention: Intervention | None = None
    other: tuple[int, ...] = ()
    knockout: Knockout | None = None
    hidden: tuple[Hidden, ...] = ()

    @cached_property
    def key(self) -> str:
        vectors = Add(self.direction).key if self.direction else None, _key_of(self.intervention)
        ids = self.prompt, self.response, self.other
        blinds = _if_given(_key_of(self.knockout), self.hidden)
        return digest("reading", self.model.identity, ids, self.keep, self.layers, self.span, vectors, *blinds)


Arrays = dict[str, np.ndarray]
Job = Trial | Reading
Done = list[tuple[str, Response | Unanswered | Arrays]]  # results, by their jobs' keys
Deliver = Callable[[Done, int], None]  # results that are ready, and how many tokens were sampled since the last call


class Ability(Enum):
    """What a back end may be able to do, beyond answering a chat."""

    ACTIVATIONS = "read activations"
    INTERVENTIONS = "steer"
    RAW_TEXT = "continue text without a chat template"


def _key_of(intervention: Intervention | Knockout | None) -> str | None:
    return intervention.key if intervention else None


def _if_given(*parts: object) -> list[object]:
    """So that a job without them keeps the key that runs have stored it under."""
    return [part for part in parts if part]
