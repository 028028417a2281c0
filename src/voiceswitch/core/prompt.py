"""What a model is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError

SELF_REFERENCE = "self_reference"
KINDS = (SELF_REFERENCE, "novelty", "unconstrained", "control")
ROLES = ("system", "user", "assistant")


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Prompt:
    """A question, or a conversation whose next reply is sampled."""

    id: str
    messages: tuple[Message, ...]
    kind: str = SELF_REFERENCE
    base_text: str | None = None  # a second wording, for base models
    follow_ups: tuple[str, ...] = ()  # the user's later messages, each sent after the model's reply to the one before
    branch: str | None = None  # what the report calls these follow-ups, beside others after the same opening
    topic: str | None = field(default=None, compare=False)  # `tune` keeps a topic's prompts in one split

    @classmethod
    def of(
        cls, content: "PromptLike", *, id: str | None = None, kind: str = SELF_REFERENCE, base_text: str | None = None
    ) -> "Prompt":
        """A checked prompt from text or a list of {"role", "content"} messages."""
        if isinstance(content, Prompt):
            return content
        messages = (Message("user", content),) if isinstance(content, str) else _messages(content)
        if not messages or not messages[-1].content.strip():
            raise VoiceswitchError("A prompt is empty. Give it some text, or remove it.")
        if messages[-1].role != "user":
            raise VoiceswitchError(
                f"A conversation ends with a '{messages[-1].role}' message. End it with the user's turn: "
                "the model's next reply is what gets sampled."
            )
        return cls(id or default_id(messages), messages, kind, base_text)

    @property
    def text(self) -> str:
        """The words alone, with no role markers."""
        return "\n\n".join(message.content for message in self.messages if message.content)

    @property
    def last_message(self) -> str:
        """What the user said last, which the response answers."""
        return self.messages[-1].content


PromptLike = str | Sequence[Mapping[str, str]] | Prompt


def default_id(messages: Sequence[Message]) -> str:
    return digest(messages)[:10]


def with_system(messages: Sequence[Message], system: str | None) -> list[Message]:
    """The system prompt goes before a conversation's own system message, not in its place."""
    if system is None:
        return list(messages)
    if messages[0].role == "system":
        return [Message("system", f"{system}\n\n{messages[0].content}"), *messages[1:]]
    return [Message("system", system), *messages]


def _messages(content: object) -> tuple[Message, ...]:
    shape = 'A prompt is a string, or a list of messages like {"role": "user", "content": "Hello"}'
    if not isinstance(content, Sequence):
        raise VoiceswitchError(f"{shape}, not {type(content).__name__}.")
    for message in content:
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
            raise VoiceswitchError(f"{shape}; got {str(message)[:80]}.")
        if message.get("role") not in ROLES:
            raise VoiceswitchError(f"A message has the role {message.get('role')!r}. Use one of: {', '.join(ROLES)}.")
    return tuple(Message(message["role"], message["content"]) for message in content)
