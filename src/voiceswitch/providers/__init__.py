"""Anthropic's and OpenAI-style APIs: requests in, replies out. Importing this package loads no SDK."""

from voiceswitch.providers.anthropic_api import AnthropicAPI
from voiceswitch.providers.api import API
from voiceswitch.providers.openai_api import OpenAIAPI

# By the name that users write before the colon, as in openai:MODEL.
APIS: dict[str, type[API]] = {"anthropic": AnthropicAPI, "openai": OpenAIAPI}


def is_served(name: str) -> bool:
    provider, colon, _ = name.partition(":")
    return bool(colon) and provider in APIS


def api_named(name: str, base_url: str | None, *, role: str) -> API:
    provider, _, model = name.partition(":")
    return APIS[provider](model.strip(), base_url, role=role)
