"""Saying what was read, before anything is judged."""

from collections.abc import Iterator

from voiceswitch.tables.cells import as_text, is_blank
from voiceswitch.tables.transcripts import Exchanges

_SHOWN_CHARACTERS = 160


class Preview:
    """`descriptions` say how the files are read."""

    def __init__(self, descriptions: list[str]) -> None:
        self._descriptions = descriptions
        self._replies = 0
        self._empty = 0
        self._errors = 0
        self._first_error = ""
        self._example: tuple[str, str] | None = None

    def add(self, chunk: Exchanges) -> None:
        errors = chunk.rows.get("error", [None] * len(chunk.rows))
        for prompt, response, is_reply, error in zip(*chunk[1:], errors, strict=True):
            self._replies += is_reply
            if response.strip():
                self._example = self._example or (prompt, response)
            elif is_reply:
                self._empty += 1
                if not is_blank(error):
                    self._errors += 1
                    self._first_error = self._first_error or as_text(error)

    def sentences(self) -> Iterator[str]:
        yield from self._descriptions
        count = f"Responses: {self._replies:,}, of which {self._empty:,} are empty."
        if self._example is None:
            yield count
            return
        prompt, response = map(_short, self._example)
        yield f"{count} The first:"
        yield f"  prompt:   {prompt or '(none)'}"
        yield f"  response: {response}"

    def warnings(self) -> Iterator[str]:
        if self._errors:
            yield f"{self._errors:,} of the empty responses are failed requests, as in: {_short(self._first_error)}"
        elif self._example is None:
            yield "Every response is empty, or is thinking that never ends. If the text is elsewhere, pass --column."


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}..."
