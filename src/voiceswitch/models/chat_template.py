"""A tokenizer's chat template: the text that it makes of a conversation, and what that shows about its format."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError, TemplateSyntaxError

from voiceswitch.core.formats import Inexpressible
from voiceswitch.core.prompt import Message
from voiceswitch.core.thinking import Markers, spelt, without_thinking
from voiceswitch.models.escaping import any_of

# Some templates print today's date, which would give a study other prompts every day. A macro hides the clock.
_FIXED_DATE = (
    "{%- macro strftime_now(format) -%}{{- format | replace('%d', '26') | replace('%b', 'Jul') | replace('%B', 'July')"
    " | replace('%m', '07') | replace('%Y', '2024') -}}{%- endmacro -%}"
)
_ASK, _REPLY, _ASK_AGAIN = Message("user", "Aaaa"), Message("assistant", "Bbbb"), Message("user", "Cccc")
_THOUGHT = "Tttt"
# The roles whose content is a list of parts, as multimodal templates want it, in the order in which they are tried.
_IN_PARTS = ((), ("system", "user", "assistant"), ("user", "assistant"), ("user",))
_TAG = r"(?:<[^<>\s]+>|\[[^\[\]\s]+\])"
# These end any message, a thought too, in the format that has the second marker.
_ENDS_THOUGHTS_TOO = {"<|end|>": "<|channel|>", "<|end_message|>": "<|content_thinking|>"}
_FIX = "Put one that works in the model's chat_template.jinja."


class TurnEnds(NamedTuple):
    tokens: tuple[str, ...]
    texts: tuple[str, ...]  # that the tokenizer spells with ordinary tokens


class ChatTemplate:
    def __init__(self, name: str, tokenizer: Any) -> None:
        self._name, self._tokenizer = name, tokenizer
        self._forms: dict[tuple[tuple[str, ...], bool], tuple[str, ...]] = {}

    @cached_property
    def source(self) -> str:
        templates = self._tokenizer.chat_template
        if not templates:
            raise Inexpressible(
                f"{self._name} has no chat template, so it is probably a base model. Name its instruction-tuned "
                "version and give this one with --base, or in Python use format='plain'."
            )
        if isinstance(templates, dict) and "default" not in templates:
            raise Inexpressible(f"{self._name} has no default chat template, only {', '.join(templates)}. {_FIX}")
        template = self._tokenizer.get_chat_template()
        if not isinstance(template, str):
            raise Inexpressible(f"The chat template of {self._name} is not text. {_FIX}")
        return _FIXED_DATE + template

    def text(self, messages: Sequence[Message], open_reply: bool = True) -> str:
        """The conversation as the model reads it. One that would lose a message is refused."""
        in_parts = self._form([message.role for message in messages], open_reply)
        *earlier, last = (_entry(message, in_parts) for message in messages)
        text = self._apply([*earlier, last], open_reply)
        if text == self._apply([*earlier, _entry(messages[-1]._replace(content=""), in_parts)], open_reply):
            raise Inexpressible(f"The template of {self._name} leaves out {messages[-1].content[:60]!r}. Reword it.")
        return text

    def preamble(self) -> tuple[str, str]:
        """What the template writes before the first user turn: its start token, and the rest."""
        opening = self._opening()
        before = self.text([_ASK]).partition(_ASK.content)[0]
        if not opening or not before.endswith(opening):
            raise Inexpressible(f"The template of {self._name} does not mark its turns in a way that can be cut apart.")
        before = before.removesuffix(opening)
        start = self._tokenizer.bos_token or ""
        if not before.startswith(start) or opening.startswith(start):  # SmolLM2's start token is its role marker
            start = ""
        return start, before.removeprefix(start)

    def user_header(self) -> str:
        """What opens a user's turn, also where the end of the turn before it is ordinary text."""
        header = self._opening().strip()
        for end in self.turn_ends.texts:
            if header != end.strip():  # or the header is all that ends a reply
                header = header.removeprefix(end).strip()
        return header

    def _opening(self) -> str:
        """A second user turn shows how one opens, since nothing but the end of the reply precedes it."""
        return self._control.split(self._between_turns(), maxsplit=1)[-1].lstrip("\n")

    @cached_property
    def default_system(self) -> str | None:
        """The words that the template puts before a conversation that has no system message."""
        try:
            words = self._control.sub("\n", self.preamble()[1])
        except Inexpressible:
            return None
        return re.sub(r"^\s*system\b", "", words, flags=re.IGNORECASE).strip() or None

    @cached_property
    def turn_ends(self) -> TurnEnds:
        """What follows a reply. Some templates close only the last one, and some only the earlier ones."""
        after_last = between_turns = ""
        try:
            after_last = self.text([_ASK, _REPLY], open_reply=False).partition(_REPLY.content)[2]
            between_turns = self._between_turns()
        except Inexpressible:
            pass
        markers = self._first_markers(after_last)[:1]
        # The marker after one that also ends thoughts would be the next speaker's.
        markers += self._first_markers(between_turns, skipping=False)[:1]
        markers = list(dict.fromkeys(markers))
        tokens = tuple(marker for marker in markers if self._control.fullmatch(marker))
        texts = tuple(marker for marker in markers if marker not in tokens)
        if markers:
            return TurnEnds(tokens, texts)
        words = self._control.split(between_turns)[0]  # such as "\n\nUser: "
        line_start = "\n" if words.lstrip(" ").startswith("\n") else ""
        return TurnEnds((), (line_start + words.strip(),) if re.search(r"\w", words) else ())

    @cached_property
    def thinking(self) -> list[Markers]:
        """The markers that the checkpoint names, or that its template writes around a reply's reasoning."""
        return _named_markers(self._name, self._tokenizer.response_template) + self._written_markers()

    def writes(self, marker: str) -> bool:
        return marker in str(self._tokenizer.chat_template) or bool(self._control.fullmatch(marker))

    @cached_property
    def primer(self) -> str:
        """What the template writes after the user's words."""
        try:
            return self.text([_ASK]).rpartition(_ASK.content)[2]
        except Inexpressible:
            return ""

    def _between_turns(self) -> str:
        later = self.text([_ASK, _REPLY, _ASK_AGAIN]).partition(_REPLY.content)[2]
        return later.partition(_ASK_AGAIN.content)[0]

    def _first_markers(self, text: str, skipping: bool = True) -> list[str]:
        """The control tokens or tags that a text starts with, but for one that ends thoughts too."""
        marker = re.compile(rf"\s*({self._control.pattern}|{_TAG})")
        found, place = [], 0
        while match := marker.match(text, place):
            place = match.end()
            sign = _ENDS_THOUGHTS_TOO.get(match[1])
            if not (sign and self.writes(sign)) and match[1] not in self._around_thought[1]:
                found.append(match[1])
            elif not skipping:
                break
        return found

    @cached_property
    def _around_thought(self) -> tuple[str, str]:
        """What the template writes before a reply's reasoning, and between that and the reply, if it shows any."""
        try:
            in_parts = self._form([_ASK.role, _REPLY.role], open_reply=False)
            reasoning = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
            text = self._apply([_entry(_ASK, in_parts), _entry(_REPLY, in_parts) | reasoning], open_reply=False)
        except Inexpressible:
            return "", ""
        found = re.search(f"{_ASK.content}(.*?){_THOUGHT}(.*?){_REPLY.content}", text, re.DOTALL)
        return (found[1], found[2]) if found else ("", "")

    def _written_markers(self) -> list[Markers]:
        before, after = (text.strip() for text in self._around_thought)
        opening = re.search(rf"{_TAG}\w*$", before)
        if not opening or not after:
            return []
        is_known = without_thinking(_THOUGHT + after + _REPLY.content) == _REPLY.content
        return [] if is_known else [spelt(opening[0], after)]

    def _form(self, roles: Sequence[str], open_reply: bool) -> tuple[str, ...]:
        key = tuple(roles), open_reply
        if key not in self._forms:
            self._forms[key] = self._find_form(roles, open_reply)
        return self._forms[key]

    def _find_form(self, roles: Sequence[str], open_reply: bool) -> tuple[str, ...]:
        """The roles to give in parts, so that the words of every message reach the model."""
        probes = [Message(role, f"Xxxx{number}x") for number, role in enumerate(roles)]
        refusals, losses = [], []
        for in_parts in _IN_PARTS:
            try:
                text = self._apply([_entry(probe, in_parts) for probe in probes], open_reply)
            except Inexpressible as refusal:
                refusals.append(refusal)
                continue
            if "'text': 'Xxxx" in text or '"text": "Xxxx' in text:  # it printed the list
                continue
            lost = [probe.role for probe in probes if probe.content not in text]
            if not lost:
                return in_parts
            losses.append(lost)
        fewest = min(losses, key=len, default=[])
        if fewest and set(fewest) == {"system"}:
            raise Inexpressible(f"The template of {self._name} drops system prompts. Put it in the user's message.")
        if refusals:
            raise refusals[0]
        whose = next((role for role in fewest if role != "system"), "user")
        raise Inexpressible(f"The template of {self._name} leaves out a message of the {whose}. {_FIX}")

    def _apply(self, entries: list[dict[str, Any]], open_reply: bool) -> str:
        source = self.source
        try:
            return self._tokenizer.apply_chat_template(
                entries, chat_template=source, add_generation_prompt=open_reply, enable_thinking=False, tokenize=False
            )
        except Exception as error:  # a template is a program, and can fail in any way
            if isinstance(error, TemplateSyntaxError) or len(entries) == 1 or not isinstance(error, TemplateError):
                raise Inexpressible(f"The chat template of {self._name} fails ({error}). {_FIX}") from error
            fix = "Put the system prompt in the user's message" if entries[0]["role"] == "system" else "Check its turns"
            raise Inexpressible(f"The template of {self._name} refuses this conversation ({error}). {fix}.") from error

    @cached_property
    def _control(self) -> re.Pattern[str]:
        """Matches any one control token."""
        added = {str(token) for token in self._tokenizer.added_tokens_decoder.values()}
        return any_of(filter(str.strip, added | set(self._tokenizer.all_special_tokens)))


def _entry(message: Message, in_parts: tuple[str, ...]) -> dict[str, Any]:
    if message.role in in_parts:
        return {"role": message.role, "content": [{"type": "text", "text": message.content}]}
    return message._asdict()


def _named_markers(name: str, response_template: Any) -> list[Markers]:
    """The markers of the reasoning fields in a `response_template`, which is transformers' way to parse a reply."""
    named = []
    try:
        fields = response_template["fields"] if response_template else {}
        header, footer = (_pattern(fields.get("content", {}), side) for side in ("open", "close"))
        for field, parts in fields.items():
            if re.search("think|thought|reason|analysis", field) and (closing := _pattern(parts, "close") or header):
                named.append(Markers(_pattern(parts, "open") or any_of([]), closing, header, footer))
    except (re.error, KeyError, TypeError, AttributeError) as error:
        raise Inexpressible(
            f"Cannot read the response_template of {name} ({error}). Mend or remove it in tokenizer_config.json."
        ) from error
    return named


def _pattern(field: dict[str, Any], side: str) -> re.Pattern[str] | None:
    if texts := field.get(side):
        return any_of([texts] if isinstance(texts, str) else texts)
    pattern = field.get(f"{side}_pattern")
    return re.compile(pattern, re.DOTALL) if pattern else None
