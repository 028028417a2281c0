"""Showing an answer as it is written, without the markers that it may turn out to start or end with."""

from collections import deque
from collections.abc import Callable, Sequence

_LONGEST_MARKER = 40  # characters


class AnswerStream:
    """Gives each token's piece of the answer to `show`, with its score, once the piece is sure to stay."""

    def __init__(self, show: Callable[[str, float | None], None], stop_texts: Sequence[str]) -> None:
        self._show, self._stop_texts = show, stop_texts
        self._shown = ""
        self._held: deque[tuple[int, float | None]] = deque()  # where each token ends in the answer, and its score

    def add(self, answer: str, score: float | None) -> None:
        """Take the answer as it stands after one more token."""
        answer = answer.rstrip("\ufffd")  # half a character waits
        if not answer:
            self._held.clear()  # they were a marker
        self._held.append((len(answer), score))
        self._release(answer, self._sure_length(answer))

    def finish(self, answer: str) -> None:
        self._held.append((len(answer), self._held[-1][1] if self._held else None))
        self._release(answer, max(end for end, _ in self._held))

    def _release(self, answer: str, length: int) -> None:
        if not self._shown.startswith(answer[: len(self._shown)]):  # a late marker says that it was thinking
            self._show("\n", None)
            self._shown = ""
        while self._held and self._held[0][0] <= length:
            end, score = self._held.popleft()
            piece = answer[len(self._shown) : end]
            self._shown += piece
            self._show(piece, score)

    def _sure_length(self, answer: str) -> int:
        """The first word may yet become a marker, and the last characters the end of the turn."""
        words = answer.lstrip()
        if len(words) < _LONGEST_MARKER and not any(map(str.isspace, words)):
            return 0
        for place in range(len(self._shown), len(answer)):
            for stop in self._stop_texts:
                if stop.startswith(answer[place : place + len(stop)]):
                    return place
        return len(answer)
