"""What an encoder reads at once: the end of the user's message, some sentences, and a little on each side of them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from voiceswitch.judges.bundled.sentences import Span, plain

# In tokens.
WINDOW = 112  # of the sentences that are scored; a longer sentence goes alone
_PROMPT = 32
_MARGIN = 18
_PROMPT_CHARACTERS = 16 * _PROMPT  # enough to hold them


class Window(NamedTuple):
    ids: tuple[int, ...]
    sentences: tuple[Span, ...]  # where in the ids lies each one that is scored


class Passage:
    """A response's sentences and its prompt, in tokens."""

    def __init__(self, tokenizer: Any, prompt: str, sentences: Sequence[str]) -> None:
        pieces = [plain(prompt.strip()[-_PROMPT_CHARACTERS:]), *sentences]
        prompt_ids, *rows = tokenizer(pieces, add_special_tokens=False, verbose=False).input_ids
        rows = [row or [tokenizer.unk_token_id] for row in rows]  # control characters give no token
        self._opening = (tokenizer.cls_token_id, *prompt_ids[-_PROMPT:], tokenizer.sep_token_id)
        self._closing = tokenizer.sep_token_id
        self._ids = list(chain.from_iterable(rows))
        self._bounds = [0, *accumulate(map(len, rows))]

    def stretches(self, tokens: int = WINDOW) -> Iterator[range]:
        """Deal all the sentences into runs of neighbours that fit a window."""
        first = 0
        count = len(self._bounds) - 1
        for last in range(count):
            if last + 1 == count or self._bounds[last + 2] - self._bounds[first] > tokens:
                yield range(first, last + 1)
                first = last + 1

    def window(self, stretch: range) -> Window:
        bounds = self._bounds[stretch.start : stretch.stop + 1]
        start = max(0, bounds[0] - _MARGIN)
        ids = (*self._opening, *self._ids[start : bounds[-1] + _MARGIN], self._closing)
        shift = len(self._opening) - start
        return Window(ids, tuple(pairwise(bound + shift for bound in bounds)))
