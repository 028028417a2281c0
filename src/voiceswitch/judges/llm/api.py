"""What the two SDKs have in common: making a client, and what their errors mean."""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any, ClassVar

from voiceswitch.core.errors import VoiceswitchError, import_extra
from voiceswitch.core.label import Item, Verdict
from voiceswitch.judges.failures import NO_ANSWER
from voiceswitch.judges.llm.question import Question
from voiceswitch.providers.server import Provider, Server

# The SDKs wait as long as Retry-After says, or else 0.5 s doubling to 8 s. A server on this machine has no rate
# limit to wait out, but may be running on a CPU.
REMOTE = {"max_retries": 6, "timeout": 120.0}
LOCAL = {"max_retries": 3, "timeout": 600.0}


class API(ABC):
    """One model on one server, asked one question."""

    provider: ClassVar[Provider]
    client_class: ClassVar[str]

    def __init__(self, model: str, question: Question, base_url: str | None) -> None:
        self.model = model
        self.question = question
        self.server = Server(self.provider, base_url)
        self.name = f"{self.provider.name}:{model}"

    @property
    def sdk(self) -> ModuleType:
        return import_extra(self.provider.name, f"The judge {self.name}")

    def check(self) -> None:
        _ = self.sdk
        self.server.check()

    def connect(self) -> Any:
        """The SDK's client, to be used in a `with` block."""
        self.check()
        is_local = self.server.is_local
        hooks = {"request": [self.server.authorise]}
        return getattr(self.sdk, self.client_class)(
            api_key="set-by-the-hook",
            base_url=self.server.url,
            http_client=self.sdk.DefaultHttpxClient(event_hooks=hooks, trust_env=not is_local),
            **(LOCAL if is_local else REMOTE),
        )

    def ask(self, client: Any, item: Item) -> Verdict:
        """Raises only if no other item could fare better."""
        try:
            return self.read(item, self.send(client, item))
        except self.sdk.APIError as error:
            self.raise_if_hopeless(error)
            is_about_item = getattr(error, "status_code", None) in (400, 413, 422)
            return Verdict(item.key, failure=f"{'rejected' if is_about_item else NO_ANSWER}: {self.describe(error)}")
        except ValueError:
            return Verdict(item.key, failure="malformed: the server's answer is not JSON")

    def read(self, item: Item, answer: Any) -> Verdict:
        try:
            reply, failure = self.unpack(answer)
        except (AttributeError, LookupError, TypeError):  # the SDKs do not check what a server sends
            reply, failure = "", "malformed: the server's answer is not a message"
        return Verdict(item.key, failure=self.server.quote(failure)) if failure else self.question.read(item, reply)

    def describe(self, error: Exception) -> str:
        if isinstance(error, self.sdk.APITimeoutError):
            return "timed out"
        if isinstance(error, self.sdk.APIConnectionError):
            return f"cannot reach {self.server.url}"
        return self.server.quote(error)

    def raise_if_hopeless(self, error: Exception) -> None:
        status, server = getattr(error, "status_code", None), self.server
        if status == 401:  # what servers say here often quotes part of the key
            message = f"{server.url} did not accept the judge's key. Set {server.key_variable} to a valid one."
        elif status in (402, 403):
            message = f"{server.url} turned the judge away ({self.describe(error)}). Check the account and its credit."
        elif status == 404:
            message = (
                f"{server.url} has no model '{self.model}', or no API at that address ({self.describe(error)}). Check "
                "the model's name and the base URL, which ends in /v1 for openai: judges but not for anthropic: ones."
            )
        else:
            return
        raise VoiceswitchError(message) from None

    @abstractmethod
    def send(self, client: Any, item: Item) -> Any:
        """The SDK's answer about one item."""

    @abstractmethod
    def unpack(self, answer: Any) -> tuple[str, str | None]:
        """The answer's text and, unless the model finished it normally, what went wrong."""
