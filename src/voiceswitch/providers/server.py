"""Where a judge's requests go, and the one key that may go there."""

import ipaddress
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from voiceswitch.core.errors import VoiceswitchError

CUSTOM_KEY_VARIABLE = "VOICESWITCH_JUDGE_KEY"
# The SDKs add headers from the environment (organisations, gateway tokens), which are not for other servers.
_HARMLESS_HEADERS = ("host", "accept", "content-", "connection", "user-agent", "anthropic-version", "x-stainless-")


@dataclass(frozen=True)
class Provider:
    name: str  # also that of its SDK and its extra, and the start of its environment variables
    url: str
    key_header: str
    key_prefix: str = ""


class Server:
    def __init__(self, provider: Provider, base_url: str | None) -> None:
        self.provider = provider
        self.url = _checked_url(base_url) if base_url else provider.url
        self.is_official = self.url == provider.url
        self.key_variable = f"{provider.name.upper()}_API_KEY" if self.is_official else CUSTOM_KEY_VARIABLE
        self._url_was_given = bool(base_url)

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or address.is_unspecified

    def check(self) -> None:
        url_variable = f"{self.provider.name.upper()}_BASE_URL"
        if not self._url_was_given and os.environ.get(url_variable, "").rstrip("/") not in ("", self.url):
            # Following it would put another server's labels under this judge's version; ignoring it would send
            # that server's key to the provider.
            raise VoiceswitchError(
                f"{url_variable} is set, but a judge's server must be on record with its labels. Give that address "
                f"as the judge's base URL, with its key in {CUSTOM_KEY_VARIABLE}, or unset {url_variable}."
            )
        key = self._key()
        if self.is_official and not key:
            raise VoiceswitchError(
                f"The judge needs a key for {self.url}. Set {self.key_variable}, or give another server's base URL."
            )
        if not (key.isascii() and key.isprintable()):
            raise VoiceswitchError(f"{self.key_variable} holds characters that no key has. Copy the key again.")

    def authorise(self, request: Any) -> None:
        """Put the key on an outgoing HTTP request, if it goes to this server: a redirect may lead elsewhere.

        The SDKs never hold the key, so they can neither log it nor swap it for one from the environment.
        """
        is_ours = _origin(str(request.url)) == _origin(self.url)
        if not (is_ours and self.is_official):
            for name in list(request.headers):
                if not name.lower().startswith(_HARMLESS_HEADERS):
                    del request.headers[name]
        if is_ours and (key := self._key()):
            request.headers[self.provider.key_header] = self.provider.key_prefix + key

    def quote(self, message: object) -> str:
        """A server's words made fit to store and print: one short line, without the key."""
        text = str(message).replace(key, "[key]") if (key := self._key()) else str(message)
        return "".join(character if character.isprintable() else " " for character in text[:300])

    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _checked_url(url: str) -> str:
    # Neither message repeats the address, which may hold a key.
    url = url.strip().rstrip("/")
    if any(mark in url for mark in "@?#"):
        raise VoiceswitchError(
            "The judge's base URL is stored with the run, so it cannot hold a user name, a password or a query. "
            f"Remove them, and put the key in {CUSTOM_KEY_VARIABLE}."
        )
    try:
        scheme, host, _ = _origin(url)
    except ValueError:
        scheme, host = "", None
    if scheme not in ("http", "https") or not host or " " in url or not url.isprintable():
        raise VoiceswitchError("The judge's base URL is not a web address. Write it like http://localhost:8080/v1")
    return url
