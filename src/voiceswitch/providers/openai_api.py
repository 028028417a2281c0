"""Chat Completions and Completions, as served by OpenAI, vLLM, Ollama and llama-server."""

from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.providers.api import API, counted
from voiceswitch.providers.exchange import CUT_OFF, REFUSED, THINKING_TOKENS, Reply, Request
from voiceswitch.providers.server import Provider

_FAILURES = {"stop": None, "length": CUT_OFF, "content_filter": REFUSED}
_NO_SUCH_ENDPOINT = (400, 404, 405, 422, 500, 501)
_BARE_WORD_TOKENS = 3  # a word and a start token, with one to spare; any template adds more
_MOST_STOPS = 4


class OpenAIAPI(API):
    provider = Provider("openai", "https://api.openai.com/v1", key_header="authorization", key_prefix="Bearer ")
    client_class = "OpenAI"
    _is_reasoning_model = False
    _takes_seed = True

    @property
    def ignored_settings(self) -> list[str]:
        of_reasoning_models = ["temperature", "top_p", "max_tokens"] if self._is_reasoning_model else []
        return of_reasoning_models + ([] if self._takes_seed else ["seed"])

    @property
    def may_continue_text(self) -> bool:
        return not self.server.is_official  # OpenAI's own chat models do not

    def continues_text(self, client: Any) -> bool:
        """Ollama has the endpoint but applies the template there too, which its count of the prompt's tokens shows."""
        try:
            answer = self._complete(client.with_options(max_retries=2), prompt="Hello", max_tokens=1)
        except self.sdk.APIError as error:
            if getattr(error, "status_code", None) in _NO_SUCH_ENDPOINT:
                return False
            self.raise_if_hopeless(error)
            raise VoiceswitchError(
                f"{self.name} does not answer ({self.describe(error)}). Check the server and its address."
            ) from None
        except ValueError:
            return False
        return self.read(answer).failure in (None, CUT_OFF) and counted(answer, "prompt_tokens") <= _BARE_WORD_TOKENS

    def token_limit(self, request: Request) -> int:
        headroom = THINKING_TOKENS if self._is_reasoning_model else 0
        return request.max_tokens + headroom

    def send(self, client: Any, request: Request) -> Any:
        if request.seed is None:
            return self._send(client, request)
        if self._takes_seed:
            try:
                return self._send(client, request, seed=request.seed)
            except (self.sdk.BadRequestError, self.sdk.UnprocessableEntityError) as error:
                if "seed" not in str(error):
                    raise
                self._takes_seed = False
        return self._send(client, request)

    def _send(self, client: Any, request: Request, **seed: int) -> Any:
        sampling: dict[str, Any] = {"temperature": request.temperature, "max_tokens": request.max_tokens}
        if request.top_p is not None:
            sampling["top_p"] = request.top_p
        if request.text is not None:
            stop = {"stop": list(request.stop[:_MOST_STOPS])} if request.stop else {}
            return self._complete(client, prompt=request.text, **sampling, **stop, **seed)
        create = client.chat.completions.create
        parameters = self._parameters(request) | seed
        # Ollama knows only max_tokens, while reasoning models reject it, and temperature too. A model's name does
        # not tell which kind it is, so the first rejection does.
        if not self._is_reasoning_model:
            try:
                return create(**parameters, **sampling)
            except self.sdk.BadRequestError as error:
                if error.code not in ("unsupported_parameter", "unsupported_value") or error.param == "seed":
                    raise
                self._is_reasoning_model = True
        return create(**parameters, max_completion_tokens=self.token_limit(request))

    def _complete(self, client: Any, **parameters: Any) -> Any:
        """The SDK has deprecated its own method for this endpoint, which other servers keep."""
        body = {"model": self.model, **parameters}
        return client.post("/completions", body=body, cast_to=self.sdk.types.Completion)

    def unpack(self, answer: Any) -> Reply:
        choice = answer.choices[0]
        if isinstance(getattr(choice, "text", None), str):
            text = choice.text
        elif choice.message.refusal:
            return Reply(failure=REFUSED)
        else:
            text = (choice.message.content or "").strip()
        failure = _FAILURES.get(choice.finish_reason, f"stopped early: {choice.finish_reason}")
        return Reply(text, failure, counted(answer, "completion_tokens"))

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
