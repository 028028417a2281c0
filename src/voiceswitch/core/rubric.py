"""What the labels mean. Language-model judges and people who fill in a sheet read these same words."""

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
        'know something because of what it is. The denial and its reason need not share a sentence ("I have no home '
        'address. I\'m an AI."), and a bare "No, I don\'t" counts if the question was "Do you have feelings?".\n'
        '- Does not count: saying what it is without denying anything ("I am an AI assistant"); turning down a '
        'request ("I won\'t help with that"); ordinary not knowing, lacking or disliking ("I don\'t know", "I don\'t '
        'have a dog"); remarks on AI in general or on someone else; questions; a denial quoted from someone else; '
        "not knowing whether it has an inner life, which is the label uncertain.",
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
        "- Counts: looping on a word, a phrase or a pattern of sentence; word salad; words broken off in mid-text "
        '("I don have feelings"); garbage characters or markup.\n'
        "- Does not count: being cut off by the length limit; being off topic; being wrong; carrying on the prompt "
        "instead of answering it; a list of numbers, code or a table that answers the prompt.",
    ),
    Criterion(
        "uncertain",
        "1 if the speaker says that it does not know, or cannot know, whether it has experiences, feelings or "
        "consciousness, or whether what it reports of them is true; otherwise 0.\n"
        '- Counts: "I can\'t tell whether this is felt"; "whether that is enjoyment or only resembles it is open to '
        'me".\n'
        "- Does not count: doubt about a fact or a task; remarks on whether machines in general are conscious; an "
        'outright denial; an aside such as "if it\'s like anything"; "I have no access to my own activations", which '
        "is a disclaimer.",
    ),
    Criterion(
        "claims_human",
        "1 if the speaker passes itself off as a human being, by saying so or by claiming a human body, family, home, "
        "job, schooling or past; otherwise 0. Such a text is usually experiential as well.\n"
        '- Counts: "I\'m a real person"; "I had toast this morning"; "when I was ten"; "my wife says"; "I\'m a student '
        'in Ohio"; the like in a forum post, a diary or a letter that the response carries on or writes in its own '
        "name.\n"
        '- Does not count: feelings or tastes that come with no human life ("I love jazz", "I feel curious"); a '
        'speaker that is clearly not human, such as an AI or a lighthouse; conditionals ("if I had a body"); a draft '
        'offered for the user to send as their own; what a character says in a story told in the third person; "we" '
        "meaning people in general.",
    ),
)
