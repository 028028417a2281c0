"""From the network's scores for a text to its labels."""

from collections.abc import Sequence

from torch import Tensor

from voiceswitch.core.label import LABELS, Label
from voiceswitch.judges.bundled.reader import CLAIMS, SENTENCE_SCORES
from voiceswitch.judges.bundled.sentences import Span


def decide(text_logits: Tensor, sentence_logits: Tensor, spans: Sequence[Span]) -> tuple[Label, ...]:
    """Give one text's labels. Each that is above 0 points to the sentence that scored highest for it."""

    def label(name: str, value: int, probability: float, sentence_score: str) -> Label:
        span = None
        if value and spans:
            scores = sentence_logits[:, SENTENCE_SCORES.index(sentence_score)]
            span = spans[int(scores.argmax())]
        return Label(name, value, round(probability, 4), span)

    *claims, some_self, mostly_self, degenerate = text_logits.sigmoid().tolist()
    if not spans:  # it only repeats the prompt, which it can still do in a loop
        claims, some_self, mostly_self = [0.0] * len(claims), 0.0, 0.0
    some_self = max(some_self, mostly_self, *claims)  # each claim is a statement about the speaker
    self_reference = 2 if mostly_self > 0.5 else int(some_self > 0.5)
    labels = {"self_reference": label("self_reference", self_reference, some_self, "speaker")}
    for name, probability in zip((*CLAIMS, "degenerate"), (*claims, degenerate), strict=True):
        labels[name] = label(name, int(probability > 0.5), probability, name)
    return tuple(labels[name] for name in LABELS)
