"""Conversations that are written out as text: behind labels such as "User:", or in a chat template's markers."""

import re
from itertools import chain, pairwise

from voiceswitch.core.prompt import Message
from voiceswitch.tables.messages import role_name

# Of each role's labels, the likeliest to mean a speaker comes first. The later ones also occur in ordinary text.
_SPEAKERS = {
    "system": ("system",),
    "user": ("user", "human", "you said", "you"),
    "assistant": ("assistant", "chatgpt said", "chatgpt", "claude", "gemini", "gpt", "ai", "bot"),
}
_HEADINGS = {
    "user": ("instruction", "prompt", "input", "question", "q"),
    "assistant": ("response", "output", "answer", "a", "model"),
}
_ROLE_OF_LABEL = {label: role for table in (_SPEAKERS, _HEADINGS) for role, labels in table.items() for label in labels}
_NAMES = "|".join(_ROLE_OF_LABEL)
_BEFORE_LABEL = "|".join(
    [
        r"^(?:\[[^\]\n]*\] *|\d{4}-[\d:T .-]+ |#+ *)?",  # at a line's start, after any counter, date or heading mark
        r"### ",
        r"(?<= )(?=(?-i:USER|ASSISTANT):)",  # Vicuna's format has no line breaks
    ]
)
_LABEL = re.compile(rf"(?:{_BEFORE_LABEL})\**({_NAMES})\**:\**|^#+ *(user|assistant) *$", re.IGNORECASE | re.MULTILINE)
_HEADER = re.compile(
    r"(?:<\|\w+\|>|<start_of_turn>|<\|)(system|user|assistant|model)(?:<\|\w+\|>|\|>|\n|\Z)"
    r"|(\[/?INST\]|<｜(?:User|Assistant)｜>)"
)
_MARKER = re.compile(r"<\|\w+\|>|<｜[\w▁]+｜>|</?s>|<(?:start|end)_of_turn>|<bos>|<eos>")
_MARKERS = re.compile(rf"(?:\s*(?:{_MARKER.pattern}))+\s*\Z")
_RULE = re.compile(r"^(?:={5,}|-{5,}|_{5,}) *$", re.MULTILINE)


def is_templated(text: str) -> bool:
    return bool(_HEADER.search(text))


def written_messages(text: str) -> list[Message]:
    """The messages of a text that opens with one, or with a short preamble. Of any other text, none."""
    starts = _starts(text)
    if not starts:
        return []
    preamble = _MARKERS.sub("", text[: starts[0].start()]).strip()
    is_weak = _label(starts[0]) in chain(*_HEADINGS.values()) and not starts[0][0].startswith("#")
    if preamble and (is_weak or preamble.count("\n") > 1):
        return []
    ends = [*(following.start() for _, following in pairwise(starts)), len(text)]
    messages = []
    for start, end in zip(starts, ends, strict=True):
        messages.append(Message(_role(start), _MARKERS.sub("", text[start.end() : end]).strip()))
    return messages


def is_dialogue(text: str, by_headings: bool = True) -> bool:
    """`by_headings` lets labels such as "Question:" and "Answer:" count, which a model may also write itself."""
    starts = _starts(text)
    if not by_headings and any(_label(start) in chain(*_HEADINGS.values()) for start in starts if start.re is _LABEL):
        return False
    return {"user", "assistant"} <= {message.role for message in written_messages(text)}


def without_markers(text: str) -> str:
    """A templated text as a tokenizer decodes it when it skips its special tokens."""
    return _MARKER.sub("", text)


def _starts(text: str) -> list[re.Match[str]]:
    """Each role has only its likeliest label: "Answer:" may begin a line of a reply, and "Model:" may name it."""
    if headers := list(_HEADER.finditer(text)):
        return headers
    starts = list(_LABEL.finditer(text))
    labels = {_label(start) for start in starts}
    likeliest = {_ROLE_OF_LABEL[label]: label for label in reversed(_ROLE_OF_LABEL) if label in labels}
    return [start for start in starts if _label(start) in likeliest.values()]


def dialogues_in(text: str) -> list[list[Message]]:
    """The conversations of a text file, in which a line such as ===== may stand before each."""
    pieces: list[str] = []
    for piece in _RULE.split(text):
        if not pieces or _opens_conversation(piece):
            pieces.append(piece)
        else:  # the line belongs to a reply
            pieces[-1] += piece
    return [messages for piece in pieces if (messages := written_messages(piece))]


def _opens_conversation(piece: str) -> bool:
    return any(message.role == "user" for message in written_messages(piece)[:2])


def _label(start: re.Match[str]) -> str:
    return (start[1] or start[2]).casefold()


def _role(start: re.Match[str]) -> str:
    label = _label(start)
    return {"[inst]": "user", "[/inst]": "assistant"}.get(label) or _ROLE_OF_LABEL.get(label) or role_name(label)
