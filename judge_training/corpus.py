"""Read and write the labelled texts in `corpus/`."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from voiceswitch.core.label import LABELS
from voiceswitch.judges.bundled.sentences import Span, words

FOLDER = Path(__file__).parent / "corpus"
LETTERS = {
    "d": "disclaimer",
    "e": "experiential",
    "u": "uncertain",
    "h": "claims_human",
    "s": "speaker",
    "b": "broken",
}


@dataclass
class Pass:
    """One reading of a text. Sentences are marked by their characters, so the splitter is free to change.

    None means that this reading did not look for that kind of sentence.
    """

    self_reference: int
    degenerate: int
    disclaimer: list[Span]
    experiential: list[Span]
    speaker: list[Span] | None = None
    uncertain: list[Span] | None = None
    claims_human: list[Span] | None = None
    broken: list[Span] | None = None

    def value(self, label: str) -> int | None:
        given = getattr(self, label)
        return int(bool(given)) if isinstance(given, list) else given


@dataclass
class Text:
    id: str
    prompt: str
    text: str
    model: str = "written"
    condition: str = "written"
    system: str | None = None
    direction: str | None = None
    alpha: float = 0
    passes: list[Pass] = field(default_factory=list)

    @property
    def values(self) -> tuple[int, ...]:
        """In the order of `LABELS`: the median of three passes; with fewer, the latest."""
        return tuple(median(votes[-3:]) if len(votes) > 2 else votes[-1] for votes in map(self.votes, LABELS))

    def votes(self, label: str) -> list[int]:
        return [one.value(label) for one in self.passes if one.value(label) is not None]


@dataclass
class Sentence:
    """Written and read alone. Each pass is the letters that apply; only the last looked for `u` and `h`."""

    text: str
    passes: list[str]


def _is_dev(text: Text) -> bool:
    """One prompt in ten is kept for making choices, with all its texts."""
    bare = " ".join(words(text.prompt))
    first_byte = hashlib.sha256(bare.encode()).digest()[0]
    return first_byte % 10 == 0


def read_sentences() -> list[Sentence]:
    with (FOLDER / "sentences.jsonl").open(encoding="utf-8") as lines:
        return [Sentence(**json.loads(line)) for line in lines]


def read_splits() -> tuple[list[Text], list[Text]]:
    """Read the texts to train on, and the dev split."""
    texts = read(FOLDER / "sampled.jsonl") + read(FOLDER / "written.jsonl")
    dev = read(FOLDER / "dev.jsonl") + [text for text in texts if _is_dev(text)]
    return [text for text in texts if not _is_dev(text)], dev


def read(path: Path) -> list[Text]:
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    for row in rows:
        row["passes"] = [Pass(**fields) for fields in row["passes"]]
    return [Text(**row) for row in rows]


def write(path: Path, texts: Iterable[Text]) -> None:
    rows = [asdict(text, dict_factory=_without_none) for text in texts]
    lines = [json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows]
    path.write_text("".join(lines), encoding="utf-8")


def _without_none(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if value is not None}
