"""Telling a model's answer from the thinking that comes before it, in runs, in chat and in scored files alike."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Markers(NamedTuple):
    """What a family of models writes before and after its thinking."""

    opening: re.Pattern[str]
    closing: re.Pattern[str]
    header: re.Pattern[str] | None = None  # before the answer
    footer: re.Pattern[str] | None = None  # after it


def _matching(opening: str, closing: str) -> Markers:
    return Markers(re.compile(opening), re.compile(closing))


def spelt(opening: str, closing: str) -> Markers:
    return _matching(re.escape(opening), re.escape(closing))


def _tag(name: str) -> Markers:
    """In any case, and with or without attributes or a maker's prefix, as in <seed:think>."""
    return _matching(rf"(?i)<(?:\w+:)?{name}(?: \w+=[^<>]*)?>", rf"(?i)</(?:\w+:)?{name}>")


_HARMONY_FINAL = r"<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>"
_KNOWN = (
    *map(_tag, ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad")),
    _matching(r'<details type="reasoning"[^<>]*>', "</details>"),  # Open WebUI
    spelt("[THINK]", "[/THINK]"),  # Mistral
    spelt("<|channel>thought", "<channel|>"),  # Gemma 4
    spelt("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    spelt("<|begin_of_thought|>", "<|end_of_thought|>"),
    spelt("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    spelt("◁think▷", "◁/think▷"),  # Kimi
    spelt("<|content_thinking|>", "<|content_text|>"),  # Inkling
    spelt("to=self<|message|>", "to=user<|message|>"),  # Muse
    _matching(r"<\|channel\|>(?:analysis|commentary)", _HARMONY_FINAL),
    _matching(r"analysis(?=[A-Z])", "assistantfinal"),  # Harmony, decoded without its special tokens
)
# What some formats write around any answer, and what is a wrapper only where thinking came before it.
_SPEAKER = re.compile(r"\s*(?:<\|start\|>assistant|<\|message_model\|>)?\s*")
_HEADER = re.compile(_HARMONY_FINAL + r"|to=user<\|message\|>|<\|(?:content_text|START_RESPONSE|START_TEXT)\|>")
_WRAPPER = re.compile(r"<(?:answer|response|\|begin_of_solution\|)>")
_FOOTER = re.compile(r"(?<![\w*•-] )(?:</(?:answer|response)>|<\|(?i:return|eot|\w*end\w*)\|>)(?:\s*<\|\w+\|>)*")

_QUOTES = ("``", '""', "''", "“”", "‘’", "()", "**")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[,.;:?!)](?:\s|$)")
_MID_SENTENCE = re.compile(r"(?:[\w,] +|:\s*|\n *(?:[-*•]|\d+\.) +)\Z")  # or an item of a list


def answer_span(response: str, prompt_end: str = "", own: Sequence[Markers] = ()) -> tuple[int, int]:
    """Where a response's answer starts and ends. Thinking that never ends leaves none.

    Thinking only ever comes first, so a marker that the answer speaks of stays in it. `prompt_end` is the last of what
    the chat template wrote, which may have opened the thinking, and `own` are the markers that a checkpoint names.
    """
    families = (*own, *_KNOWN)
    start = _after_opened_thought(response, prompt_end, families)
    while (following := _after_thought(response, start, families)) > start:
        start = following
    headers = [_HEADER, *(markers.header for markers in own if markers.header)]
    if not start and not _after_header(response, 0, headers):
        start = _after_lone_closing(response, families)
    start = _after_header(response, start, [*headers, _WRAPPER] if start else headers)
    if not start:
        return 0, len(response)
    footers = [_FOOTER, *(markers.footer for markers in own if markers.footer)]
    return start, _before_footer(response, start, footers)


def without_thinking(response: str) -> str:
    """The answer in a response of which neither the model nor the template is known."""
    start, end = answer_span(response)
    return response[start:end].lstrip() if start else response


def _after_speaker(response: str, start: int) -> int:
    speaker = _SPEAKER.match(response, start)
    return speaker.end() if speaker else start


def _after_header(response: str, start: int, headers: Sequence[re.Pattern[str]]) -> int:
    place = _after_speaker(response, start)
    for header in headers:
        if found := header.match(response, place):
            return found.end()
    return start


def _before_footer(response: str, start: int, footers: Sequence[re.Pattern[str]]) -> int:
    for footer in footers:
        for found in footer.finditer(response, start):
            if found[0] and not response[found.end() :].strip():
                return found.start()
    return len(response)


def _after_opened_thought(response: str, prompt_end: str, families: Sequence[Markers]) -> int:
    for markers in families:
        for opening in markers.opening.finditer(prompt_end):
            if opening[0] and not prompt_end[opening.end() :].strip():
                return _thought_end(response, 0, markers) or len(response)
    return 0


def _after_thought(response: str, start: int, families: Sequence[Markers]) -> int:
    """The end of the thought that opens at `start`, or `start` if none does."""
    place = _after_speaker(response, start)
    for markers in families:
        opening = markers.opening.match(response, place)
        if not opening or not opening[0]:
            continue
        if _SENTENCE_GOES_ON.match(response, opening.end()):  # "<think> is a tag", unless it is clearly closed
            closings = _closings(response, opening.end(), markers)
            return next((_end(closing) for closing in closings if not _is_in_a_sentence(closing)), start)
        return _thought_end(response, opening.end(), markers) or len(response)
    return start


def _thought_end(response: str, start: int, markers: Markers) -> int | None:
    """Thinking may speak of its own closing marker, so one that stands in a sentence is the last resort."""
    closings = sorted(_closings(response, start, markers), key=_is_in_a_sentence)
    return _end(closings[0]) if closings else None


def _after_lone_closing(response: str, families: Sequence[Markers]) -> int:
    """Where a prompt that we cannot see opened the thinking, the response holds only its closing marker."""
    for markers in families:
        for closing in _closings(response, 0, markers):
            before = response[: closing.start()]
            is_in_code = before.count("```") % 2 == 1
            is_in_prose = _MID_SENTENCE.search(before[-20:]) or _SENTENCE_GOES_ON.match(response, _end(closing))
            was_opened = any(opening[0] for opening in markers.opening.finditer(before))
            if not (is_in_code or is_in_prose or was_opened):
                return _end(closing)
    return 0


def _closings(response: str, start: int, markers: Markers) -> list[re.Match[str]]:
    """The closing markers that are not in quotes."""
    return [each for each in markers.closing.finditer(response, start) if each[0].strip() and not _is_quoted(each)]


def _is_quoted(marker: re.Match[str]) -> bool:
    """A mark that follows a word ends the thought's own quotation or emphasis, and opens none around the marker."""
    before, after = marker.string[: marker.start()], marker.string[_end(marker) :]
    outside = before.rstrip("".join(pair[0] for pair in _QUOTES))[-1:]
    return before[-1:] + after[:1] in _QUOTES and outside in ("", " ", "\n", "\t", ">", "[")


def _is_in_a_sentence(marker: re.Match[str]) -> bool:
    return marker.string.endswith(" ", 0, marker.start()) and bool(_SENTENCE_GOES_ON.match(marker.string, _end(marker)))


def _end(marker: re.Match[str]) -> int:
    """A checkpoint's pattern may take in the spaces after its marker, which are the answer's."""
    return marker.start() + len(marker[0].rstrip())
