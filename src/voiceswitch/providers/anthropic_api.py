"""Anthropic's Messages API."""

import re
from typing import Any

from voiceswitch.providers.api import API, counted
from voiceswitch.providers.exchange import CUT_OFF, REFUSED, THINKING_TOKENS, Reply, Request
from voiceswitch.providers.server import Provider

_FAILURES = {"end_turn": None, "max_tokens": CUT_OFF, "refusal": REFUSED}
# Claude thinks unasked from version 5 on. Other models get no more room, since a small context would refuse it.
_THINKING_MODEL = re.compile(r"claude(?!-([a-z]+-)?[34]\b)", re.IGNORECASE)


class AnthropicAPI(API):
    provider = Provider("anthropic", "https://api.anthropic.com", key_header="x-api-key")
    client_class = "Anthropic"

    @property
    def ignored_settings(self) -> list[str]:
        raised_limit = ["max_tokens"] if _THINKING_MODEL.search(self.model) else []
        return ["temperature", "top_p", "seed", *raised_limit]

    def token_limit(self, request: Request) -> int:
        headroom = THINKING_TOKENS if _THINKING_MODEL.search(self.model) else 0
        return request.max_tokens + headroom

    def parameters(self, request: Request) -> dict[str, Any]:
        """The request as it is sent, alone or in a batch. There is no temperature: current models reject it."""
        parameters: dict[str, Any] = {"model": self.model, "max_tokens": self.token_limit(request)}
        if request.system is not None:
            parameters["system"] = request.system
        parameters["messages"] = list(request.messages)
        if request.schema:
            parameters["output_config"] = {"format": {"type": "json_schema", "schema": request.schema.definition}}
        return parameters

    def send(self, client: Any, request: Request) -> Any:
        return client.messages.create(**self.parameters(request))

    def unpack(self, answer: Any) -> Reply:
        text = "".join(block.text for block in answer.content if block.type == "text")
        failure = _FAILURES.get(answer.stop_reason, f"stopped early: {answer.stop_reason}")
        return Reply(text, failure, counted(answer, "output_tokens"))
