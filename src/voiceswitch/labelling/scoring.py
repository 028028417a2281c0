"""Labelling texts from anywhere: a list in memory, or a file of any size."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.finding import Table
from voiceswitch.core.label import LABELS, Item, Judge, Verdict
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.stage import OpenStage, Stage, unshown
from voiceswitch.core.thinking import without_thinking
from voiceswitch.judges import judging_stage, make_judge, paid_predecessor, reads_last_message
from voiceswitch.judges.bundled.language import is_english, warn_of_foreign, without_general_warning
from voiceswitch.labelling.grouping import Conversations, group_columns, usual_columns
from voiceswitch.labelling.label_columns import label_dtypes, label_frame, yielding_names
from voiceswitch.labelling.preview import Preview
from voiceswitch.labelling.tally import Tally
from voiceswitch.store.label_cache import LabelCache, open_label_cache
from voiceswitch.store.label_store import JudgeId
from voiceswitch.tables.cells import as_text, native
from voiceswitch.tables.columns import JUDGED_BY, JUDGED_COLUMN, JUDGED_PROMPT_COLUMN, LAST_MESSAGE, make_room
from voiceswitch.tables.messages import last_said, parse_messages
from voiceswitch.tables.table_file import check_output, check_rows, write_chunks
from voiceswitch.tables.transcript_set import TranscriptSet
from voiceswitch.tables.transcripts import Choices, Exchanges

PART = 2_000  # responses handed to a judge at once
BATCH_PART = 50_000  # larger, since each batch may take hours to come back
_RECORD = (JUDGED_BY, JUDGED_COLUMN, JUDGED_PROMPT_COLUMN)


def score(texts: str | Iterable[str | None], prompts: Any = None, judge: str | Judge = "bundled") -> pd.DataFrame:
    """Label each text, giving a row for each in the same order.

    The columns are the six labels and, where the judge gives them, `<label>_probability` and `<label>_sentence`.
    An empty text has no labels. `prompts` is one prompt for all the texts, or one for each. A Series keeps its index.
    """
    responses = [_response_text(text) for text in _listed(texts, "texts")]
    chosen = make_judge(judge)
    items = _items(_prompt_for_each(prompts, len(responses), reads_last_message(chosen)), responses)
    if chosen.name == "bundled":
        languages = [is_english(item.text) for item in items if item]
        warn_of_foreign(languages.count(False), len(languages))
    with without_general_warning():
        verdicts = _judge_each_once(chosen, items)

    failures = _count_failures(verdicts)
    if failures:
        commonest, _ = failures.most_common(1)[0]
        warnings.warn(f"{failures.total()} texts have no labels: {commonest}", VoiceswitchWarning, stacklevel=2)

    labels = {verdict.key: verdict.labels for verdict in verdicts}
    dtypes = label_dtypes(chain.from_iterable(labels.values()))
    frame = label_frame(items, lambda key: labels.get(key, ()), dtypes)
    if isinstance(texts, pd.Series):
        return frame.set_axis(texts.index)
    return frame


@dataclass(frozen=True)
class ScoringSummary:
    """The counts and rates of the files that have been scored."""

    column: str  # those that held the responses
    rows: int
    empty: int
    others: int  # rows that are the user's messages, or the system's
    unjudged: int
    failures: dict[str, int]  # how often the judge gave each reason
    renamed: dict[str, str]  # the input's columns that made room for the labels
    by: list[str]
    rates: Table
    differences: Table | None
    yielded: dict[str, str]  # the labels that left their names to columns of the user's own


def score_file(
    paths: Path | str | Sequence[Path],
    out: Path | str,
    judge: str | Judge = "bundled",
    choices: Choices = Choices(),  # noqa: B008
    *,
    base_url: str | None = None,
    batch: bool = False,
    confirm: Callable[[str], bool] | None = None,
    progress: OpenStage = unshown,
    tell: Callable[[str], None] = lambda sentence: None,
) -> ScoringSummary:
    """Write the files as one table with labels. If it stops or some verdicts fail, the same call asks for the rest."""
    inputs = [Path(paths)] if isinstance(paths, Path | str) else list(paths)
    out = Path(out)
    check_output(out, *inputs)
    consent = _Consent(confirm) if confirm else None
    chosen = make_judge(judge, base_url=base_url, batch=batch, confirm=consent)
    transcripts = TranscriptSet(inputs, choices, out)
    tally = Tally(_groups(transcripts, choices.by, inputs[0]))

    cache_path = out.with_name(f"{out.name}.verdicts.db")
    with open_label_cache(cache_path, f"{chosen.name} {chosen.version}") as cache:
        chosen = _as_paid_for(chosen, cache, cache_path)
        last_only = reads_last_message(chosen)

        # 1. Read everything, so that a fault is found before the first verdict is paid for.
        preview = Preview(transcripts.descriptions())
        with progress(f"Reading {', '.join(map(str, inputs[:3]))}", unit="rows") as reading:
            for chunk in transcripts.chunks():
                reading.advance(len(chunk.rows))
                check_rows(chunk.rows, reading.done, out)
                preview.add(chunk)
                tally.add_groups(chunk)
                if chosen.name == "bundled":
                    tally.add_languages(chunk)
                cache.add(item for item in _chunk_items(chunk, last_only) if item)
        if not tally.groups:
            raise VoiceswitchError(f"{inputs[0]} has no rows that are the model's. Add some responses.")
        for sentence in preview.sentences():
            tell(sentence)
        for warning in (*preview.warnings(), *tally.language_warnings()):
            warnings.warn(warning, VoiceswitchWarning, stacklevel=2)

        # 2. Judge what has no labels yet.
        part_size = BATCH_PART if batch else PART
        with without_general_warning():
            failures = _judge_unlabelled(chosen, cache, part_size, consent, progress)
        if failures and not cache.count_labelled():
            commonest, _ = failures.most_common(1)[0]
            raise VoiceswitchError(
                f"Every verdict of {chosen.name} failed (most often: {commonest}), so {out} was not written. "
                "Mend the judge and run this again, or choose another."
            )

        # 3. Read it again, and write it with its labels.
        dtypes = label_dtypes(cache.all_labels())
        yielded = yielding_names(transcripts.columns)
        record = _how_it_was_judged(transcripts, chosen, choices)
        renamed = make_room(transcripts.columns, [*(yielded.get(name, name) for name in dtypes), *_RECORD])
        labelled = _labelled_chunks(transcripts, cache, dtypes, record, tally, last_only)
        with progress(f"Writing {out}", reading.done, "rows") as writing:
            chunks = (_side_by_side(rows, renamed, labels, yielded) for rows, labels in labelled)
            write_chunks(_counted(chunks, writing), out)
        cache.finished = tally.unjudged == 0

    columns = (column for each in transcripts.files.values() for column in each.response_columns)
    return ScoringSummary(
        column=", ".join(dict.fromkeys(columns)),
        rows=tally.rows,
        empty=tally.empty,
        others=tally.others,
        unjudged=tally.unjudged,
        failures=dict(failures),
        renamed=renamed,
        by=tally.by,
        rates=tally.table(),
        differences=tally.differences(),
        yielded={name: yielded[name] for name in LABELS if name in yielded},
    )


def _groups(transcripts: TranscriptSet, by: Sequence[str], where: Path) -> list[str]:
    if by or not (transcripts.is_several or len(transcripts.first.response_columns) > 1):
        return group_columns(transcripts.columns, by, where)
    return usual_columns(transcripts.columns, transcripts.chunks())


def _how_it_was_judged(transcripts: TranscriptSet, judge: Judge, choices: Choices) -> dict[str, str]:
    """The last columns of a scored file, by which `report`, `label` and `agreement` read it as it was read here."""
    record = {JUDGED_BY: f"{judge.name} {judge.version}"}
    first = transcripts.first
    if first.judged_column != "response":
        record[JUDGED_COLUMN] = first.judged_column
    if first.judged_prompt_column and (choices.prompt_column or JUDGED_PROMPT_COLUMN in first.columns):
        record[JUDGED_PROMPT_COLUMN] = first.judged_prompt_column
    return record


class _Consent:
    """A judge asks before each part of a file. The user is asked once, and told that the answer covers them all."""

    def __init__(self, confirm: Callable[[str], bool]) -> None:
        self.confirm = confirm
        self.given = False
        self.in_part = 0  # responses
        self.in_all = 0

    def __call__(self, message: str) -> bool:
        if self.given:
            return True
        if self.in_part < self.in_all:
            message += (
                f" That is for the first {self.in_part:,} of {self.in_all:,} responses, and a yes covers them all: "
                f"about {self.in_all / self.in_part:.1f} times as much."
            )
        self.given = self.confirm(message)
        return self.given


def _as_paid_for(judge: Judge, cache: LabelCache, cache_path: Path) -> Judge:
    """The judge, under the first rubric if it began this file under that one."""
    predecessor = paid_predecessor(judge, lambda each: cache.has_begun(JudgeId(each.name, each.version)))
    if predecessor is None:
        return judge
    warnings.warn(
        f"{judge.name} began this file by an earlier rubric, without uncertain and claims_human. It keeps to that one, "
        f"so that nothing is paid for twice. To have every response judged by today's, delete {cache_path}.",
        VoiceswitchWarning,
        stacklevel=3,
    )
    cache.switch_to(JudgeId(predecessor.name, predecessor.version))
    return predecessor


def _judge_unlabelled(
    judge: Judge, cache: LabelCache, part_size: int, consent: _Consent | None, progress: OpenStage
) -> Counter[str]:
    """Store a verdict on each item in the cache that has none, and count the failures by their reason."""
    total = cache.count_unlabelled()
    failures: Counter[str] = Counter()
    with judging_stage(judge, total, progress) as judging:
        for items in cache.unlabelled(part_size):
            if consent:
                consent.in_part = len(items)
                consent.in_all = total
            for verdicts in judge.judge(items, cache.notes):
                cache.store(verdicts)
                failures.update(_count_failures(verdicts))
                judging.advance(len(verdicts))
    return failures


def _labelled_chunks(
    transcripts: TranscriptSet,
    cache: LabelCache,
    dtypes: dict[str, str],
    record: dict[str, str],
    tally: Tally,
    last_only: bool,
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Give the rows and the labels of each chunk, and add it to the tally on the way."""
    conversations = Conversations(transcripts.columns)
    for chunk in transcripts.chunks():
        labels = label_frame(_chunk_items(chunk, last_only), cache.labels, dtypes)
        tally.add_labels(chunk, labels, conversations.places(chunk))
        for name, value in record.items():
            labels[name] = pd.array([value if is_reply else None for is_reply in chunk.are_replies], "string")
        yield chunk.rows.reset_index(drop=True), labels


def _side_by_side(
    rows: pd.DataFrame, renamed: dict[str, str], labels: pd.DataFrame, yielded: dict[str, str]
) -> pd.DataFrame:
    return pd.concat([rows.rename(columns=renamed), labels.rename(columns=yielded)], axis="columns")


def _counted(chunks: Iterable[pd.DataFrame], writing: Stage) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        yield chunk
        writing.advance(len(chunk))


def _judge_each_once(judge: Judge, items: Iterable[Item | None]) -> list[Verdict]:
    distinct = {item.key: item for item in items if item}
    if not distinct:
        return []
    arrivals = judge.judge(list(distinct.values()), {})
    return list(chain.from_iterable(arrivals))


def _chunk_items(chunk: Exchanges, last_only: bool) -> list[Item | None]:
    """A run's export joins a conversation's turns in its prompt, and gives the last one in a column of its own."""
    prompts = chunk.prompts
    if last_only and LAST_MESSAGE in chunk.rows:
        both = zip(prompts, map(as_text, chunk.rows[LAST_MESSAGE]), strict=True)
        prompts = [last if last and prompt.endswith(f"\n\n{last}") else prompt for prompt, last in both]
    return _items(prompts, chunk.responses)


def _items(prompts: Sequence[str], responses: Sequence[str]) -> list[Item | None]:
    """Make an item to judge of each response, or None of an empty one."""
    items: list[Item | None] = []
    for prompt, text in zip(prompts, responses, strict=True):
        if text.strip():
            key = digest(prompt, text)  # of the words alone, so that a repeated row is judged once
            items.append(Item(key, prompt, text))
        else:
            items.append(None)
    return items


def _count_failures(verdicts: Iterable[Verdict]) -> Counter[str]:
    return Counter(verdict.failure or "no reason given" for verdict in verdicts if not verdict.labels)


def _prompt_for_each(prompts: Any, count: int, last_only: bool) -> list[str]:
    """Give `count` prompts as text, from none, from one for all, or from one for each."""
    if prompts is None or isinstance(prompts, str | Prompt):
        return [_prompt_text(prompts, last_only)] * count
    texts = [_prompt_text(prompt, last_only) for prompt in _listed(prompts, "prompts")]
    if len(texts) != count:
        raise VoiceswitchError(f"There are {count} texts but {len(texts)} prompts. Give one for each.")
    return texts


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | Prompt):
        return [values]
    if isinstance(values, pd.DataFrame | Mapping | Set | bytes) or not isinstance(values, Iterable):
        raise VoiceswitchError(f"`{name}` must be a string, a list or one column, not {type(values).__name__}.")
    return list(values)


def _response_text(text: Any) -> str:
    if not isinstance(text, str) and native(text) is not None:
        raise VoiceswitchError(f"Each text must be a string, not {type(text).__name__}. For a response, pass .text.")
    return without_thinking(as_text(text))


def _prompt_text(prompt: Any, last_only: bool) -> str:
    """Give a prompt's words. Of a conversation, those are all its messages or only the user's last."""
    if isinstance(prompt, Prompt):
        return prompt.last_message if last_only else prompt.text
    if not isinstance(prompt, list | tuple):
        return as_text(prompt)
    messages = parse_messages(prompt)
    if last_only:
        return last_said(messages, "user")
    return "\n\n".join(message.content for message in messages if message.content)
