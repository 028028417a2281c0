"""Checking a judge: drawing a sample for a person, and lining up two sets of labels from runs and files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.finding import Finding
from voiceswitch.core.label import LABELS, VOICES
from voiceswitch.method.agreement import compare, disagreements
from voiceswitch.store.folder import refuse_reports_place
from voiceswitch.study.run import Run, open_run, record_labels
from voiceswitch.tables.sheets import check_sheet_output, is_sheet, read_labels, write_sheet
from voiceswitch.tables.table_file import TableFile, check_output, write_table


def make_sheet(run: Path, out: Path, size: int, seed: int) -> tuple[int, Path]:
    """Write a blind sample of a run. Gives its size and the file that holds the rubric."""
    check_sheet_output(out)
    refuse_reports_place(out)
    sample = stratified_sample(open_run(run).responses, size, seed)
    if sample.empty:
        raise VoiceswitchError(f"{run} has no responses to label yet. Finish the run first.")
    return len(sample), write_sheet(sample, out)


def stratified_sample(responses: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    """Shuffled, distinct, non-empty responses: equal shares by the judge's verdict, and within each by condition.

    A simple random sample of 87 would hold too few of the rarer labels to check them.
    """
    rows = responses[responses["response"].fillna("").str.strip() != ""]
    # Digests in place of a generator: the same run gives the same sheet with any NumPy, in any order of rows.
    rows = rows.iloc[np.argsort([digest(seed, "draw", key) for key in rows["key"]])]
    rows = rows.drop_duplicates(["prompt", "response"]).reset_index(drop=True)
    verdict = pd.Series("neither", index=rows.index)
    for name in (*VOICES, "degenerate"):
        verdict[rows[name].eq(1).fillna(False).astype(bool)] = name
    turn_in_condition = rows.groupby([verdict, "pair", "condition"], dropna=False).cumcount()
    turn = turn_in_condition.groupby(verdict).rank(method="first")
    chosen = rows.loc[turn.sort_values(kind="stable").index[:size]]
    return chosen.iloc[np.argsort([digest(seed, "order", key) for key in chosen["key"]])]


@dataclass(frozen=True)
class _Source:
    name: str
    rows: pd.DataFrame  # labels, and whichever of key, id, prompt and response are known
    path: Path
    run: Run | None = None


def check_agreement(a: str, b: str | None = None, judge: str | None = None, out: Path | None = None) -> list[Finding]:
    """Compare two runs, files or judges of a run. A sheet that meets a run is put on record in it.

    `judge` stands for a run in place of its current one. `out` gets every disagreement.
    """
    if out:
        check_output(out, *filter(None, (a, b)))
        refuse_reports_place(out)
    for name in filter(None, (a, b)):
        if Path(name).is_file():
            refuse_reports_place(Path(name))
    findings, differing = [], []
    for first, second in _pairs(a, b, judge):
        left, right, texts, matched_by = _line_up(first, second)
        names = _names(first, second)
        finding = compare(left, right, *names, texts)
        if not finding.tables:
            raise VoiceswitchError(f"{finding.warnings[0]} Compare labels of the same responses.")
        finding.summary.insert(0, f"{len(texts):,} responses were matched by {matched_by}.")
        for source, other, labels in ((first, second, right), (second, first, left)):
            if other.run is None and (strays := len(other.rows) - len(texts)):
                finding.warnings.append(
                    f"{strays:,} of the {len(other.rows):,} rows of {other.path} match nothing in {source.path}."
                )
            if source.run and other.run is None and matched_by == "key" and is_sheet(other.path):
                record_labels(source.path, other.name, labels.reindex(columns=LABELS).astype("Int64"))
                finding.summary.append(f"These labels are now on record in {source.path} as {other.name}.")
        findings.append(finding)
        differing.append(disagreements(left, right, *names, texts))
    if out:
        write_table(pd.concat([rows.convert_dtypes() for rows in differing]), out)
    return findings


def _pairs(a: str, b: str | None, judge: str | None) -> list[tuple[_Source, _Source]]:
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
        if not any(f"{name}_original" in TableFile(a).columns for name in LABELS):
            raise VoiceswitchError(f"{a} has one set of labels. Name a second file or a run to compare it with.")
        # Both sets are in the same rows, whatever other columns the file has.
        numbers = [str(number + 1) for number in first.rows.index]
        current = _Source(first.name, first.rows.assign(key=numbers), first.path)
        return [(current, _Source("original", read_labels(a, "_original").assign(key=numbers), first.path))]
    if first.run and b in first.run.judges:
        return [(first, _judge_of(first.run, first.path, b))]
    if first.run and not Path(b).exists():
        raise VoiceswitchError(f"'{b}' is neither a file nor a judge of {a}. {suggest(b, first.run.judges)}")
    second = _source(Path(b), judge)
    if judge and not (first.run or second.run):
        raise VoiceswitchError("--judge picks one of a run's judges, and neither of these is a run. Leave it out.")
    return [(first, second)]


def _source(path: Path, judge: str | None) -> _Source:
    if not path.is_dir():
        labels = read_labels(path)
        return _Source(f"person:{path.stem}" if is_sheet(path) else path.name, labels, path)
    run = open_run(path)
    return _judge_of(run, path, judge or run.judges[0])


def _judge_of(run: Run, path: Path, judge: str) -> _Source:
    if judge not in run.judges:
        raise VoiceswitchError(f"{path} has no labels by '{judge}'. {suggest(judge, run.judges)}")
    if run.labels(judge).empty:
        raise VoiceswitchError(f"{path} has no labels by {judge} yet. Finish the run first.")
    # A response that two arms share is in the export twice.
    responses = run.responses[["key", "prompt", "response"]].drop_duplicates("key")
    return _Source(judge, responses.join(run.labels(judge).reindex(columns=LABELS), on="key"), path, run)


def _names(first: _Source, second: _Source) -> tuple[str, str]:
    if first.name != second.name:
        return first.name, second.name
    return f"{first.name} (A)", f"{second.name} (B)"


def _line_up(first: _Source, second: _Source) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, str]:
    """Both sets of labels and the texts, on one index of the responses that they share, and what matched them."""
    shared = set(first.rows) & set(second.rows)
    words = [name for name in ("prompt", "response") if name in shared] if "response" in shared else []
    for matched_by, columns in (("key", ["key"]), ("their text", words), ("id", ["id"])):
        if not columns or not shared.issuperset(columns):
            continue
        left, right = _indexed(first, columns), _indexed(second, columns)
        common = left.index.intersection(right.index, sort=False)
        left, right = left.loc[common], right.loc[common]
        if common.empty or (words and _mostly_differ(left["response"], right["response"])):
            continue
        texts = left.filter(["prompt", "response"]).combine_first(right.filter(["prompt", "response"]))
        return left.filter(LABELS), right.filter(LABELS), texts, matched_by
    raise VoiceswitchError(
        f"{first.path} and {second.path} have no response in common. "
        "Rows are matched by a 'key' column, by the response's text, or by an 'id' column."
    )


def _indexed(source: _Source, columns: Sequence[str]) -> pd.DataFrame:
    """Rows that read alike are told apart by their order."""
    names = pd.Series([_squeezed(" ".join(row)) for row in source.rows[list(columns)].to_numpy()], dtype=object)
    repeats = names.groupby(names).cumcount()
    if "response" in columns:
        names = names.map(digest)
    index = [f"{name} ({repeat + 1})" if repeat else name for name, repeat in zip(names, repeats, strict=True)]
    return source.rows.set_axis(index)[(names != "").to_numpy()]


def _mostly_differ(left: pd.Series, right: pd.Series) -> bool:
    """Two unrelated files can both number their rows from 1. A spreadsheet only spoils the odd text."""
    return bool((left.map(_squeezed) != right.map(_squeezed)).mean() > 0.5)


def _squeezed(text: str) -> str:
    return " ".join(text.split())
