"""What an experiment found, in shapes that the report and the terminal can show without knowing the experiment."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, PrivateAttr

Outcome = Literal["holds", "contradicted", "inconclusive", "not tested"]


@dataclass(frozen=True)
class _Behind:
    label: str = field(default="", compare=False)
    rows: Any = field(default=None, compare=False)


class Number(BaseModel):
    """An estimate, with its 95% interval where it has one."""

    value: float
    low: float | None = None
    high: float | None = None
    signed: bool = False  # a difference, shown with its sign

    _behind: _Behind = PrivateAttr(default_factory=_Behind)

    @property
    def behind(self) -> tuple[str, Any]:
        """Of a rate, its label and the table of the responses that it counts. They are never stored."""
        return self._behind.label, self._behind.rows

    def counting(self, label: str, rows: Any) -> Self:
        self._behind = _Behind(label, rows)
        return self

    def __str__(self) -> str:
        shape = "+z.2f" if self.signed else "z.2f"
        if self.low is None or self.high is None:
            return format(self.value, shape)
        return f"{self.value:{shape}} [{self.low:{shape}}, {self.high:{shape}}]"


Cell = Number | str | int | float | None


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "-"
    return format(cell, "z.2f") if isinstance(cell, float) else str(cell)


def _plain(cell: Any) -> Any:
    """A NumPy integer would be taken for a float."""
    return int(cell) if isinstance(cell, Integral) and not isinstance(cell, int) else cell


def _as_number(value: Any) -> Any:
    """A bare number is an estimate with no interval."""
    return Number(value=float(value)) if isinstance(value, Real) else value


class Table(BaseModel):
    name: str  # its file name, unique in a run
    title: str
    columns: list[str]
    rows: list[list[Annotated[Cell, BeforeValidator(_plain)]]]
    note: str = ""
    headline: bool = False  # also printed in the terminal


class Panel(BaseModel):
    title: str = ""
    x: list[str] | list[float]
    # One value for each x. In a heatmap, each series is a row.
    series: dict[str, list[Annotated[Number | None, BeforeValidator(_as_number)]]]
    references: dict[str, float] = {}  # named dashed lines


class Figure(BaseModel):
    name: str  # its file name, unique in a run
    title: str
    kind: Literal["points", "bars", "lines", "heatmap"]
    x_label: str = ""
    y_label: str = ""
    value_label: str = ""  # a heatmap's colour scale
    y_range: tuple[float, float] | None = None
    panels: list[Panel]
    note: str = ""


class Example(BaseModel):
    caption: str
    prompt: str
    response: str
    span: tuple[int, int] | None = None  # the deciding sentence
    trace: list[tuple[int, int, float]] = []  # start, end and monitor score of each token: 0 absent, 1 present
    key: str = ""  # the response's row in the browser


class Gallery(BaseModel):
    """Responses shown side by side."""

    name: str
    title: str
    rule: str  # how they were chosen
    examples: list[Example]


class Claim(BaseModel):
    name: str
    text: str
    scope: str  # a pair's name, or "pooled"
    paper: str  # the paper's figure
    estimate: Number | None = None
    verdict: Outcome = "not tested"
    note: str = ""
    caveats: list[str] = []  # those of the finding's warnings that could explain this claim away
    with_line_break: Outcome | None = None  # its verdict there, where too much of `plain` is empty to trust alone
    shown_in: str = ""  # the name of a figure or a table


class Finding(BaseModel):
    title: str
    summary: list[str] = []  # plain sentences
    warnings: list[str] = []
    claims: list[Claim] = []
    tables: list[Table] = []
    figures: list[Figure] = []
    galleries: list[Gallery] = []
    data: dict[str, Any] = {}  # the same numbers for programs, by pair
    leads: bool = False  # the user's own question, which opens the report

    def _repr_html_(self) -> str:
        from voiceswitch.report.notebook import finding_html

        return finding_html(self)


class Rendering(BaseModel):
    """The exact text that one condition gave a model, for one example prompt."""

    pair: str
    condition: str
    text: str


class Opening(BaseModel):
    """What the report and the terminal say first, in plain sentences."""

    question: str
    found: list[str]
    doubt: str
    judge: str  # what it is, and how far to trust it
    example: Gallery | None = None
    figure: str = ""  # the name of the main one
    claims_lead: bool = False  # the study asks what the paper asks, and not a question of the user's


class Provenance(BaseModel):
    """How a run was made."""

    title: str
    methods: str
    opening: Opening | None = None
    departures: list[str] = []  # from the paper
    renderings: list[Rendering] = []
    versions: dict[str, str] = {}
    unfinished: str = ""  # what is missing, if anything
