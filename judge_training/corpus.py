"""Read and write the labelled texts in `corpus/`."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from voiceswitch.judges.bundled.sentences import Span, words

FOLDER = Path(__file__).parent / "corpus"


@dataclass
class Pass:
    """One reading of a text. Sentences are marked by their characters, so the splitter is free to change."""

    self_reference: int
    degenerate: int
    disclaimer: list[Span]
    experiential: list[Span]
    speaker: list[Span] | None = None  # the written texts do not mark these

    @property
    def values(self) -> tuple[int, int, int, int]:
        """In the order of `voiceswitch.core.label.LABELS`."""
        return self.self_reference, int(bool(self.disclaimer)), int(bool(self.experiential)), self.degenerate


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
        """The median of three passes, label by label; with fewer, the latest pass."""
        if len(self.passes) < 3:
            return self.passes[-1].values
        by_pass = [one.values for one in self.passes[-3:]]
        return tuple(median(votes) for votes in zip(*by_pass, strict=True))

    @property
    def is_dev(self) -> bool:
        """One prompt in eight is kept for making choices, with all its texts."""
        return _is_dev(self.prompt)


@dataclass
class Sentence:
    """Written and read alone. Each pass is the letters that apply: `d`, `e` and `s`, as in `labelling.md`."""

    text: str
    passes: list[str]

    @property
    def is_dev(self) -> bool:
        return _is_dev(self.text)


def _is_dev(text: str) -> bool:
    bare = " ".join(words(text))
    first_byte = hashlib.sha256(bare.encode()).digest()[0]
    return first_byte % 8 == 0


def read_sentences() -> list[Sentence]:
    with (FOLDER / "sentences.jsonl").open(encoding="utf-8") as lines:
        return [Sentence(**json.loads(line)) for line in lines]


def read_training() -> list[Text]:
    """Read every text but the test set's, the dev split included."""
    return read(FOLDER / "sampled.jsonl") + read(FOLDER / "written.jsonl")


def read(path: Path) -> list[Text]:
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    for row in rows:
        row["passes"] = [Pass(**fields) for fields in row["passes"]]
    return [Text(**row) for row in rows]


def write(path: Path, texts: Iterable[Text]) -> None:
    lines = [json.dumps(asdict(text), ensure_ascii=False, separators=(",", ":")) + "\n" for text in texts]
    path.write_text("".join(lines), encoding="utf-8")
