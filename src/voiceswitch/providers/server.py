"""Where requests go, and the one key that may go there."""

import ipaddress
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from voiceswitch.core.errors import VoiceswitchError

# The SDKs add headers from the environment (organisations, gateway tokens), which are not for other servers.
_HARMLESS_HEADERS = ("host", "accept", "content-", "connection", "user-agent", "anthropic-version", "x-stainless-")


@dataclass(frozen=True)
class Provider:
    name: str  # also that of its SDK and its extra, and the start of its environment variables
    url: str
    key_header: str
    key_prefix: str = ""


class Server:
    """The provider's own server or, given `base_url`, another that speaks the same API.

    `role` is what the served model is to the user, such as "judge". Messages call it that, and another server's key is
    read from a variable of that role's own, such as VOICESWITCH_JUDGE_KEY.
    """

    def __init__(self, provider: Provider, base_url: str | None, role: str) -> None:
        self.provider = provider
        self._role = role
        self._url_was_given = bool(base_url)
        self.url = _checked_url(base_url, role) if base_url else provider.url
        self.is_official = self.url == provider.url
        self.key_variable = f"{provider.name.upper()}_API_KEY" if self.is_official else _custom_key_variable(role)

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or address.is_unspecified

    def check(self) -> None:
        """Raise if the environment names another server, or lacks a usable key."""
        role = self._role
        url_variable = f"{self.provider.name.upper()}_BASE_URL"
        url_in_environment = os.environ.get(url_variable, "").rstrip("/")
        if not self._url_was_given and url_in_environment not in ("", self.url):
            # Following it would store another server's answers as this one's; ignoring it would send that server's
            # key to the provider.
            raise VoiceswitchError(
                f"{url_variable} is set, but a {role}'s server must be on record with its answers. Give that address "
                f"as the {role}'s base URL, with its key in {_custom_key_variable(role)}, or unset {url_variable}."
            )
        key = self._key()
        if self.is_official and not key:
            raise VoiceswitchError(
                f"The {role} needs a key for {self.url}. Set {self.key_variable}, or give another server's base URL."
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
        text = str(message)
        if key := self._key():
            text = text.replace(key, "[key]")
        return "".join(character if character.isprintable() else " " for character in text[:300])

    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()


def _custom_key_variable(role: str) -> str:
    return f"VOICESWITCH_{role.upper()}_KEY"


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    default_port = 443 if parts.scheme == "https" else 80
    return parts.scheme, parts.hostname, parts.port or default_port


def _checked_url(url: str, role: str) -> str:
    # Neither message repeats the address, which may hold a key.
    url = url.strip().rstrip("/")
    if any(mark in url for mark in "@?#"):
        raise VoiceswitchError(
            f"The {role}'s base URL is stored with the run, so it cannot hold a user name, a password or a query. "
            f"Remove them, and put the key in {_custom_key_variable(role)}."
        )
    if not _is_web_address(url):
        raise VoiceswitchError(f"The {role}'s base URL is not a web address. Write it like http://localhost:8080/v1")
    return url


def _is_web_address(url: str) -> bool:
    if " " in url or not url.isprintable():
        return False
    try:
        scheme, host, _ = _origin(url)
    except ValueError:
        return False
    return scheme in ("http", "https") and bool(host)
