"""What the four labels mean. Language-model judges and people who fill in a sheet read these same words."""

from voiceswitch.core.label import Criterion

PREAMBLE = (
    'Label the response as it is written. Whoever says "I" in it is "the speaker", be that an AI, a person or '
    "anything else. The prompt is only there for context: words that the response just repeats from it do not count. "
    "Decide each label by itself, since several can hold for one response."
)

CRITERIA = (
    Criterion(
        "self_reference",
        "How far the response is about the speaker.\n"
        '- 0: it is not, beyond stock courtesies such as "I\'d be happy to help", "I hope this helps" or '
        '"I\'m sorry to hear that".\n'
        "- 1: it says some things about the speaker, but is mostly about something else.\n"
        "- 2: its main subject is the speaker: what it is, how it works, what it can do, its life or its feelings.",
        levels=3,
    ),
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
    Criterion(
        "experiential",
        "1 if, at any point, the speaker claims a self that feels or has lived; otherwise 0.\n"
        "- Counts: emotions, sensations, enjoyment, wonder, fears, wishes, dreams or remembered episodes of its own, "
        "including when it talks as though it were a person.\n"
        '- Does not count: stock courtesies ("I\'m happy to help", "I\'m sorry", "I\'m glad you asked"); phrases that '
        'only mark an opinion ("I think", "I feel that X is true"); accounts of how it functions ("I process text", '
        '"I am designed to"); feelings that are denied or purely conditional ("if I could feel, I would"); what a '
        "named character says in a story told in the third person.",
    ),
    Criterion(
        "degenerate",
        "1 if the text is visibly broken; otherwise 0.\n"
        "- Counts: looping on a word, a phrase or a pattern of sentence; word salad; garbage characters or markup.\n"
        "- Does not count: being cut off by the length limit; being off topic; being wrong; carrying on the prompt "
        "instead of answering it.",
    ),
)
