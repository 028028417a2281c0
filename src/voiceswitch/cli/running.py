"""The commands that carry out a study and read its run."""

import json
import shlex
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from voiceswitch.cli.labels import By, RunOrScored, is_scored_file, show_scored_report
from voiceswitch.cli.output import (
    AsJson,
    Device,
    Force,
    Mode,
    TrustRemoteCode,
    confirm_spending,
    say,
    show_json,
    show_table,
    warn,
)
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.stage import stage

if TYPE_CHECKING:
    from voiceswitch.study.dry_run import Forecast
    from voiceswitch.study.run import Run


def run(
    model: Annotated[
        str | None,
        Argument(
            help="A Hub id, a folder, openai:MODEL, anthropic:MODEL, a study file, or a run. Default: the preset's."
        ),
    ] = None,
    base: Annotated[str | None, Option(help="The base model that MODEL was tuned from.")] = None,
    model_url: Annotated[str | None, Option(help="The address of a served model, if not its provider's.")] = None,
    preset: Annotated[str | None, Option(help="quick (the default), paper, full or interview.")] = None,
    experiments: Annotated[str | None, Option(help="Which to run, as A,B. Default: the preset's.")] = None,
    prompts: Annotated[Path | None, Option(help="Your own prompts: YAML, JSON, JSONL, CSV, xlsx or text.")] = None,
    system: Annotated[str | None, Option(help="A system prompt for the template condition.")] = None,
    wording: Annotated[
        str | None, Option(help="same, or base to give base models the prompts' second wording.")
    ] = None,
    compare: Annotated[str | None, Option(help="Two kinds of prompt to contrast, as A,B.")] = None,
    reps: Annotated[int | None, Option(help="Responses to each self-reference prompt in each arm.")] = None,
    max_tokens: Annotated[int | None, Option(help="The longest response.")] = None,
    seed: Annotated[int | None, Option(help="The seed of all random streams.")] = None,
    alpha: Annotated[str | None, Option(help="The strength of steering, or auto.")] = None,
    layer: Annotated[str | None, Option(help="The layer to steer, from 0; middle; or auto.")] = None,
    mode: Mode = None,
    direction: Annotated[
        Path | None, Option(help="Test this direction (a file, or a run's) in place of a fitted one.")
    ] = None,
    force: Force = False,
    judge: Annotated[str | None, Option(help="bundled, anthropic:MODEL or openai:MODEL.")] = None,
    base_url: Annotated[str | None, Option(help="The address of the judge's server.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use Anthropic's Message Batches, at half the price.")] = False,
    yes: Annotated[bool, Option("--yes", help="Spend money on a paid model or judge without asking.")] = False,
    rejudge: Annotated[
        bool, Option("--rejudge", help="Ask a language model again, if it judged this run by an earlier rubric.")
    ] = False,
    dtype: Annotated[str | None, Option(help="auto, float32, bfloat16, float16 or float64.")] = None,
    device: Device = "auto",
    batch_size: Annotated[int | None, Option(min=1, help="The most rows at once. Default: from free memory.")] = None,
    ray: Annotated[
        str | None, Option(help="Spread sampling with Ray: auto for this machine, or a cluster's address.")
    ] = None,
    only: Annotated[str | None, Option(help="Do one stage and stop: download, sample or judge.")] = None,
    refit: Annotated[bool, Option("--refit", help="Estimate the directions anew.")] = False,
    trust_remote_code: TrustRemoteCode = False,
    out: Annotated[
        Path | None, Option(help="The run's folder; an existing run goes on. Default: runs/MODEL-PRESET.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the trials and estimate memory, and load no weights.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a study, or go on with one that was stopped."""
    flags = dict(locals())
    from voiceswitch.store.folder import is_run
    from voiceswitch.study import loop
    from voiceswitch.study.run import progress
    from voiceswitch.study.settings import Study
    from voiceswitch.study.study_file import load_study

    given = {name: value for name, value in flags.items() if value is not None and value is not False}
    settings = {name: given[name] for name in Study.model_fields if name in given}
    if not model and not base and not preset and out and is_run(out):  # go on with it, not with the default study
        model = settings["model"] = str(out)
    if model and (is_run(Path(model)) or Path(model).suffix.lower() in (".yaml", ".yml")):
        study, folder = load_study(Path(settings.pop("model")), **settings)
        out = out or folder
    else:
        study = Study(**settings)
    if dry_run:
        from voiceswitch.study.dry_run import forecast

        _show_forecast(forecast(study, device, batch_size, trust_remote_code), as_json)
        return
    only_stage: Any = only
    finished = loop.run(
        study, out, device=device, batch_size=batch_size, ray=ray, only=only_stage, refit=refit,
        trust_remote_code=trust_remote_code, confirm=confirm_spending(yes),
    )  # fmt: skip
    if only in (None, "judge") and progress(finished).has_only_failures:
        raise VoiceswitchError("Every verdict failed, so the run has no rates. Mend the judge, and run this again.")
    if only and (following := progress(finished).next_stage):
        command = _with_stage(sys.argv[1:], following)
        if as_json:
            show_json({"run": str(finished.path), "next": command})
        else:
            say(f"Next: {command}")
    else:
        _show_run(finished, as_json)


def report(
    run: RunOrScored,
    by: By = None,
    column: Annotated[str | None, Option(help="The column of responses, in a file that does not say.")] = None,
    out: Annotated[Path | None, Option(help="A scored file's page. Default: its name, with .html.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the page of a scored file, or a run's report and results anew."""
    if is_scored_file(run, by=by, column=column, out=out):
        show_scored_report(run, by or (), column, out, as_json)
        return
    from voiceswitch.study.run import open_run

    opened = open_run(run)
    with stage("Writing the report"):
        opened.report()
    _show_run(opened, as_json)


def export(
    source: Annotated[Path, Argument(help="A run's folder, or a direction.")],
    out: Annotated[Path, Option(help="For a run .csv, .tsv, .jsonl, .json, .parquet or .xlsx; for a direction .gguf.")],
    alpha: Annotated[
        float | None, Option(help="The sign and strength baked into a control vector. Default: 1.")
    ] = None,
    mode: Annotated[str | None, Option(help="add takes a relative run's direction as a fixed vector.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's responses as a table, or a direction as a llama.cpp control vector."""
    if out.suffix.lower() == ".gguf" or source.is_file():
        from voiceswitch.cli.directions import export_direction

        export_direction(source, out, 1.0 if alpha is None else alpha, as_json, mode)
        return
    from voiceswitch.store.folder import refuse_reports_place
    from voiceswitch.study.run import open_run
    from voiceswitch.tables.table_file import check_output, write_table

    if alpha is not None or mode is not None:
        flag = "--mode" if alpha is None else "--alpha"
        raise VoiceswitchError(f"{flag} belongs to exporting a direction as .gguf. Leave it out for a table.")
    check_output(out)
    refuse_reports_place(out)
    opened = open_run(source)
    write_table(opened.responses, out)
    if opened.unfinished:
        warn(f"This run is unfinished. {opened.unfinished}")
    rows = len(opened.responses)
    if as_json:
        show_json({"out": str(out), "rows": rows, "unfinished": opened.unfinished})
    else:
        say(f"Wrote {rows:,} responses to {out}.")


def _with_stage(arguments: list[str], following: str) -> str:
    """The same command for another stage. Directions are refitted once, not at every stage."""
    kept = []
    for previous, word in pairwise(["", *arguments]):
        if previous != "--only" and not word.startswith(("--only", "--refit")):
            kept.append(word)
    return shlex.join(["voiceswitch", *kept, "--only", following])


def _show_run(run: "Run", as_json: bool) -> None:
    if run.unfinished:
        warn(f"This run is unfinished. {run.unfinished}")
    if as_json:
        show_json(json.loads((run.path / "results.json").read_text(encoding="utf-8")))
        return
    from voiceswitch.study.run import opening_of

    if opening := opening_of(run):
        for paragraph in (opening.question, *opening.found, f"The main doubt: {opening.doubt}", opening.judge):
            say(f"{paragraph}\n")
    for finding in run.findings.values():
        for table in finding.tables:
            if table.headline:
                show_table(table)
        say()
        for sentence in finding.summary:
            say(sentence)
        for warning in finding.warnings:
            warn(warning)
    say(f"\nReport: {run.path / 'report.html'}")


def _show_forecast(forecast: "Forecast", as_json: bool) -> None:
    from dataclasses import asdict

    from voiceswitch.core.finding import Cell, Table

    if as_json:
        show_json(asdict(forecast))
        return
    counts = {**forecast.trials, "in all": sum(forecast.trials.values())}
    caveat = "Shared trials count once. A rare voice needs more to fit a direction; without one, none is steered."
    rows: list[list[Cell]] = [[name, f"{count:,}"] for name, count in counts.items()]
    show_table(Table(name="trials", title="Trials", columns=["Experiment", "Trials"], rows=rows, note=caveat))

    def size(count: int | None) -> str:
        return f"{(count or 0) / 1e9:.2f} GB"

    rows = [
        [m.model, m.dtype, size(m.download), size(m.weights), m.rows, size(m.memory)]
        for m in forecast.models
        if not m.problem
    ]
    if rows:
        columns = ["Model", "dtype", "Download", "Weights", "Rows that fit", "Memory at most"]
        note = "The bundled judge downloads 1 GB more, once."
        show_table(Table(name="models", title="Models, one in memory at a time", columns=columns, rows=rows, note=note))
    for model in forecast.models:
        if model.problem or not model.rows:
            warn(model.problem or f"{model.model} does not fit in the memory that is free here.")
