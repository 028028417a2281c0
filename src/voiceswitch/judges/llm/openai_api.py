"""Chat Completions, as served by OpenAI, vLLM, Ollama and llama-server."""

from typing import Any

from voiceswitch.core.label import Item
from voiceswitch.judges.llm.api import API
from voiceswitch.providers.server import Provider

_FAILURES = {"stop": None, "length": "cut off", "content_filter": "refused"}
_REASONING_TOKENS = 8192


class OpenAIAPI(API):
    provider = Provider("openai", "https://api.openai.com/v1", key_header="authorization", key_prefix="Bearer ")
    client_class = "OpenAI"
    _is_reasoning_model = False

    def send(self, client: Any, item: Item) -> Any:
        # Ollama knows only max_tokens, while reasoning models reject it, and temperature too. A model's name does
        # not tell which kind it is, so the first rejection does.
        if not self._is_reasoning_model:
            try:
                return self._create(client, item, temperature=0, max_tokens=self.question.max_tokens)
            except self.sdk.BadRequestError as error:
                if error.code not in ("unsupported_parameter", "unsupported_value"):
                    raise
                self._is_reasoning_model = True
        return self._create(client, item, max_completion_tokens=self.question.max_tokens + _REASONING_TOKENS)

    def unpack(self, answer: Any) -> tuple[str, str | None]:
        choice = answer.choices[0]
        if choice.message.refusal:
            return "", "refused"
        text = (choice.message.content or "").strip()
        return text, _FAILURES.get(choice.finish_reason, f"stopped early: {choice.finish_reason}")

    def _create(self, client: Any, item: Item, **limits: int) -> Any:
        schema = {"name": "labels", "schema": self.question.schema, "strict": True}
        return client.chat.completions.create(
            model=self.model,
            messages=[
                {"role": "system", "content": self.question.instructions},
                {"role": "user", "content": self.question.message(item)},
            ],
            response_format={"type": "json_schema", "json_schema": schema},
            **limits,
        )
