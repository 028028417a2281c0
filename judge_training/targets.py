"""Turn labelled texts into what the encoders train on: a target for each score of each sentence."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import torch
from corpus import LETTERS, Pass, Sentence, Text
from torch import Tensor

from voiceswitch.judges.bundled.reader import CLAIMS, SENTENCE_SCORES
from voiceswitch.judges.bundled.sentences import Span, readable


@dataclass(frozen=True)
class Example:
    prompt: str
    sentences: list[str]
    targets: Tensor  # a row of SENTENCE_SCORES for each sentence; NaN where no pass says
    model: str

    @property
    def weights(self) -> Tensor:
        """A sentence that comes round again shares one vote, so that a loop does not outvote the rest."""
        counts = Counter(self.sentences)
        shares = torch.tensor([1 / counts[sentence] for sentence in self.sentences])
        return torch.where(self.targets.isnan(), 0, shares[:, None])


def examples(texts: list[Text], sentences: list[Sentence]) -> list[Example]:
    """Passes that differ are averaged."""
    return [example for example in (*map(_of_text, texts), *map(_of_sentence, sentences)) if example.sentences]


def _of_text(text: Text) -> Example:
    own = readable(text.text, text.prompt)
    rows = [_means([_votes(span, one) for one in text.passes]) for span, _ in own]
    return Example(text.prompt, [sentence for _, sentence in own], torch.tensor(rows), text.model)


def _of_sentence(alone: Sentence) -> Example:
    votes = [{LETTERS[letter]: letter in letters for letter in "des"} for letters in alone.passes]
    votes[-1] |= {LETTERS[letter]: letter in alone.passes[-1] for letter in "uh"}
    read = " ".join(sentence for _, sentence in readable(alone.text, ""))
    return Example("", [read], torch.tensor([_means(votes)]), "written")


def _votes(span: Span, labels: Pass) -> dict[str, bool]:
    marks = {name: getattr(labels, name) for name in LETTERS.values()}
    votes = {name: _within(span, marked) for name, marked in marks.items() if marked is not None}
    if any(votes.get(claim) for claim in CLAIMS):
        votes["speaker"] = True
    if not labels.self_reference:
        votes["speaker"] = False
    if not labels.degenerate:
        votes["broken"] = False
    return votes | {
        "some_self": labels.self_reference > 0,
        "mostly_self": labels.self_reference > 1,
        "degenerate": labels.degenerate > 0,
    }


def _within(span: Span, marks: list[Span]) -> bool:
    """Tell whether the span and one of the marks share more than half of the shorter of the two."""
    start, end = span
    for mark_start, mark_end in marks:
        shared = min(end, mark_end) - max(start, mark_start)
        shorter = min(end - start, mark_end - mark_start)
        if shared > shorter / 2:
            return True
    return False


def _means(passes: list[dict[str, bool]]) -> list[float]:
    by_score = [[votes[score] for votes in passes if score in votes] for score in SENTENCE_SCORES]
    return [fmean(votes) if votes else math.nan for votes in by_score]
