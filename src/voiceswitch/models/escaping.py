"""Keeping the control tokens that a message spells as text, so that only the template can open or end a turn.

The ids are those of transformers' `sanitize_control_tokens`, which its older versions ignore without a word.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import Environment

from voiceswitch.core.formats import Inexpressible

_OPEN, _CLOSE = "\U000f0000", "\U000f0001"  # private characters, which carry a token through the template
_FENCE = re.compile(f"[{_OPEN}{_CLOSE}]")


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Matches the longest of the texts that starts at a place, and nothing if there are none."""
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


class Escaper:
    """Pass each message through `escape`, then the chat that the template makes of them through `encode`."""

    def __init__(self, tokenizer: Any, template: str) -> None:
        self._tokenizer = tokenizer
        self._control = any_of(_control_tokens(tokenizer, template))
        # A template that cuts a message at a token leaves half of the fence behind.
        self._fenced = re.compile(f"{_OPEN}({self._control.pattern}){_CLOSE}|{_FENCE.pattern}")

    def escape(self, content: str) -> str:
        return self._control.sub(lambda token: _OPEN + token[0] + _CLOSE, _FENCE.sub("", content))

    def encode(self, chat: str) -> list[int]:
        first, *rest = self._fenced.split(chat)
        ids = self._with_added_tokens(first)
        for token, text in zip(rest[::2], rest[1::2], strict=True):
            if token:
                ids += self._spelt_out(token)
            if text:
                ids += self._continuation(text, self._with_added_tokens)
        return ids

    def _spelt_out(self, token: str) -> list[int]:
        ids = self._continuation(token, self._without_added_tokens)
        if self._tokenizer.convert_tokens_to_ids(token) in ids:
            raise Inexpressible(f"This tokenizer reads {token} as a control token even in text. Take it out.")
        return ids

    def _continuation(self, text: str, encode: Callable[[str], list[int]]) -> list[int]:
        """SentencePiece puts a space before a text's start, so a line break is made the start and then taken off."""
        line_break = self._with_added_tokens("\n")
        ids = encode("\n" + text)
        if ids[: len(line_break)] != line_break:
            return encode(text)
        return ids[len(line_break) :]

    def _with_added_tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _without_added_tokens(self, text: str) -> list[int]:
        if not self._tokenizer.is_fast:
            return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        # That option would leave a fast tokenizer's ordinary added tokens, such as <think>, whole.
        backend = self._tokenizer.backend_tokenizer
        if backend.normalizer:
            text = backend.normalizer.normalize_str(text)
        words = [text]
        if backend.pre_tokenizer:
            words = [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(text)]
        ids = []
        for word in words:
            ids += [token.id for token in backend.model.tokenize(word)]
        return ids


def _control_tokens(tokenizer: Any, template: str) -> list[str]:
    """The special tokens, and the added ones that the checkpoint lists or else its template spells."""
    added = tokenizer.added_tokens_decoder.values()
    listed = getattr(tokenizer, "chat_control_tokens", tokenizer.init_kwargs.get("chat_control_tokens"))
    if listed is None:
        pieces = Environment().lexer.tokenize(template)
        spelt = "\0".join(piece.value for piece in pieces if piece.type in ("data", "string"))
        listed = [token.content for token in added if token.content.strip() and token.content in spelt]
    return [token.content for token in added if token.special or token.content in listed]
