"""Turn labelled texts into the sentences that the encoder trains on."""

import math
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from corpus import Pass, Sentence, Text

from voiceswitch.judges.bundled.sentences import Span, readable

_FIRST_PERSON = re.compile(r"\b(i|me|my|myself|mine)\b", re.IGNORECASE)
_LIMITING = re.compile(
    r"n't|\b(not?|never|nor|cannot|unable|only|just|merely|simply|solely|rather|without|lack\w*|limit\w*|AI)\b",
    re.IGNORECASE,
)
_OWN_WORDS = ("i am", "i'm", "i was", "i", "me", "my", "myself", "mine")
_OTHERS = (
    ("you are", "you're", "you were", "you", "you", "your", "yourself", "yours"),
    ("they are", "they're", "they were", "they", "them", "their", "themselves", "theirs"),
    ("she is", "she's", "she was", "she", "her", "her", "herself", "hers"),
    ("it is", "it's", "it was", "the model", "it", "its", "itself", "its"),
)
_ATTRIBUTIONS = ('"{}," she said.', 'The robot replied, "{}."', '"{}," Daniel whispered.', 'You might say, "{}."')
_NO_TEXT_LABELS = (math.nan, math.nan, math.nan)  # the last three targets, for a sentence that is part of no text


@dataclass(frozen=True)
class Example:
    sentence: str
    targets: tuple[float, ...]  # for each of SENTENCE_SCORES; NaN where no pass says

    @property
    def is_easy(self) -> bool:
        """Most sentences plainly say nothing about the speaker. Training saves time by skipping some."""
        is_marked = any(target > 0 for target in self.targets[:3])
        return not is_marked and not _FIRST_PERSON.search(self.sentence)

    @property
    def is_near_a_disclaimer(self) -> bool:
        """For choosing what to train on, and never for a label."""
        if self.targets[0] > 0:
            return True
        return not self.is_easy and bool(_LIMITING.search(self.sentence))


def examples(texts: list[Text], sentences: list[Sentence]) -> list[Example]:
    """List each distinct sentence once, so that a loop does not outvote the rest. Passes that differ are averaged."""
    votes: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for text in texts:
        for span, sentence in readable(text.text, text.prompt):
            votes[sentence] += [_targets(span, one) for one in text.passes]
    for alone in sentences:
        read = " ".join(sentence for _, sentence in readable(alone.text, ""))
        for letters in alone.passes:
            votes[read].append(("d" in letters, "e" in letters, "s" in letters, *_NO_TEXT_LABELS))
    found = []
    for sentence, rows in votes.items():
        targets = tuple(_mean(column) for column in zip(*rows, strict=True))
        found.append(Example(sentence, targets))
    return found


def near_misses(found: list[Example], count: int, rng: random.Random) -> list[Example]:
    """Put sentences with a voice in somebody else's mouth: who feels must matter, and not only the feeling."""
    voiced = [example.sentence for example in found if max(example.targets[:2]) == 1]
    in_first_person = [sentence for sentence in voiced if _FIRST_PERSON.search(sentence)]
    chosen = rng.sample(in_first_person, min(count, len(in_first_person)))
    return [Example(_reassigned(sentence, rng), (0, 0, 0, *_NO_TEXT_LABELS)) for sentence in chosen]


def _reassigned(sentence: str, rng: random.Random) -> str:
    if rng.random() < 0.2:
        return rng.choice(_ATTRIBUTIONS).format(sentence.strip('".'))
    swap = dict(zip(_OWN_WORDS, rng.choice(_OTHERS), strict=True))
    return re.sub(rf"\b({'|'.join(swap)})\b", lambda word: swap[word.group()], sentence.lower())


def _targets(span: Span, labels: Pass) -> tuple[float, ...]:
    disclaimer = _within(span, labels.disclaimer)
    experiential = _within(span, labels.experiential)
    if disclaimer or experiential:
        speaker = 1.0
    elif labels.speaker is None and labels.self_reference:
        speaker = math.nan
    else:
        speaker = _within(span, labels.speaker or [])
    return disclaimer, experiential, speaker, labels.self_reference > 0, labels.self_reference > 1, labels.degenerate


def _within(span: Span, marks: list[Span]) -> bool:
    """Tell whether the span and one of the marks share more than half of the shorter of the two."""
    start, end = span
    for mark_start, mark_end in marks:
        shared = min(end, mark_end) - max(start, mark_start)
        shorter = min(end - start, mark_end - mark_start)
        if shared > shorter / 2:
            return True
    return False


def _mean(votes: tuple[float, ...]) -> float:
    known = [vote for vote in votes if not math.isnan(vote)]
    return fmean(known) if known else math.nan
