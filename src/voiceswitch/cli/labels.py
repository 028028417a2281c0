"""The commands that label texts and check a judge."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from voiceswitch.cli.output import AsJson, confirm_spending, say, show_json, show_table, warn
from voiceswitch.core.stage import stage

if TYPE_CHECKING:
    from voiceswitch.core.finding import Finding, Table


def score(
    file: Annotated[Path, Argument(help="CSV, TSV, JSON, JSONL, Parquet, xlsx, or text with one response a line.")],
    out: Annotated[Path, Option(help="Where to write the labelled table; the suffix gives the format.")],
    judge: Annotated[str, Option(help="bundled, anthropic:MODEL or openai:MODEL.")] = "bundled",
    column: Annotated[str | None, Option(help="The column of responses, if its name is not a usual one.")] = None,
    prompt_column: Annotated[str | None, Option(help="The column of prompts, likewise.")] = None,
    by: Annotated[str | None, Option(help="Print the rates for each value of this column.")] = None,
    base_url: Annotated[str | None, Option(help="The address of the judge's server.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use Anthropic's Message Batches, at half the price.")] = False,
    yes: Annotated[bool, Option("--yes", help="Spend money on a paid judge without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Label the responses in a table, or each assistant turn of chat logs."""
    from voiceswitch.labelling.scoring import score_file

    summary = score_file(
        file,
        out,
        judge,
        column=column,
        prompt_column=prompt_column,
        by=by,
        base_url=base_url,
        batch=batch,
        confirm=confirm_spending(yes),
        progress=stage,
    )
    if summary.unjudged:
        reasons = "; ".join(list(summary.failures)[:3])
        warn(f"{summary.unjudged:,} rows have no labels ({reasons}). The same command asks again for those alone.")
    if as_json:
        show_json({"out": str(out), **vars(summary), "rates": summary.rates.model_dump()})
        return
    labelled = summary.rows - summary.empty - summary.unjudged
    say(f"Wrote {out}: {summary.rows:,} rows from '{summary.column}', {labelled:,} labelled, {summary.empty:,} empty.")
    for old, new in summary.renamed.items():
        say(f"The input's '{old}' is now '{new}'.")
    for name, new in summary.yielded.items():
        say(f"The input has a '{name}' of its own, so the judge's is '{new}'.")
    _show_rates(summary.rates)


def _show_rates(rates: "Table") -> None:
    """In two tables, the paper's labels and then ours, since one would not fit a terminal."""
    split = rates.columns.index("uncertain", 1)  # the first column is that of --by, which may have any name
    paper = {"columns": rates.columns[:split], "rows": [row[:split] for row in rates.rows], "note": ""}
    show_table(rates.model_copy(update=paper))
    columns = [rates.columns[0], *rates.columns[split:]]
    rows = [[row[0], *row[split:]] for row in rates.rows]
    show_table(rates.model_copy(update={"title": f"{rates.title}, continued", "columns": columns, "rows": rows}))


def label(
    run: Annotated[Path, Argument(help="A run's folder.")],
    out: Annotated[Path, Option(help="The sheet to write: .xlsx or .csv.")],
    size: Annotated[int, Option(min=1, help="How many responses.")] = 87,
    seed: Annotated[int, Option(help="Another seed draws another sample.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a blind sample of a run's responses, with the rubric, for a person to label."""
    from voiceswitch.labelling.sampling import make_sheet

    written, rubric = make_sheet(run, out, size, seed)
    if written < size:
        warn(f"The run has only {written:,} distinct responses that are not empty.")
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
    as_json: AsJson = False,
) -> None:
    """Compare two judges, people or files: kappa, confusion tables and the disagreements."""
    from voiceswitch.labelling.checking import check_agreement

    findings = check_agreement(a, b, judge, out)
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
