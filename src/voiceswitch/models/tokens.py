"""From a prompt to token ids, and from sampled ids back to text."""

import re
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.formats import Format, Inexpressible, Rendered
from voiceswitch.core.prompt import Message, Prompt, with_system
from voiceswitch.core.spans import Spans
from voiceswitch.core.thinking import answer_span
from voiceswitch.models.chat_template import ChatTemplate
from voiceswitch.models.escaping import Escaper
from voiceswitch.models.prompt_parts import split_prompt

_PROMPT_END = 24  # tokens, enough to spell any marker
_REFIT = "Use the tokenizer that the model was trained with."


class Tokens:
    """A model's tokenizer. Only the format decides whether its chat template is used.

    `embedded` is the number of tokens that the model has weights for.
    """

    def __init__(self, name: str, tokenizer: Any, end_ids: Iterable[int] = (), embedded: int | None = None) -> None:
        self.name, self.tokenizer = name, tokenizer
        self._end_ids = {*end_ids, tokenizer.eos_token_id} - {None}
        self._template = ChatTemplate(name, tokenizer)
        self._own_markers = self._template.thinking  # now, so that a fault in them is found before any sampling
        self._embedded = embedded
        if embedded:
            self._check_fit(embedded)

    @property
    def has_template(self) -> bool:
        return bool(self.tokenizer.chat_template)

    @property
    def default_system(self) -> str | None:
        return self._template.default_system

    @cached_property
    def stop_ids(self) -> tuple[int, ...]:
        """The tokenizer's, the generation config's, and the template's end of turn, which neither need list."""
        turn_ends = self.tokenizer.convert_tokens_to_ids(list(self._template.turn_ends.tokens))
        return tuple(sorted({*self._end_ids, *turn_ends}))

    @property
    def stop_texts(self) -> tuple[str, ...]:
        """The template's end of turn, where that is no token."""
        return self._template.turn_ends.texts

    def render(self, prompt: Prompt, format: Format) -> Rendered:
        if format.text is None:
            ids = self._templated(prompt.messages, format)
        else:
            ids = self.tokenizer(self._fill(format, prompt), split_special_tokens=True)["input_ids"]
        stop_texts = tuple(dict.fromkeys(format.stop + self.stop_texts))
        return Rendered(self._spell(ids), tuple(self._known(ids)), self.stop_ids, stop_texts)

    def spans(self, prompt: Prompt, system: str | None) -> Spans:
        """The part of the templated prompt that each of its tokens lies in."""
        messages = self._escaped(with_system(prompt.messages, system))
        return split_prompt(self.name, self._template, messages, self._escaper.encode)

    def spells_alike(self, other: "Tokens", ids: Sequence[int]) -> bool:
        return self.tokenizer.convert_ids_to_tokens(list(ids)) == other.tokenizer.convert_ids_to_tokens(list(ids))

    def encode(self, response: str) -> list[int]:
        return self._known(self.tokenizer(response, add_special_tokens=False, split_special_tokens=True)["input_ids"])

    def answer(self, prompt: Sequence[int], ids: Sequence[int]) -> str:
        """The text of a response, without its thinking. Thinking that never ends leaves no answer."""
        start, end = self._answer_span(prompt, ids)
        return self.decode(ids)[start:end]

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def offsets(self, prompt: Sequence[int], ids: Sequence[int]) -> list[tuple[int, int]]:
        """Each token's characters in the answer. A character split over tokens belongs to the last of them."""
        start, end = self._answer_span(prompt, ids)
        ends = [0]
        for count in range(1, len(ids) + 1):
            text = self.decode(ids[:count])
            if count < len(ids):
                text = text.rstrip("\ufffd")  # the next token may complete this character
            ends.append(max(ends[-1], len(text[start:end])))
        return list(pairwise(ends))

    def _check_fit(self, embedded: int) -> None:
        """Added tokens with no weights, such as an image's, are common, and do harm only in a prompt."""
        size = len(self.tokenizer)
        sizes = f"The tokenizer of {self.name} has {size:,} tokens, and its weights are for {embedded:,}."
        if set(range(embedded, size)) - self.tokenizer.added_tokens_decoder.keys():
            raise VoiceswitchError(f"{sizes} {_REFIT}")
        self._known(self.tokenizer.encode(""))  # its start token
        if size < embedded / 2:
            warnings.warn(f"{sizes} Responses will lack the others. {_REFIT}", VoiceswitchWarning, stacklevel=2)

    def _known(self, ids: list[int]) -> list[int]:
        if self._embedded and max(ids, default=0) >= self._embedded:
            token = self.tokenizer.convert_ids_to_tokens(max(ids))
            raise Inexpressible(
                f"The tokenizer of {self.name} writes {token}, but the weights are for its first {self._embedded:,} "
                f"tokens only. {_REFIT} After adding tokens, save the model with its embeddings resized."
            )
        return ids

    def _fill(self, format: Format, prompt: Prompt) -> str:
        if format.needs_template and not self.default_system:
            raise Inexpressible(f"The template of {self.name} has no default system prompt.")
        return format.filled(prompt, self.default_system if format.needs_template else None)

    def _templated(self, messages: Sequence[Message], format: Format) -> list[int]:
        messages = with_system(messages, format.system)
        ids = self._escaper.encode(self._template.text(self._escaped(messages)))
        if not format.drop_system or messages[0].role == "system":
            return ids
        start, system_turn = self._template.preamble()
        kept = self.tokenizer.encode(start, add_special_tokens=False)
        dropped = self.tokenizer.encode(start + system_turn, add_special_tokens=False)
        if ids[: len(dropped)] != dropped:
            raise Inexpressible(f"The system turn cannot be cut out of the template of {self.name}.")
        return kept + ids[len(dropped) :]

    def _escaped(self, messages: Sequence[Message]) -> list[Message]:
        return [Message(role, self._escaper.escape(content)) for role, content in messages]

    @cached_property
    def _escaper(self) -> Escaper:
        self._template.text([Message("user", "Hello")])  # so that a template which cannot be read is explained
        return Escaper(self.tokenizer, self._template.source)

    def _answer_span(self, prompt: Sequence[int], ids: Sequence[int]) -> tuple[int, int | None]:
        """Where the answer lies in the decoded response. Its markers are found with the special tokens spelt out."""
        spelt = self._spell(ids)
        start, end = answer_span(spelt, self._template_end(prompt), self._own_markers)
        if not start:
            return 0, None
        return self._decoded_place(ids, start), self._decoded_place(ids, end)

    def _template_end(self, prompt: Sequence[int]) -> str:
        """The end of a prompt, unless that is a marker which only the user can have written."""
        text = self._spell(prompt[-_PROMPT_END:]).rstrip()
        last_marker = re.search(r"[<\[◁][^<\[◁]*$", text)
        if last_marker and self._template.writes(last_marker[0]):
            return text
        primer = self._template.primer.rstrip()
        return text if primer and (text.endswith(primer) or primer.endswith(text.lstrip("\ufffd"))) else ""

    def _decoded_place(self, ids: Sequence[int], place: int) -> int:
        """A place in the spelt text, as one in the text without special tokens. It may lie inside a token."""
        count = bisect_left(range(len(ids)), place, key=lambda count: len(self._spell(ids[:count])))
        overhang = len(self._spell(ids[:count])) - place
        return max(len(self.decode(ids[:count])) - overhang, 0)

    def _spell(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
