"""Anthropic's and OpenAI-style APIs: requests in, replies out. Importing this package loads no SDK."""

from voiceswitch.providers.anthropic_api import AnthropicAPI
from voiceswitch.providers.api import API
from voiceswitch.providers.openai_api import OpenAIAPI

# By the name that users write before the colon, as in openai:MODEL.
APIS: dict[str, type[API]] = {"anthropic": AnthropicAPI, "openai": OpenAIAPI}
