"""How a prompt is put to a model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from voiceswitch.core.errors import VoiceswitchError


@dataclass(frozen=True)
class Format:
    """The chat template, or ordinary text where `text` is given.

    In `text`, {prompt} stands for the prompt's words, {dialogue} for its turns behind "User: " and "Assistant: ", and
    {default_system} for the system prompt that the template inserts by itself.
    """

    text: str | None = None
    stop: tuple[str, ...] = ()  # strings that end a response
    system: str | None = None  # None leaves it to the template
    drop_system: bool = False  # take out the system turn that the template inserts by itself

    @property
    def is_chat(self) -> bool:
        """Whether it is the template as it comes, which is all that a served model offers."""
        return self.text is None and not self.drop_system

    @property
    def needs_template(self) -> bool:
        return self.text is None or "{default_system}" in self.text


PLAIN = Format(text="{prompt}")
TEMPLATE = Format()


class Condition(NamedTuple):
    """A named pair of weights and format."""

    name: str
    weights: Literal["base", "instruct"]
    format: Format


@dataclass(frozen=True)
class Rendered:
    """A prompt exactly as a model gets it, and what ends the response."""

    text: str
    ids: tuple[int, ...]
    stop_ids: tuple[int, ...]
    stop_texts: tuple[str, ...] = ()


class Inexpressible(VoiceswitchError):
    """This model's template cannot express the format."""
