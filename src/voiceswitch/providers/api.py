"""What the two SDKs have in common: making a client, and what their errors mean."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, import_extra
from voiceswitch.providers.exchange import NO_ANSWER, REJECTED, Reply, Request
from voiceswitch.providers.server import Provider, Server

# The SDKs wait as long as Retry-After says, or else 0.5 s doubling to 8 s. A server on this machine has no rate
# limit to wait out, but may be running on a CPU.
REMOTE = {"max_retries": 6, "timeout": 300.0}  # time for THINKING_TOKENS: a request that is given up is still billed
LOCAL = {"max_retries": 3, "timeout": 600.0}
_BAD_REQUEST_STATUSES = (400, 413, 422)
_NO_CREDIT_KINDS = ("insufficient_quota", "billing_error")
_NO_CREDIT_WORDS = "credit balance is too low"  # Anthropic's 400 is like any other but for these


def lacks_credit(body: object) -> bool:
    """Whether the JSON of an error says that the account cannot pay. Its status does not tell."""
    if not isinstance(body, dict):
        return False
    if body.get("type") in _NO_CREDIT_KINDS or body.get("code") in _NO_CREDIT_KINDS:
        return True
    return _NO_CREDIT_WORDS in str(body.get("message")) or lacks_credit(body.get("error"))


def counted(answer: Any, field: str) -> int:
    """A count of tokens from an answer's usage, which not every server gives."""
    count = getattr(getattr(answer, "usage", None), field, None)
    return max(count, 0) if isinstance(count, int) else 0


def _forbid_retry_without_credit(response: Any) -> None:
    """The SDKs take every 429 for a rate limit, unless this header says otherwise."""
    if response.status_code == 429:
        response.read()
        with suppress(ValueError):
            if lacks_credit(response.json()):
                response.headers["x-should-retry"] = "false"


class API(ABC):
    """One model on one server. `role` is what the model is to the user, such as "judge": see `Server`."""

    provider: ClassVar[Provider]
    client_class: ClassVar[str]

    def __init__(self, model: str, base_url: str | None, *, role: str) -> None:
        self.model = model
        self.role = role
        self.server = Server(self.provider, base_url, role)
        self.name = f"{self.provider.name}:{model}"

    @property
    def identity(self) -> str:
        """A name means nothing to some servers, so a model is known by its address too."""
        return digest(self.name, self.server.url)

    @property
    def sdk(self) -> ModuleType:
        return import_extra(self.provider.name, f"The {self.role} {self.name}")

    def check(self) -> None:
        """Raise if the SDK or the key is missing. Nothing is sent."""
        _ = self.sdk
        self.server.check()

    def connect(self) -> Any:
        """Make the SDK's client, to be used in a `with` block."""
        self.check()
        is_local = self.server.is_local
        http_client = self.sdk.DefaultHttpxClient(
            event_hooks={"request": [self.server.authorise], "response": [_forbid_retry_without_credit]},
            trust_env=not is_local,  # a proxy could not reach this machine's own server
        )
        patience = LOCAL if is_local else REMOTE
        make_client = getattr(self.sdk, self.client_class)
        return make_client(api_key="set-by-the-hook", base_url=self.server.url, http_client=http_client, **patience)

    @property
    @abstractmethod
    def ignored_settings(self) -> list[str]:
        """The sampling settings that the model is known not to take, from its API or its answers so far."""

    @property
    def may_continue_text(self) -> bool:
        """Whether it is worth asking `continues_text`."""
        return False

    def continues_text(self, client: Any) -> bool:
        """Find out whether the server continues a text as it stands, with no template."""
        return False

    @abstractmethod
    def token_limit(self, request: Request) -> int:
        """The most tokens that the model is allowed for this request, thinking included."""

    def ask(self, client: Any, request: Request) -> Reply:
        """Send one request. A failure comes back as a reply, and is raised only if no request could fare better."""
        try:
            return self.read(self.send(client, request))
        except self.sdk.APIError as error:
            self.raise_if_hopeless(error)
            status = getattr(error, "status_code", None)
            kind = REJECTED if status in _BAD_REQUEST_STATUSES else NO_ANSWER
            return Reply(failure=f"{kind}: {self.describe(error)}")
        except ValueError:
            return Reply(failure="malformed: the server's answer is not JSON")

    def read(self, answer: Any) -> Reply:
        """Turn the SDK's answer into a reply, however odd the answer is."""
        try:
            reply = self.unpack(answer)
        except (AttributeError, LookupError, TypeError):  # the SDKs do not check what a server sends
            return Reply(failure="malformed: the server's answer is not a message")
        if reply.failure:
            return replace(reply, failure=self.server.quote(reply.failure))
        return reply

    def describe(self, error: Exception) -> str:
        """Put an SDK's error in a few words that are safe to store and print."""
        if isinstance(error, self.sdk.APITimeoutError):
            return "timed out"
        if isinstance(error, self.sdk.APIConnectionError):
            return f"cannot reach {self.server.url}"
        return self.server.quote(error)

    def raise_if_hopeless(self, error: Exception) -> None:
        """Raise, with advice, if the error would meet every request: a wrong key, no credit or an unknown model."""
        status = getattr(error, "status_code", None)
        url, role = self.server.url, self.role
        if lacks_credit(getattr(error, "body", None)):
            raise self.no_credit() from None
        if status == 401:  # what servers say here often quotes part of the key
            message = f"{url} did not accept the {role}'s key. Set {self.server.key_variable} to a valid one."
        elif status in (402, 403):
            message = f"{url} turned the {role} away ({self.describe(error)}). Check the account and its credit."
        elif status == 404:
            message = (
                f"{url} has no model '{self.model}', or no API at that address ({self.describe(error)}). Check "
                f"the model's name and the base URL, which ends in /v1 for openai: {role}s but not for anthropic: ones."
            )
        else:
            return
        raise VoiceswitchError(message) from None

    def no_credit(self) -> VoiceswitchError:
        return VoiceswitchError(
            f"The {self.role}'s account at {self.server.url} has no credit left. Add some, then run this again: "
            "it asks only for what is missing."
        )

    @abstractmethod
    def send(self, client: Any, request: Request) -> Any:
        """Make the SDK's call, and give its answer as it comes."""

    @abstractmethod
    def unpack(self, answer: Any) -> Reply:
        """Take the text, and the reason why it ended, from the SDK's answer."""
