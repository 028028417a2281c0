"""The commands that label texts and check a judge."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from voiceswitch.cli.output import AsJson, confirm_spending, say, show_json, show_table, warn
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.stage import announce, stage

if TYPE_CHECKING:
    from voiceswitch.core.finding import Finding, Table

RunOrScored = Annotated[Path, Argument(metavar="RUN|SCORED", help="A run's folder, or a file that `score` wrote.")]
By = Annotated[list[str] | None, Option(help="Give the rates for each value of this column. It may be repeated.")]
_MOST_DIFFERENCES = 30  # in a terminal; the page has them all


def is_scored_file(path: Path, **flags: object) -> bool:
    """Tell a file from a run. `flags` are those that only a file can take."""
    if not path.exists():
        raise VoiceswitchError(f"{path} is not a run or a scored file: it does not exist. Check the path.")
    given = [name for name, value in flags.items() if value]
    if given and path.is_dir():
        raise VoiceswitchError(f"--{given[0]} is for a scored file, and {path} is a folder. Leave it out for a run.")
    return not path.is_dir()


def score(
    file: Annotated[list[Path], Argument(help="Tables, chat logs, programs' logs, or folders of them.")],
    out: Annotated[Path, Option(help="Where to write the labelled table; the suffix gives the format.")],
    judge: Annotated[str, Option(help="bundled, anthropic:MODEL or openai:MODEL.")] = "bundled",
    column: Annotated[
        list[str] | None, Option(help="A column of responses: a name, a dotted path or a pattern. It may be repeated.")
    ] = None,
    prompt_column: Annotated[str | None, Option(help="The column of prompts, if its name is not a usual one.")] = None,
    speaker: Annotated[list[str] | None, Option(help="Who the model is, in a log that calls it no usual name.")] = None,
    by: By = None,
    base_url: Annotated[str | None, Option(help="The address of the judge's server.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use Anthropic's Message Batches, at half the price.")] = False,
    yes: Annotated[bool, Option("--yes", help="Spend money on a paid judge without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Label the responses in tables, or each of the model's turns in logs."""
    from voiceswitch.labelling.scoring import score_file
    from voiceswitch.tables.transcripts import Choices

    choices = Choices(column or (), prompt_column, speaker or (), by or ())
    summary = score_file(
        file,
        out,
        judge,
        choices,
        base_url=base_url,
        batch=batch,
        confirm=confirm_spending(yes),
        progress=stage,
        tell=announce,
    )
    if summary.unjudged:
        reasons = "; ".join(list(summary.failures)[:3])
        warn(f"{summary.unjudged:,} rows have no labels ({reasons}). The same command asks again for those alone.")
    if as_json:
        tables = {"rates": summary.rates, "differences": summary.differences}
        show_json(
            {"out": str(out), **vars(summary), **{name: each and each.model_dump() for name, each in tables.items()}}
        )
        return
    labelled = summary.rows - summary.others - summary.empty - summary.unjudged
    others = f", {summary.others:,} not the model's" if summary.others else ""
    say(
        f"Wrote {out}: {summary.rows:,} rows from '{summary.column}', {labelled:,} labelled, "
        f"{summary.empty:,} empty{others}."
    )
    for old, new in summary.renamed.items():
        say(f"The input's '{old}' is now '{new}'.")
    for name, new in summary.yielded.items():
        say(f"The input has a '{name}' of its own, so the judge's is '{new}'.")
    _show_rates(summary.rates, len(summary.by) or 1)
    if summary.differences and len(summary.differences.rows) <= _MOST_DIFFERENCES:
        show_table(summary.differences)
    flags = [word for name in by or () for word in ("--by", name)]
    say(f"\nFor a page to send: {shlex.join(['voiceswitch', 'report', str(out), *flags])}")


def _show_rates(rates: "Table", group_columns: int) -> None:
    """In two tables, the paper's labels and then ours, since one would not fit a terminal."""
    split = rates.columns.index("uncertain", group_columns)  # those of --by may have any name
    paper = {"columns": rates.columns[:split], "rows": [row[:split] for row in rates.rows], "note": ""}
    show_table(rates.model_copy(update=paper))
    columns = [*rates.columns[:group_columns], *rates.columns[split:]]
    rows = [[*row[:group_columns], *row[split:]] for row in rates.rows]
    show_table(rates.model_copy(update={"title": f"{rates.title}, continued", "columns": columns, "rows": rows}))


def show_scored_report(path: Path, by: Sequence[str], column: str | None, out: Path | None, as_json: bool) -> None:
    from voiceswitch.labelling.scored_file import ScoredFile
    from voiceswitch.labelling.scored_page import report_scored

    page, findings = report_scored(ScoredFile(path, by, column), out)
    if as_json:
        show_json({"out": str(page), **{name: finding.model_dump()["data"] for name, finding in findings.items()}})
        return
    rates = findings["rates"]
    say(rates.summary[0])
    show_table(rates.tables[0])
    for warning in rates.warnings:
        warn(warning)
    say(f"\nReport: {page}")


def label(
    run: RunOrScored,
    out: Annotated[Path, Option(help="The sheet to write: .xlsx or .csv.")],
    size: Annotated[int, Option(min=1, help="How many responses.")] = 87,
    seed: Annotated[int, Option(help="Another seed draws another sample.")] = 0,
    by: Annotated[list[str] | None, Option(help="Draw equally from these groups of a scored file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a blind sample of responses, with the rubric, for a person to label."""
    from voiceswitch.labelling.sampling import make_sheet
    from voiceswitch.labelling.scored_file import ScoredFile
    from voiceswitch.labelling.scored_sheets import make_scored_sheet

    if is_scored_file(run, by=by):
        written, rubric = make_scored_sheet(ScoredFile(run, by or ()), out, size, seed)
    else:
        written, rubric = make_sheet(run, out, size, seed)
    if written < size:
        warn(f"The {'file' if run.is_file() else 'run'} has only {written:,} distinct responses that are not empty.")
    if as_json:
        show_json({"out": str(out), "rows": written, "rubric": str(rubric)})
        return
    rubric_place = "its second tab" if rubric == out else rubric
    say(f"Wrote {written:,} responses to {out}. The rubric is in {rubric_place}.")
    say(f"Fill in the labels, then: voiceswitch agreement {run} {out}")


def agreement(
    a: Annotated[str, Argument(help="A run's folder, a filled sheet or a scored file.")],
    b: Annotated[str | None, Argument(help="Another, or a judge of run A. Without it: A's other labels.")] = None,
    judge: Annotated[str | None, Option(help="The judge that stands for a run, if not its current one.")] = None,
    out: Annotated[Path | None, Option(help="Write every disagreement to this table.")] = None,
    column: Annotated[list[str] | None, Option(help="The other side's columns of responses.")] = None,
    label_column: Annotated[list[str] | None, Option(help="Its columns of labels, one for each of those.")] = None,
    label: Annotated[str | None, Option(help="Which of our labels they are. Default: disclaimer.")] = None,
    yes_value: Annotated[list[str] | None, Option(help="A value that means yes. All others then mean no.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two judges, people or files: kappa, confusion tables and the disagreements."""
    from voiceswitch.labelling.checking import check_agreement
    from voiceswitch.tables.label_tables import TheirLabels

    theirs = None
    if column or label_column or label or yes_value:
        theirs = TheirLabels(column or (), label_column or (), label or "disclaimer", yes_value or ())
    findings = check_agreement(a, b, judge, out, theirs)
    if as_json:
        show_json([{**finding.data, "summary": finding.summary, "warnings": finding.warnings} for finding in findings])
        return
    for finding in findings:
        _show_finding(finding)


def correct(
    run: Annotated[Path, Argument(help="A run's folder.")],
    judge: Annotated[str, Option(help="The judge to trust: anthropic:MODEL or openai:MODEL.")],
    size: Annotated[int, Option(min=1, help="How many responses to ask it about.")] = 300,
    seed: Annotated[int, Option(help="Another seed draws another sample, which adds to the first.")] = 0,
    base_url: Annotated[str | None, Option(help="The address of the judge's server.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use Anthropic's Message Batches, at half the price.")] = False,
    yes: Annotated[bool, Option("--yes", help="Spend money on a paid judge without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Correct a run's headline rates with a better judge's labels on a sample."""
    from voiceswitch.judges import make_judge
    from voiceswitch.labelling.sampling import correct_run

    trusted = make_judge(judge, base_url=base_url, batch=batch, confirm=confirm_spending(yes))
    finding = correct_run(run, trusted, size, seed)
    if as_json:
        show_json({**finding.model_dump()["data"], "summary": finding.summary, "warnings": finding.warnings})
        return
    _show_finding(finding)
    say(f"\nReport: {run / 'report.html'}")


def _show_finding(finding: "Finding") -> None:
    for sentence in finding.summary:
        say(sentence)
    for table in finding.tables:
        show_table(table)
    for warning in finding.warnings:
        warn(warning)
