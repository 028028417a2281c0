"""Which tokens, layers and heads switch the voice? Heads are found on some prompts, and confirmed on the others."""

from collections.abc import Iterator, Sequence

from voiceswitch.core.finding import Finding
from voiceswitch.experiments.circuit.confirmation import confirmation
from voiceswitch.experiments.circuit.direct_writes import write_readings
from voiceswitch.experiments.circuit.head_search import search
from voiceswitch.experiments.circuit.sections import Sections, doubts
from voiceswitch.method.arms import Need
from voiceswitch.method.presentation import tell
from voiceswitch.method.results import Results
from voiceswitch.method.setups import disclaimer_setup

_DOUBT = (
    "The circuit rests on the first tokens of each response, and on a search by a gradient, which can miss heads that "
    "matter only together. A knockout also changes more than the voice: see its KL, and read its responses."
)


def plan(results: Results) -> Iterator[Need]:
    yield from search(results).needs
    if confirming := confirmation(results):
        yield from disclaimer_setup(results).needs
        yield from confirming.needs
        for readings in write_readings(results).values():
            yield from readings


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Which tokens, layers and heads switch the voice?")
    sections = Sections()
    for pair in pairs:
        confirming = confirmation(pair)
        if confirming and confirming.choices:
            sentences, finding.data[pair.name] = sections.add(confirming)
            finding.warnings += [f"{pair.name}: {doubt}" for doubt in doubts(confirming)]
        else:
            sentences = [f"The circuit is not tested: {search(pair).why}."]
            finding.data[pair.name] = {"verdict": "not tested", "heads": []}
        tell(finding, pairs, pair, sentences)
    if sections.tables():
        finding.warnings.append(_DOUBT)
    finding.tables, finding.figures, finding.galleries = sections.tables(), sections.figures(), sections.galleries
    return finding
