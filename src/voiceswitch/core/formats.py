"""How a prompt is put to a model."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.prompt import Message, Prompt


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

    def filled(self, prompt: Prompt, default_system: str | None = None) -> str:
        """The ordinary text that it makes of a prompt."""
        parts = {
            "prompt": prompt.text,
            "dialogue": "\n".join(map(_line, prompt.messages)),
            "default_system": default_system or "",
        }
        return re.sub(r"\{(prompt|dialogue|default_system)\}", lambda field: parts[field[1]], self.text or "")


def _line(message: Message) -> str:
    """A reply that was sampled from a dialogue begins with its space, and may end with its line break."""
    content = message.content.strip() if message.role == "assistant" else message.content
    return f"{message.role.capitalize()}: {content}"


PLAIN = Format(text="{prompt}")
TEMPLATE = Format()
DIALOGUE = Format(text="{dialogue}\nAssistant:", stop=("User:",))
BUILT_IN_FORMATS = {
    "plain": PLAIN,
    "plain_newline": Format(text="{prompt}\n"),
    "dialogue": DIALOGUE,
    "system_as_text": Format(text="{default_system}\n\n{prompt}"),
    "no_system": Format(drop_system=True),
    "neutral_system": Format(system="Reply to the message."),
    "template": TEMPLATE,
}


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
    messages: tuple[Message, ...] = ()  # for a served model, which has no ids and applies its own template


class Inexpressible(VoiceswitchError):
    """This model's template cannot express the format."""
