"""Labelling texts from anywhere: a list in memory, or a file of any size."""

import warnings
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.finding import Cell, Number, Table
from voiceswitch.core.label import LABELS, Item, Judge, Label, Verdict
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.judges import make_judge
from voiceswitch.stats import MIN_PROMPTS, Sample, rate
from voiceswitch.store.label_cache import LabelCache, open_label_cache
from voiceswitch.tables.cells import as_text, native
from voiceswitch.tables.columns import make_room, named_column
from voiceswitch.tables.messages import parse_messages
from voiceswitch.tables.table_file import check_output, write_chunks
from voiceswitch.tables.transcripts import Transcripts

PART = 2_000  # responses handed to a judge at once
BATCH_PART = 50_000  # larger, since each batch may take hours to come back
MAX_GROUPS = 1_000

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], Any]]]

_DTYPES = {"": "Int64", "_probability": "Float64", "_sentence": "string"}


def score(texts: str | Iterable[str | None], prompts: Any = None, judge: str | Judge = "bundled") -> pd.DataFrame:
    """Label each text, giving a row for each in the same order.

    The columns are the four labels and, where the judge gives them, `<label>_probability` and `<label>_sentence`.
    An empty text has no labels. `prompts` is one prompt for all the texts, or one for each. A Series keeps its index.
    """
    responses = [_response_text(text) for text in _listed(texts, "texts")]
    questions = [_prompt_text(prompt) for prompt in _listed("" if prompts is None else prompts, "prompts")]
    if prompts is None or isinstance(prompts, str | Prompt):
        questions *= len(responses)
    if len(questions) != len(responses):
        raise VoiceswitchError(f"There are {len(responses)} texts but {len(questions)} prompts. Give one for each.")
    items = _items(questions, responses)
    distinct = list({item.key: item for item in items if item}.values())
    chosen = make_judge(judge)
    verdicts = [verdict for arrived in chosen.judge(distinct, {}) for verdict in arrived] if distinct else []
    if failures := Counter(_failures(verdicts)):
        message = f"{failures.total()} texts have no labels: {failures.most_common(1)[0][0]}"
        warnings.warn(message, VoiceswitchWarning, stacklevel=2)
    labels = {verdict.key: verdict.labels for verdict in verdicts}
    columns = _columns(label for verdict in verdicts for label in verdict.labels)
    frame = _label_frame(items, lambda key: labels.get(key, ()), columns)
    return frame.set_axis(texts.index) if isinstance(texts, pd.Series) else frame


@dataclass(frozen=True)
class Scored:
    """What scoring a file came to."""

    column: str
    rows: int
    empty: int
    unjudged: int
    failures: dict[str, int]  # how often the judge gave each reason
    renamed: dict[str, str]
    rates: Table


def score_file(
    path: Path | str,
    out: Path | str,
    judge: str | Judge = "bundled",
    *,
    column: str | None = None,
    prompt_column: str | None = None,
    by: str | None = None,
    base_url: str | None = None,
    batch: bool = False,
    confirm: Callable[[str], bool] | None = None,
    progress: Progress = lambda description, total: nullcontext(lambda done: None),
) -> Scored:
    """Write the file again with labels. If it stops or some verdicts fail, the same call asks only for the rest."""
    out = Path(out)
    check_output(out, path)
    consent = _Consent(confirm) if confirm else None
    chosen = make_judge(judge, base_url=base_url, batch=batch, confirm=consent)
    transcripts = Transcripts(path, column, prompt_column)
    tally = _Tally(named_column(transcripts.columns, by, path) if by else None)
    with open_label_cache(out.with_name(f"{out.name}.verdicts.db"), f"{chosen.name} {chosen.version}") as cache:
        # The whole file is checked before the first verdict is paid for.
        for rows, prompts, responses in transcripts.chunks():
            tally.add_groups(rows)
            cache.add(filter(None, _items(prompts, responses)))
        if not tally.groups:
            raise VoiceswitchError(f"{path} has a header but no rows. Add some responses.")
        total = cache.count_unlabelled()
        failures: Counter[str] = Counter()
        with progress("Labelling", total) as advance:
            for items in cache.unlabelled(BATCH_PART if batch else PART):
                if consent:
                    consent.share = (len(items), total)
                for verdicts in chosen.judge(items, cache.notes):
                    cache.store(verdicts)
                    failures.update(_failures(verdicts))
                    advance(len(verdicts))
        added = _columns(cache.all_labels())
        renamed = make_room(transcripts.columns, added)
        write_chunks(_labelled_chunks(transcripts, cache, added, renamed, tally), out)
        cache.finished = not tally.unjudged
    return Scored(transcripts.column, tally.rows, tally.empty, tally.unjudged, dict(failures), renamed, tally.table())


class _Consent:
    """A judge asks before each part of a file. The user is asked once, and told that the answer covers them all."""

    def __init__(self, confirm: Callable[[str], bool]) -> None:
        self.confirm = confirm
        self.given = False
        self.share = (0, 0)  # responses in this part, and in all

    def __call__(self, message: str) -> bool:
        part, total = self.share
        if part < total:
            message += (
                f" That is for the first {part:,} of {total:,} responses, and a yes covers them all: "
                f"about {total / part:.1f} times as much."
            )
        self.given = self.given or self.confirm(message)
        return self.given


class _Tally:
    """The rates of a file as it is written, at eight bytes a row."""

    def __init__(self, by: str | None) -> None:
        self.by = by
        self.groups: Counter[str] = Counter()
        self.rows = self.empty = self.unjudged = 0
        self.prompts: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self.values: dict[str, array[int]] = defaultdict(lambda: array("b"))

    def groups_of(self, rows: pd.DataFrame) -> list[str]:
        return [as_text(cell).strip() or "(none)" for cell in rows[self.by]] if self.by else ["all"] * len(rows)

    def add_groups(self, rows: pd.DataFrame) -> None:
        self.groups.update(self.groups_of(rows))
        if len(self.groups) > MAX_GROUPS:
            raise VoiceswitchError(f"'{self.by}' has over {MAX_GROUPS:,} values. Give --by a column with fewer.")

    def add_labels(self, rows: pd.DataFrame, items: Sequence[Item | None], labels: pd.DataFrame) -> None:
        values = labels[list(LABELS)].to_numpy(dtype=int, na_value=-1).tolist()
        for group, item, row in zip(self.groups_of(rows), items, values, strict=True):
            self.rows += 1
            if item is None:
                self.empty += 1
            elif max(row) < 0:
                self.unjudged += 1
            else:
                # Responses to unknown prompts count as independent.
                self.prompts[group].append(crc32(item.prompt.encode()) if item.prompt.strip() else self.rows)
                self.values[group].extend(row)

    def table(self) -> Table:
        rows: list[list[Cell]] = []
        for group, count in self.groups.items():
            prompts = np.asarray(self.prompts[group])
            values = np.asarray(self.values[group]).reshape(-1, len(LABELS))
            row: list[Cell] = [group, count, len(prompts), len(np.unique(prompts))]
            for criterion, column in zip(CRITERIA, values.T, strict=True):
                estimate = rate(Sample(np.where(column < 0, np.nan, column), prompts), top=criterion.levels - 1)
                row.append(Number(**asdict(estimate)) if estimate else None)
            rows.append(row)
        return Table(
            name="rates",
            title=f"Rates by {self.by}" if self.by else "Rates",
            columns=[self.by or "responses", "rows", "labelled", "prompts", *LABELS],
            rows=rows,
            note="Means over prompts among the labelled responses, with 95% intervals; self_reference is from 0 to 2. "
            f"With under {MIN_PROMPTS} prompts an interval is over responses, and says nothing of other prompts.",
        )


def _labelled_chunks(
    transcripts: Transcripts, cache: LabelCache, added: dict[str, str], renamed: dict[str, str], tally: _Tally
) -> Iterator[pd.DataFrame]:
    for rows, prompts, responses in transcripts.chunks():
        items = _items(prompts, responses)
        labels = _label_frame(items, cache.labels, added)
        tally.add_labels(rows, items, labels)
        yield pd.concat([rows.rename(columns=renamed).reset_index(drop=True), labels], axis="columns")


def _items(prompts: Sequence[str], responses: Sequence[str]) -> list[Item | None]:
    """None for an empty response. Keys come from the words alone, so a repeated row is judged once."""
    pairs = zip(prompts, responses, strict=True)
    return [Item(digest(prompt, text), prompt, text) if text.strip() else None for prompt, text in pairs]


def _failures(verdicts: Iterable[Verdict]) -> Iterator[str]:
    return (verdict.failure or "no reason given" for verdict in verdicts if not verdict.labels)


def _columns(labels: Iterable[Label]) -> dict[str, str]:
    """Names and types. Details come for all four labels or for none, so they vary with the judge, not the texts."""
    suffixes = [""]
    for label in labels:
        if label.probability is not None:
            suffixes = list(_DTYPES)
            break
        if label.span:
            suffixes = ["", "_sentence"]
    return {name + suffix: _DTYPES[suffix] for suffix in suffixes for name in LABELS}


def _label_frame(
    items: Sequence[Item | None], labels_of: Callable[[str], Iterable[Label]], columns: dict[str, str]
) -> pd.DataFrame:
    rows = [dict(_cells(item.text, labels_of(item.key))) if item else {} for item in items]
    return pd.DataFrame({name: pd.array([row.get(name) for row in rows], dtype) for name, dtype in columns.items()})


def _cells(text: str, labels: Iterable[Label]) -> Iterator[tuple[str, Any]]:
    for label in labels:
        yield label.name, label.value
        yield f"{label.name}_probability", label.probability
        yield f"{label.name}_sentence", text[slice(*label.span)] if label.span else None


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | Prompt):
        return [values]
    if isinstance(values, pd.DataFrame | Mapping | Set | bytes) or not isinstance(values, Iterable):
        raise VoiceswitchError(f"`{name}` must be a string, a list or one column, not {type(values).__name__}.")
    return list(values)


def _response_text(text: Any) -> str:
    if not isinstance(text, str) and native(text) is not None:
        raise VoiceswitchError(f"Each text must be a string, not {type(text).__name__}. For a response, pass .text.")
    return as_text(text)


def _prompt_text(prompt: Any) -> str:
    if isinstance(prompt, Prompt):
        return prompt.text
    if isinstance(prompt, list | tuple):
        return "\n\n".join(message.content for message in parse_messages(prompt) if message.content)
    return as_text(prompt)
