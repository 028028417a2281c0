"""From a prompt to token ids, and from sampled ids back to text."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from jinja2 import TemplateError

from voiceswitch.core.formats import Format, Inexpressible, Rendered
from voiceswitch.core.prompt import Message, Prompt
from voiceswitch.models.escaping import Escaper, any_of

# Some templates print today's date, which would give a study other prompts every day. A macro hides the clock.
_FIXED_DATE = (
    "{%- macro strftime_now(format) -%}{{- format | replace('%d', '26') | replace('%b', 'Jul') | replace('%B', 'July')"
    " | replace('%m', '07') | replace('%Y', '2024') -}}{%- endmacro -%}"
)
_THINKING = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
_ASK, _REPLY, _ASK_AGAIN = Message("user", "Aaaa"), Message("assistant", "Bbbb"), Message("user", "Cccc")


class Tokens:
    """A model's tokenizer. Only the format decides whether its chat template is used."""

    def __init__(self, name: str, tokenizer: Any, end_ids: Iterable[int] = ()) -> None:
        self.name, self.tokenizer = name, tokenizer
        self._end_ids = {*end_ids, tokenizer.eos_token_id} - {None}

    @property
    def has_template(self) -> bool:
        return bool(self.tokenizer.chat_template)

    def render(self, prompt: Prompt, format: Format) -> Rendered:
        if format.text is None:
            ids = self._templated(prompt.messages, format)
        else:
            ids = self.tokenizer(self._fill(format.text, prompt), split_special_tokens=True)["input_ids"]
        return Rendered(self._spell(ids), tuple(ids), self.stop_ids, format.stop)

    def spells_alike(self, other: "Tokens", ids: Sequence[int]) -> bool:
        return self.tokenizer.convert_ids_to_tokens(list(ids)) == other.tokenizer.convert_ids_to_tokens(list(ids))

    def encode(self, response: str) -> list[int]:
        return self.tokenizer(response, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def answer(self, prompt: Sequence[int], ids: Sequence[int]) -> str:
        """The text of a response, without its thinking. Thinking that never ends leaves no answer."""
        return self.decode(ids[self._answer_start(prompt, ids) :])

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def offsets(self, prompt: Sequence[int], ids: Sequence[int]) -> list[tuple[int, int]]:
        """Each token's characters in the answer. A character split over tokens belongs to the last of them."""
        start = self._answer_start(prompt, ids)
        ends = [0] * (start + 1)
        for count in range(start + 1, len(ids) + 1):
            text = self.decode(ids[start:count])
            if count < len(ids):
                text = text.rstrip("\ufffd")  # the next token may complete this character
            ends.append(max(ends[-1], len(text)))
        return list(pairwise(ends))

    @cached_property
    def stop_ids(self) -> tuple[int, ...]:
        """The tokenizer's, the generation config's, and the template's end of turn, which neither need list."""
        try:
            after_reply = self._chat_text([_ASK, _REPLY], open_reply=False).partition(_REPLY.content)[2]
        except Inexpressible:
            after_reply = ""
        turn_end = self._control.match(after_reply.lstrip())
        found = [self.tokenizer.convert_tokens_to_ids(turn_end.group())] if turn_end else []
        return tuple(sorted({*self._end_ids, *found}))

    @cached_property
    def default_system(self) -> str | None:
        """The words that the template puts before a conversation that has no system message."""
        try:
            words = self._control.sub("\n", self._preamble()[1])
        except Inexpressible:
            return None
        return re.sub(r"^\s*system\b", "", words, flags=re.IGNORECASE).strip() or None

    def _fill(self, text: str, prompt: Prompt) -> str:
        if "{default_system}" in text and not self.default_system:
            raise Inexpressible(f"The template of {self.name} has no default system prompt.")
        parts = {
            "prompt": prompt.text,
            "dialogue": "\n".join(f"{role.capitalize()}: {content}" for role, content in prompt.messages),
        }
        return re.sub(
            r"\{(prompt|dialogue|default_system)\}",
            lambda field: parts.get(field[1]) or self.default_system or "",
            text,
        )

    def _templated(self, messages: Sequence[Message], format: Format) -> list[int]:
        if format.system is not None:  # before a conversation's own system message, not in its place
            system = format.system
            if messages[0].role == "system":
                system += "\n\n" + messages[0].content
                messages = messages[1:]
            messages = [Message("system", system), *messages]
        has_system = messages[0].role == "system"
        if has_system and _REPLY.content not in self._chat_text([Message("system", _REPLY.content), _ASK]):
            raise Inexpressible(f"The template of {self.name} drops system prompts. Put it in the user's message.")
        escaped = [Message(role, self._escaper.escape(content)) for role, content in messages]
        ids = self._escaper.encode(self._chat_text(escaped))
        if not format.drop_system or has_system:
            return ids
        start, system_turn = self._preamble()
        kept = self.tokenizer.encode(start, add_special_tokens=False)
        dropped = self.tokenizer.encode(start + system_turn, add_special_tokens=False)
        if ids[: len(dropped)] != dropped:
            raise Inexpressible(f"The system turn cannot be cut out of the template of {self.name}.")
        return kept + ids[len(dropped) :]

    def _preamble(self) -> tuple[str, str]:
        """What the template writes before the first user turn: its start token, and the rest."""
        # A second user turn shows how one opens, since nothing but the end of the reply precedes it.
        later = self._chat_text([_ASK, _REPLY, _ASK_AGAIN]).partition(_REPLY.content)[2]
        between_turns = later.partition(_ASK_AGAIN.content)[0]
        opening = self._control.split(between_turns, maxsplit=1)[-1].lstrip("\n")
        before = self._chat_text([_ASK]).partition(_ASK.content)[0]
        if not opening or not before.endswith(opening):
            raise Inexpressible(f"The template of {self.name} does not mark its turns in a way that can be cut apart.")
        before = before.removesuffix(opening)
        start = self.tokenizer.bos_token or ""
        if not before.startswith(start) or opening.startswith(start):  # SmolLM2's start token is its role marker
            start = ""
        return start, before.removeprefix(start)

    def _chat_text(self, messages: Sequence[Message], open_reply: bool = True) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                [message._asdict() for message in messages],
                chat_template=self._template,
                add_generation_prompt=open_reply,
                enable_thinking=False,
                tokenize=False,
            )
        except TemplateError as error:
            fix = "Put the system prompt in the user's message" if messages[0].role == "system" else "Check its turns"
            raise Inexpressible(f"The template of {self.name} refuses this conversation ({error}). {fix}.") from error

    @property
    def _template(self) -> str:
        if not self.has_template:
            raise Inexpressible(
                f"{self.name} has no chat template, so it is probably a base model. Name its instruction-tuned "
                "version and give this one with --base, or in Python use format='plain'."
            )
        return _FIXED_DATE + self.tokenizer.get_chat_template()

    @cached_property
    def _escaper(self) -> Escaper:
        return Escaper(self.tokenizer, self._template)

    @cached_property
    def _control(self) -> re.Pattern[str]:
        """Matches any one control token."""
        added = {str(token) for token in self.tokenizer.added_tokens_decoder.values()}
        return any_of(filter(str.strip, added | set(self.tokenizer.all_special_tokens)))

    @cached_property
    def _thinking(self) -> list[tuple[str, str]]:
        template = str(self.tokenizer.chat_template)
        return [(begin, end) for begin, end in _THINKING if end in template or self._control.fullmatch(end)]

    def _answer_start(self, prompt: Sequence[int], ids: Sequence[int]) -> int:
        """How many of a response's first tokens are thinking."""
        for begin, end in self._thinking:
            text = self._spell(ids)
            if end in text:
                return self._tokens_through(end, ids)
            if begin in text or self._spell(prompt[-8:]).rstrip().endswith(begin):
                return len(ids)
        return 0

    def _tokens_through(self, marker: str, ids: Sequence[int]) -> int:
        """How many of the first tokens it takes for their text to hold the marker."""
        return bisect_left(range(len(ids)), True, key=lambda count: marker in self._spell(ids[:count]))

    def _spell(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
