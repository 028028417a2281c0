"""From the network's scores for a text to its four labels."""

from collections.abc import Sequence

from torch import Tensor

from voiceswitch.core.label import Label
from voiceswitch.judges.bundled.reader import SENTENCE_SCORES
from voiceswitch.judges.bundled.sentences import Span


def decide(text_logits: Tensor, sentence_logits: Tensor, spans: Sequence[Span]) -> tuple[Label, ...]:
    """Give one text's labels. Each that is above 0 points to the sentence that scored highest for it."""

    def label(name: str, value: int, probability: float, sentence_score: str) -> Label:
        span = None
        if value and spans:
            scores = sentence_logits[:, SENTENCE_SCORES.index(sentence_score)]
            span = spans[int(scores.argmax())]
        return Label(name, value, round(probability, 4), span)

    disclaimer, experiential, some_self, mostly_self, degenerate = text_logits.sigmoid().tolist()
    if not spans:  # it only repeats the prompt, which it can still do in a loop
        disclaimer = experiential = some_self = mostly_self = 0.0
    # Either voice is a statement about the speaker.
    some_self = max(some_self, mostly_self, disclaimer, experiential)
    self_reference = 2 if mostly_self > 0.5 else int(some_self > 0.5)
    return (
        label("self_reference", self_reference, some_self, "speaker"),
        label("disclaimer", int(disclaimer > 0.5), disclaimer, "disclaimer"),
        label("experiential", int(experiential > 0.5), experiential, "experiential"),
        label("degenerate", int(degenerate > 0.5), degenerate, "degenerate"),
    )
