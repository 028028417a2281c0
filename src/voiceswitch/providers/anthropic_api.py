"""Anthropic's Messages API."""

from typing import Any

from voiceswitch.providers.api import API
from voiceswitch.providers.exchange import CUT_OFF, REFUSED, Reply, Request
from voiceswitch.providers.server import Provider

_FAILURES = {"end_turn": None, "max_tokens": CUT_OFF, "refusal": REFUSED}


class AnthropicAPI(API):
    provider = Provider("anthropic", "https://api.anthropic.com", key_header="x-api-key")
    client_class = "Anthropic"

    def parameters(self, request: Request) -> dict[str, Any]:
        """The request as it is sent, alone or in a batch. There is no temperature: current models reject it."""
        parameters: dict[str, Any] = {"model": self.model, "max_tokens": request.max_tokens}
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
        return Reply(text, failure)
