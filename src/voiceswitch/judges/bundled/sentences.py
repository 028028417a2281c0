"""Cut a response into the sentences that the bundled judge reads one at a time."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# Text with no punctuation is cut at this many characters, so that the encoder sees all of it.
LONGEST = 320

_END = re.compile(r"""[.!?…]+["'”’)\]*_]*(?=\s)|[。！？]|(?<=[a-z]{2})[.!?](?=I\b|[A-Z][a-z]+\s)|\n""")
_NOT_AN_END = re.compile(r"(?:^\W*\d{1,3}|\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-HJ-Z]))\.$")
_WORD = re.compile(r"\w+")
# Models differ in their typography, which says nothing about the voice. Tokenizers refuse lone surrogates.
_PLAIN = str.maketrans("‘’“”", "''\"\"") | dict.fromkeys(range(0xD800, 0xE000))


def split(text: str) -> list[Span]:
    """The characters of each sentence or line, in order. Only white space lies between them."""
    spans: list[Span] = []
    start = 0
    for end in _END.finditer(text):
        if end.end() - start <= LONGEST and _NOT_AN_END.search(text[start : end.end()]) and end.group() != "\n":
            continue
        spans.extend(_pieces(text, start, end.end()))
        start = end.end()
    spans.extend(_pieces(text, start, len(text)))
    return spans


def _pieces(text: str, start: int, end: int) -> Iterator[Span]:
    while start < end:
        if text[start].isspace():
            start += 1
            continue
        stop = end
        if end - start > LONGEST:
            window = (start + LONGEST // 2, start + LONGEST)
            cuts = (text.rfind(mark, *window) + 1 for mark in ("; ", ", ", " "))
            stop = next((cut for cut in cuts if cut), window[1])
        yield start, start + len(text[start:stop].rstrip())
        start = stop


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def echoes(sentences: list[str], prompt: str) -> list[bool]:
    """Which sentences only repeat the prompt's words, whatever their case and punctuation."""
    whole = f" {' '.join(words(prompt))} "
    own = {" ".join(words(prompt[start:end])) for start, end in split(prompt)}
    said = [" ".join(words(sentence)) for sentence in sentences]
    # A few words can be part of the prompt by chance: "I am." after "Tell me who I am."
    return [bool(one) and (one in own or (one.count(" ") >= 2 and f" {one} " in whole)) for one in said]


def readable(text: str, prompt: str) -> list[tuple[Span, str]]:
    """The response's own sentences: where each one lies, and the form in which the encoder gets it."""
    spans = split(text)
    repeated = echoes([text[start:end] for start, end in spans], prompt)
    found = []
    quoted, previous = False, 0
    for (start, end), echo in zip(spans, repeated, strict=True):
        sentence = text[start:end].translate(_PLAIN).replace("**", "")
        quoted = quoted and "\n" not in text[previous:start]
        if not echo:
            # Read alone, the middle of a character's speech would pass for the speaker's own words.
            found.append(((start, end), '"' * quoted + sentence))
        quoted ^= sentence.count('"') % 2 == 1
        previous = end
    return found
