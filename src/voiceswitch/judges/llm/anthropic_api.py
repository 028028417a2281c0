"""Anthropic's Messages API."""

from typing import Any

from voiceswitch.core.label import Item
from voiceswitch.judges.llm.api import API
from voiceswitch.providers.server import Provider

_FAILURES = {"end_turn": None, "max_tokens": "cut off", "refusal": "refused"}


class AnthropicAPI(API):
    provider = Provider("anthropic", "https://api.anthropic.com", key_header="x-api-key")
    client_class = "Anthropic"

    def parameters(self, item: Item) -> dict[str, Any]:
        """The same directly and in a batch. There is no temperature: current models reject it."""
        return {
            "model": self.model,
            "max_tokens": self.question.max_tokens,
            "system": self.question.instructions,
            "messages": [{"role": "user", "content": self.question.message(item)}],
            "output_config": {"format": {"type": "json_schema", "schema": self.question.schema}},
        }

    def send(self, client: Any, item: Item) -> Any:
        return client.messages.create(**self.parameters(item))

    def unpack(self, answer: Any) -> tuple[str, str | None]:
        text = "".join(block.text for block in answer.content if block.type == "text")
        return text, _FAILURES.get(answer.stop_reason, f"stopped early: {answer.stop_reason}")
