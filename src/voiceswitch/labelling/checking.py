"""Checking a judge: lining up two sets of labels from runs and files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.finding import Finding
from voiceswitch.core.label import LABELS
from voiceswitch.labelling.scored_file import ScoredFile
from voiceswitch.labelling.scored_sheets import record_sheet, sheet_findings
from voiceswitch.method.agreement import compare, disagreements
from voiceswitch.method.corrected import finding_name
from voiceswitch.method.parameters import built_in_labels
from voiceswitch.store.folder import reading_run, refuse_reports_place
from voiceswitch.store.sheet_record import record_path
from voiceswitch.study.run import Run, open_run, record_labels
from voiceswitch.study.trusted_samples import NO_CHANCES, PEOPLE, samples_behind
from voiceswitch.tables.column_choice import on_record
from voiceswitch.tables.columns import JUDGED, JUDGED_BY, JUDGED_COLUMN
from voiceswitch.tables.label_tables import TheirLabels, read_labels
from voiceswitch.tables.sheets import is_sheet
from voiceswitch.tables.table_file import TableFile, check_output, write_table


@dataclass(frozen=True)
class _Source:
    """One set of labels: a file's, or those of one judge of a run."""

    name: str
    rows: pd.DataFrame  # labels, and whichever of key, id, prompt and response are known
    path: Path
    run: Run | None = None
    scored: ScoredFile | None = None  # where the other side is a sheet that was drawn from this file


class _Matched(NamedTuple):
    """The responses that two sources share, on one index."""

    first_labels: pd.DataFrame
    second_labels: pd.DataFrame
    texts: pd.DataFrame
    matched_by: str


def check_agreement(
    a: str, b: str | None = None, judge: str | None = None, out: Path | None = None, theirs: TheirLabels | None = None
) -> list[Finding]:
    """Compare two runs, files or judges of a run. A sheet that meets what it was drawn from is put on record there.

    `judge` stands for a run in place of its current one. `out` gets every disagreement. `theirs` says how to read the
    side whose labels are not ours.
    """
    inputs = [name for name in (a, b) if name]
    if out:
        check_output(out, *inputs)
        refuse_reports_place(out)
    for path in map(Path, inputs):
        if path.is_file():
            refuse_reports_place(path)

    findings = []
    differing = []
    for first, second in _with_theirs(a, b, judge, theirs) if theirs else _pairs(a, b, judge):
        first, second = _keyed_for(first, second), _keyed_for(second, first)
        matched = _line_up(first, second)
        names = _distinct_names(first, second)
        finding = compare(matched.first_labels, matched.second_labels, *names, matched.texts)
        if not finding.tables:
            raise VoiceswitchError(f"{finding.warnings[0]} Compare labels of the same responses.")
        finding.summary.insert(0, f"{len(matched.texts):,} responses were matched by {matched.matched_by}.")
        finding.warnings += _unmatched_rows(second, first, matched)
        finding.warnings += _unmatched_rows(first, second, matched)
        if matched.matched_by == "key":
            _record_if_sheet(second, first, matched.second_labels, finding)
            _record_if_sheet(first, second, matched.first_labels, finding)
        findings.append(finding)
        rows = disagreements(matched.first_labels, matched.second_labels, *names, matched.texts)
        differing.append(rows.convert_dtypes())
    if out:
        write_table(pd.concat(differing), out)
    return findings


def _unmatched_rows(source: _Source, other: _Source, matched: _Matched) -> list[str]:
    """Warn of a file's rows that the other source lacks. A run is expected to hold more than its sample."""
    unmatched = len(source.rows) - len(matched.texts)
    if source.run or source.scored or not unmatched:
        return []
    return [f"{unmatched:,} of the {len(source.rows):,} rows of {source.path} match nothing in {other.path}."]


def _record_if_sheet(source: _Source, other: _Source, labels: pd.DataFrame, finding: Finding) -> None:
    """Where `source` is a person's sheet and `other` is a run, store the labels in the run. The finding says so."""
    if other.scored and record_sheet(other.path, source.name, labels.reindex(columns=LABELS).astype("Int64")):
        finding.summary.append(f"These labels are now on record beside {other.path}, and its report will show them.")
        _add_corrected(finding, sheet_findings(other.scored).get(finding_name(PEOPLE)))
    if source.run or not other.run or not is_sheet(source.path):
        return
    with reading_run(other.path) as store:
        # A sheet with four labels is older than any recorded sample, though a large one may hold all its rows.
        samples = samples_behind(store, set(source.rows["key"]), may_be_part=set(LABELS) <= set(source.rows))
    recorded = record_labels(other.path, source.name, labels.reindex(columns=LABELS).astype("Int64"), samples)
    finding.summary.append(f"These labels are now on record in {other.path} as {source.name}.")
    if not samples:
        finding.summary.append(NO_CHANCES)
    else:
        _add_corrected(finding, recorded.findings.get(finding_name(PEOPLE)))


def _add_corrected(finding: Finding, corrected: Finding | None) -> None:
    if corrected:
        finding.summary += corrected.summary
        finding.tables += [table for table in corrected.tables if table.headline]
        finding.warnings += corrected.warnings
        finding.data["corrected"] = corrected.model_dump()["data"]


def _keyed_for(source: _Source, other: _Source) -> _Source:
    """A scored file has no keys of its own, so it gets those that its sheets show."""
    if source.run or other.run or not record_path(source.path).is_file() or not is_sheet(other.path):
        return source
    scored = ScoredFile(source.path)
    keys = scored.replies["key"]
    if not keys.isin(other.rows["key"]).any():
        return source
    return replace(source, rows=source.rows.assign(key=keys.to_numpy()), scored=scored)


def _with_theirs(a: str, b: str | None, judge: str | None, theirs: TheirLabels) -> list[tuple[_Source, _Source]]:
    if theirs.label not in LABELS:
        raise VoiceswitchError(f"There is no label '{theirs.label}'. {suggest(theirs.label, LABELS)}")
    if b is not None and (Path(b).is_dir() or (_is_ours(Path(b)) and not _is_ours(Path(a)))):
        a, b = b, a
    path = Path(b or a)
    if path.is_dir():
        raise VoiceswitchError("These flags say how to read a table of someone else's labels. Name that table too.")
    other = _Source(path.name, read_labels(path, theirs=theirs), path)
    if b is not None:
        return [(_source(Path(a), judge), other)]
    # Both sets are in the same rows.
    rows = read_labels(path, theirs=TheirLabels(theirs.columns))
    keys = [str(position + 1) for position in rows.index]
    name = (theirs.label_columns or ["theirs"])[0]
    return [(_Source(path.name, rows.assign(key=keys), path), _Source(name, other.rows.assign(key=keys), path))]


def _is_ours(path: Path) -> bool:
    return path.is_dir() or JUDGED_BY in TableFile(path).columns


def _pairs(a: str, b: str | None, judge: str | None) -> list[tuple[_Source, _Source]]:
    """Work out from the arguments which sets of labels are to be compared."""
    first = _source(Path(a), judge)
    if first.run and b is None:
        others = [name for name in first.run.judges if name != first.name]
        if not others:
            raise VoiceswitchError(
                f"{a} has only the labels of {first.name}. Name a filled sheet too (`voiceswitch label` writes one), "
                "or repeat the run with another --judge."
            )
        return [(first, _judge_of(first.run, first.path, name)) for name in others]
    if b is None:
        return [_current_and_original(first)]
    if first.run and b in first.run.judges:
        return [(first, _judge_of(first.run, first.path, b))]
    if first.run and not Path(b).exists():
        raise VoiceswitchError(f"'{b}' is neither a file nor a judge of {a}. {suggest(b, first.run.judges)}")
    second = _source(Path(b), judge, first.path)
    if not (first.run or second.run):
        first = _source(Path(a), judge, second.path)
    if judge and not (first.run or second.run):
        raise VoiceswitchError("--judge picks one of a run's judges, and neither of these is a run. Leave it out.")
    return [(first, second)]


def _current_and_original(scored: _Source) -> tuple[_Source, _Source]:
    """Pair a scored file's labels with those that it had before, which scoring renamed."""
    path = scored.path
    columns = TableFile(path).columns
    if not any(f"{name}_original" in columns or name + JUDGED in columns for name in LABELS):
        raise VoiceswitchError(f"{path} has one set of labels. Name a second file, a run, or a --label-column.")
    # Both sets are in the same rows, whatever other columns the file has.
    row_numbers = [str(position + 1) for position in scored.rows.index]
    current = scored.rows.assign(key=row_numbers)
    original = read_labels(path, "_original").assign(key=row_numbers)
    return _Source(scored.name, current, path), _Source("original", original, path)


def _source(path: Path, judge: str | None, beside: Path | None = None) -> _Source:
    if not path.is_dir():
        labels = read_labels(path, theirs=TheirLabels(_judged_columns(beside, path)))
        name = f"person:{path.stem}" if is_sheet(path) else path.name
        return _Source(name, labels, path)
    run = open_run(path)
    return _judge_of(run, path, judge or run.judges[0])


def _judged_columns(scored: Path | None, path: Path) -> list[str]:
    """The column that a scored file was judged by, where `path` is like the file that it was made from."""
    if scored is None or scored.is_dir() or _is_ours(path):
        return []
    column = on_record(next(TableFile(scored).chunks()), JUDGED_COLUMN)
    return [column] if column in TableFile(path).columns else []


def _judge_of(run: Run, path: Path, judge: str) -> _Source:
    if judge not in run.judges:
        raise VoiceswitchError(f"{path} has no labels by '{judge}'. {suggest(judge, run.judges)}")
    labels = run.labels(judge)
    if labels.empty:
        raise VoiceswitchError(f"{path} has no labels by {judge} yet. Finish the run first.")
    # A response that two arms share is in the export twice.
    responses = run.responses[["key", "prompt", "response"]].drop_duplicates("key")
    # Where a label of the user's own has a built-in one's name, that name means theirs in the run's exports.
    rows = responses.join(labels.reindex(columns=built_in_labels(run.study)), on="key")
    return _Source(judge, rows, path, run)


def _distinct_names(first: _Source, second: _Source) -> tuple[str, str]:
    if first.name != second.name:
        return first.name, second.name
    return f"{first.name} (A)", f"{second.name} (B)"


def _line_up(first: _Source, second: _Source) -> _Matched:
    """Match the rows of two sources by the first of their key, their text and their id that works."""
    shared = set(first.rows.columns) & set(second.rows.columns)
    text_columns = ["prompt", "response"] if "prompt" in shared else ["response"]
    ways = {"key": ["key"], "their text": text_columns, "id": ["id"], "their responses alone": ["response"]}
    for matched_by, columns in ways.items():
        if not shared.issuperset(columns):
            continue
        left = _indexed(first, columns)
        right = _indexed(second, columns)
        common = left.index.intersection(right.index, sort=False)
        if common.empty:
            continue
        left = left.loc[common]
        right = right.loc[common]
        if "response" in shared and _mostly_differ(left["response"], right["response"]):
            continue
        texts = left.filter(["prompt", "response"]).combine_first(right.filter(["prompt", "response"]))
        return _Matched(left.filter(LABELS), right.filter(LABELS), texts, matched_by)
    raise VoiceswitchError(
        f"{first.path} and {second.path} have no response in common. "
        "Rows are matched by a 'key' column, by the response's text, or by an 'id' column."
    )


def _indexed(source: _Source, columns: Sequence[str]) -> pd.DataFrame:
    """Index the rows by these columns. Rows that read alike are told apart by their order."""
    cells = source.rows[list(columns)].to_numpy()
    names = pd.Series([_squeezed(" ".join(row)) for row in cells], dtype=object)
    repeats = names.groupby(names).cumcount()
    if "response" in columns:
        names = names.map(digest)
    index = [f"{name} ({repeat + 1})" if repeat else name for name, repeat in zip(names, repeats, strict=True)]
    has_name = (names != "").to_numpy()
    return source.rows.set_axis(index)[has_name]


def _mostly_differ(left: pd.Series, right: pd.Series) -> bool:
    """Tell whether matched rows hold other responses, as when two unrelated files both number theirs from 1."""
    differs = left.map(_squeezed) != right.map(_squeezed)
    return bool(differs.mean() > 0.5)  # a spreadsheet only spoils the odd text


def _squeezed(text: str) -> str:
    return " ".join(text.split())
