"""What a served model is sent and what comes back, in a form that belongs to no one API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# How failures begin. They are stored, so the words stay as they are.
CUT_OFF = "cut off"  # by `max_tokens`
REFUSED = "refused"  # by the model
REJECTED = "rejected"  # by the server, because of something in this request
NO_ANSWER = "no answer"  # the server's fault, whatever the request

THINKING_TOKENS = 8192  # beyond `max_tokens`, for a model whose thinking counts against the limit


@dataclass(frozen=True)
class Schema:
    """The JSON Schema that a reply is to follow. Some servers do not enforce it, so check the reply."""

    name: str
    definition: dict[str, Any]


@dataclass(frozen=True)
class Request:
    messages: Sequence[dict[str, str]]  # each has a role and its content
    max_tokens: int
    system: str | None = None
    temperature: float = 0  # Anthropic's models and OpenAI's reasoning models take none, and keep their own
    schema: Schema | None = None
    top_p: float | None = None
    seed: int | None = None
    text: str | None = None  # to be continued with no template, in place of the messages
    stop: Sequence[str] = ()  # strings that end such a continuation


@dataclass(frozen=True)
class Reply:
    """The model's text and, unless the model finished it normally, what went wrong."""

    text: str = ""
    failure: str | None = None
    tokens: int = 0  # as the server counts them, if it does
