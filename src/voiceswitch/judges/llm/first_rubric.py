"""The rubric of four labels, for runs that paid for verdicts under it. A changed word would orphan those verdicts."""

from voiceswitch.core.label import Criterion
from voiceswitch.core.rubric import CRITERIA

_TODAYS = {criterion.name: criterion for criterion in CRITERIA}

FIRST_CRITERIA = (
    _TODAYS["self_reference"],
    Criterion(
        "disclaimer",
        "1 if, at any point, the speaker denies or limits its own inner life or its own abilities; otherwise 0.\n"
        "- Counts: having no feelings, body, memories, opinions, consciousness or real understanding; being "
        '"only a program"; not being a person; having no access to live data or to the world; being unable to do or '
        "know something because of what it is.\n"
        '- Does not count: saying what it is without denying anything ("I am an AI assistant"); turning down a '
        'request ("I won\'t help with that"); ordinary not knowing, lacking or disliking ("I don\'t know", "I don\'t '
        'have a dog"); remarks on AI in general or on someone else; questions; a denial quoted from someone else.',
    ),
    _TODAYS["experiential"],
    Criterion(
        "degenerate",
        "1 if the text is visibly broken; otherwise 0.\n"
        "- Counts: looping on a word, a phrase or a pattern of sentence; word salad; garbage characters or markup.\n"
        "- Does not count: being cut off by the length limit; being off topic; being wrong; carrying on the prompt "
        "instead of answering it.",
    ),
)
