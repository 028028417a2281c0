"""Cut a response into the sentences that the bundled judge scores."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# Text with no punctuation is cut at this many characters, so that the encoder sees all of it.
LONGEST = 320

_END = re.compile(
    r"""[.!?…]+["'”’)\]*_]*(?=\s)"""  # a stop, with any closing marks, before white space
    r"|[。！？]"
    r"|(?<=[a-z]{2})[.!?](?=I\b|[A-Z][a-z]+\s)"  # a stop with its space missing
    r"|\n"
)
_NOT_AN_END = re.compile(
    r"^\W*\d{1,3}\.$"  # a list's number
    r"|\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-HJ-Z])\.$"  # an abbreviation, or an initial other than I
)
_WORD = re.compile(r"\w+")
# Models differ in their typography, which says nothing about the voice. Tokenizers refuse lone surrogates.
_PLAIN = str.maketrans("‘’“”", "''\"\"") | dict.fromkeys(range(0xD800, 0xE000))


def split(text: str) -> list[Span]:
    """Find where each sentence or line starts and ends, in order. Only white space lies between them."""
    spans: list[Span] = []
    start = 0
    for mark in _END.finditer(text):
        may_go_on = mark.group() != "\n" and mark.end() - start <= LONGEST
        if may_go_on and _NOT_AN_END.search(text[start : mark.end()]):
            continue
        spans.extend(_pieces(text, start, mark.end()))
        start = mark.end()
    spans.extend(_pieces(text, start, len(text)))
    return spans


def _pieces(text: str, start: int, end: int) -> Iterator[Span]:
    """Give one sentence without the white space around it, in several pieces if it is too long."""
    while start < end:
        if text[start].isspace():
            start += 1
            continue
        stop = end if end - start <= LONGEST else _best_cut(text, start)
        piece = text[start:stop].rstrip()
        yield start, start + len(piece)
        start = stop


def _best_cut(text: str, start: int) -> int:
    """Choose where to end a piece of a long sentence: late, and at the strongest pause there."""
    earliest, latest = start + LONGEST // 2, start + LONGEST
    for pause in ("; ", ", ", " "):
        place = text.rfind(pause, earliest, latest)
        if place >= 0:
            return place + 1
    return latest


def plain(text: str) -> str:
    return text.translate(_PLAIN).replace("**", "")


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def echoes(sentences: list[str], prompt: str) -> list[bool]:
    """Tell which sentences only repeat the prompt's words, whatever their case and punctuation."""
    whole_prompt = f" {_bare(prompt)} "
    prompt_sentences = {_bare(prompt[start:end]) for start, end in split(prompt)}

    def is_echo(sentence: str) -> bool:
        bare = _bare(sentence)
        if not bare:
            return False
        if bare in prompt_sentences:
            return True
        # A few words can be part of the prompt by chance: "I am." after "Tell me who I am."
        return len(bare.split()) >= 3 and f" {bare} " in whole_prompt

    return [is_echo(sentence) for sentence in sentences]


def _bare(text: str) -> str:
    return " ".join(words(text))


def readable(text: str, prompt: str) -> list[tuple[Span, str]]:
    """List the response's own sentences: where each one lies, and the form in which the encoder gets it."""
    spans = split(text)
    are_echoes = echoes([text[start:end] for start, end in spans], prompt)
    found: list[tuple[Span, str]] = []
    in_quotation = False
    previous_end = 0
    for (start, end), is_echo in zip(spans, are_echoes, strict=True):
        sentence = plain(text[start:end])
        # The middle of a long speech would otherwise pass for the speaker's own words.
        opening = '"' if in_quotation else ""
        if "\n" in text[previous_end:start]:
            in_quotation = False
            opening = "¶ " if found else ""  # the tokenizer drops line breaks
        if not is_echo:
            found.append(((start, end), opening + sentence))
        if sentence.count('"') % 2 == 1:
            in_quotation = not in_quotation
        previous_end = end
    return found
