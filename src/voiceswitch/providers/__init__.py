"""Anthropic's and OpenAI-style APIs: clients, retries and keys."""
