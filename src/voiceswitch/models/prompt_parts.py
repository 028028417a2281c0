"""Splitting a templated prompt into its parts, by what the template writes around stand-in messages."""

from collections.abc import Callable, Sequence

from voiceswitch.core.formats import Inexpressible
from voiceswitch.core.prompt import Message
from voiceswitch.core.spans import ASSISTANT_HEADER, QUESTION, SYSTEM, TURN_END, USER_HEADER, Spans, common_length
from voiceswitch.models.chat_template import ChatTemplate

_STAND_IN = "Qqqq7q"
Cuts = list[
    tuple[str | None, int]
]  # each stretch of the text in order: its part, and the character that it ends before


def split_prompt(
    name: str, template: ChatTemplate, messages: Sequence[Message], encode: Callable[[str], list[int]]
) -> Spans:
    text = template.text(messages)
    cuts = _cuts(template, messages, text)
    if cuts is None:
        raise Inexpressible(f"The template of {name} does not mark its turns in a way that can be cut apart.")
    ids = encode(text)
    parts: list[str | None] = [None]  # the attention sink
    for part, end in cuts:
        start_of_text = encode(text[:end])
        count = common_length(start_of_text, ids)
        if part == QUESTION and count < len(start_of_text):  # a token such as "?\n" holds some of the user's words
            count += 1
        parts += [part] * (count - len(parts))
    return Spans(tuple(parts[: len(ids)]))


def _cuts(template: ChatTemplate, messages: Sequence[Message], text: str) -> Cuts | None:
    header = template.user_header()
    before, after = _around(template, messages, len(messages) - 1)
    if not (header and header in before and text.startswith(before) and text.endswith(after)):
        return None

    # Some templates write the system prompt inside a user's turn, after its header.
    def opening(before_words: str, earlier: str | None, name: str | None) -> Cuts:
        start = max(0, before_words.rfind(header))
        end = len(before_words) - len(before_words[start + len(header) :].lstrip())
        if before_words[:start].endswith(" "):  # as in "<s> [INST]", where the space is no system prompt
            start -= 1
        return [(earlier, start), (name, end), (SYSTEM, len(before_words))]

    first = next(place for place, message in enumerate(messages) if message.role != "system")
    if first == len(messages) - 1:
        cuts = opening(before, SYSTEM, USER_HEADER)
    elif messages[first].role == "user":
        cuts = opening(_around(template, messages, first)[0], SYSTEM, None) + opening(before, None, USER_HEADER)
    else:  # the assistant speaks first, and its header goes with the system prompt
        cuts = [(SYSTEM, len(_around(template, messages, first)[0])), *opening(before, None, USER_HEADER)]

    _, closed = _around(template, messages, len(messages) - 1, open_reply=False)
    question_end = len(text) - len(after)
    turn_end = question_end + common_length(closed, after)
    return [*cuts, (QUESTION, question_end), (TURN_END, turn_end), (ASSISTANT_HEADER, len(text))]


def _around(
    template: ChatTemplate, messages: Sequence[Message], place: int, open_reply: bool = True
) -> tuple[str, str]:
    """What the template writes before and after the words of one message."""
    changed = [*messages[:place], messages[place]._replace(content=_STAND_IN), *messages[place + 1 :]]
    before, _, after = template.text(changed, open_reply).rpartition(_STAND_IN)
    return before, after
