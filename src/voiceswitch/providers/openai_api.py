"""Chat Completions, as served by OpenAI, vLLM, Ollama and llama-server."""

from typing import Any

from voiceswitch.providers.api import API
from voiceswitch.providers.exchange import CUT_OFF, REFUSED, THINKING_TOKENS, Reply, Request
from voiceswitch.providers.server import Provider

_FAILURES = {"stop": None, "length": CUT_OFF, "content_filter": REFUSED}


class OpenAIAPI(API):
    provider = Provider("openai", "https://api.openai.com/v1", key_header="authorization", key_prefix="Bearer ")
    client_class = "OpenAI"
    _is_reasoning_model = False

    def token_limit(self, request: Request) -> int:
        headroom = THINKING_TOKENS if self._is_reasoning_model else 0
        return request.max_tokens + headroom

    def send(self, client: Any, request: Request) -> Any:
        create = client.chat.completions.create
        parameters = self._parameters(request)
        # Ollama knows only max_tokens, while reasoning models reject it, and temperature too. A model's name does
        # not tell which kind it is, so the first rejection does.
        if not self._is_reasoning_model:
            try:
                return create(**parameters, temperature=request.temperature, max_tokens=request.max_tokens)
            except self.sdk.BadRequestError as error:
                if error.code not in ("unsupported_parameter", "unsupported_value"):
                    raise
                self._is_reasoning_model = True
        return create(**parameters, max_completion_tokens=self.token_limit(request))

    def unpack(self, answer: Any) -> Reply:
        choice = answer.choices[0]
        if choice.message.refusal:
            return Reply(failure=REFUSED)
        text = (choice.message.content or "").strip()
        failure = _FAILURES.get(choice.finish_reason, f"stopped early: {choice.finish_reason}")
        return Reply(text, failure)

    def _parameters(self, request: Request) -> dict[str, Any]:
        """The part of the request that every kind of model takes."""
        messages = list(request.messages)
        if request.system is not None:
            messages.insert(0, {"role": "system", "content": request.system})
        parameters: dict[str, Any] = {"model": self.model, "messages": messages}
        if request.schema:
            schema = {"name": request.schema.name, "schema": request.schema.definition, "strict": True}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        return parameters
