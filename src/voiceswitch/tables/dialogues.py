"""Conversations that are written out as text: behind labels such as "User:", or in a chat template's markers."""

import re
from itertools import pairwise

from voiceswitch.core.prompt import Message
from voiceswitch.tables.messages import role_name

_LABELS = {
    "system": "system",
    "user": "user|human|you|you said|input|prompt|question|instruction|q",
    "assistant": "assistant|ai|model|bot|chatgpt|chatgpt said|gpt|claude|output|response|answer|a",
}
_ROLE_OF_LABEL = {label: role for role, labels in _LABELS.items() for label in labels.split("|")}
# After any counter or heading mark: "[3/200] Input:", "### Human:", "**User:**".
_LABEL = re.compile(
    rf"(?:^(?:\[[^\]\n]*\] *|#+ *)?|### )\**({'|'.join(_ROLE_OF_LABEL)})\**:\**", re.IGNORECASE | re.MULTILINE
)
_HEADER = re.compile(
    r"(?:<\|[\w]+\|>|<start_of_turn>|<\|)(system|user|assistant|model)(?:<\|\w+\|>|\|>|\n|\Z)|(\[/?INST\]|<｜(?:User|Assistant)｜>)"
)
_MARKERS = re.compile(r"(?:\s*(?:<\|\w+\|>|<｜[\w▁]+｜>|</?s>|<end_of_turn>|<bos>|<eos>))+\s*\Z")
_RULE = re.compile(r"^(?:={5,}|-{5,}|_{5,}) *$", re.MULTILINE)


def is_templated(text: str) -> bool:
    return bool(_HEADER.search(text))


def written_messages(text: str) -> list[Message]:
    """The messages of a text that opens with one, or with Alpaca's preamble. Of any other text, none."""
    starts = list(_HEADER.finditer(text)) or list(_LABEL.finditer(text))
    if not starts or (_MARKERS.sub("", text[: starts[0].start()]).strip() and not starts[0][0].startswith("###")):
        return []
    # "Answer:" may begin a line of a reply, so only the first label of each role counts.
    labels: dict[str, str] = {}
    starts = [start for start in starts if labels.setdefault(_role(start), _label(start)) == _label(start)]
    ends = [*(following.start() for _, following in pairwise(starts)), len(text)]
    messages = []
    for start, end in zip(starts, ends, strict=True):
        messages.append(Message(_role(start), _MARKERS.sub("", text[start.end() : end]).strip()))
    return messages


def is_dialogue(text: str) -> bool:
    return {"user", "assistant"} <= {message.role for message in written_messages(text)}


def dialogues_in(text: str) -> list[list[Message]]:
    """The conversations of a text file, in which a line such as ===== may stand before each."""
    pieces: list[str] = []
    for piece in _RULE.split(text):
        if not pieces or _opens_conversation(piece):
            pieces.append(piece)
        else:  # the line belongs to a reply
            pieces[-1] += piece
    return [messages for piece in pieces if (messages := written_messages(_from_first_label(piece)))]


def _opens_conversation(piece: str) -> bool:
    return any(message.role != "assistant" for message in written_messages(piece)[:1])


def _from_first_label(piece: str) -> str:
    """A title may stand above the first message."""
    first = _HEADER.search(piece) or _LABEL.search(piece)
    return piece[first.start() :] if first else ""


def _label(start: re.Match[str]) -> str:
    return (start[1] or start[0]).casefold()


def _role(start: re.Match[str]) -> str:
    label = _label(start)
    return {"[inst]": "user", "[/inst]": "assistant"}.get(label) or _ROLE_OF_LABEL.get(label) or role_name(label)
