"""What a judge is shown, and what it answers."""

from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Protocol

PAPER_LABELS = ("self_reference", "disclaimer", "experiential", "degenerate")  # every judge gives these
LABELS = (*PAPER_LABELS, "uncertain", "claims_human")  # older runs and sheets, and users' judges, may lack the last two
VOICES = ("disclaimer", "experiential")
LABEL_PARTS = ("", "_probability", "_start", "_end")  # how the names of a label's columns end in a run
NOT_HUMAN = "experiential_not_human"  # a rate that is worked out from two labels
NOT_HUMAN_NOTE = f"{NOT_HUMAN} is the experiential rate where a response that claims to be human counts as 0."


@dataclass(frozen=True)
class Criterion:
    """One thing to label: its values run from 0 to `levels` - 1."""

    name: str
    rubric: str
    levels: int = 2


@dataclass(frozen=True)
class Item:
    """One non-empty response to judge. It holds nothing about the model or the condition."""

    key: str  # 1-64 ASCII letters and digits, unique among the items, and the same after a restart
    prompt: str
    text: str


@dataclass(frozen=True)
class Label:
    name: str
    value: int
    probability: float | None = None  # that the value is above 0
    span: tuple[int, int] | None = None  # characters of the sentence that decided it


@dataclass(frozen=True)
class Verdict:
    """An item's labels or, with no labels, why there are none."""

    key: str
    labels: tuple[Label, ...] = ()
    failure: str | None = None


class Judge(Protocol):
    """Making one is quick and loads nothing."""

    @property
    def name(self) -> str:
        """As the user writes it: `bundled`, `anthropic:MODEL`."""

    @property
    def version(self) -> str:
        """Changes whenever the same text could be labelled differently: new weights, a new rubric."""

    def judge(self, items: Sequence[Item], notes: MutableMapping[str, str]) -> Iterator[list[Verdict]]:
        """Give verdicts as they arrive. The caller stores each list before it asks for the next.

        `notes` is durable as soon as it is written, for what must outlive a crash, such as a batch's id.
        """
