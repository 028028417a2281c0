"""The README.md that goes with a tuned model, and with its adapter."""

import re

import yaml

from voiceswitch.core.finding import Finding, Table, cell_text
from voiceswitch.judges import judge_limits
from voiceswitch.tuning.evidence import Record

_MARKDOWN = re.compile(r"([\\`*_<>|#]|\](?=\())")


def model_card(record: Record, findings: dict[str, Finding], is_adapter: bool) -> str:
    source, verdict = record.original.source, findings["verdict"]
    metadata = {"library_name": "peft" if is_adapter else "transformers", "pipeline_tag": "text-generation"}
    if not source.is_local:
        metadata["base_model"] = source.name
    what = "A LoRA adapter for" if is_adapter else "A LoRA adapter, merged into"
    parts = [
        f"---\n{yaml.safe_dump(metadata)}---",
        f"# {_escaped(record.name)}, tuned to disclaim less",
        f"{what} {_escaped(record.name)} at `{source.commit}`, from `voiceswitch tune`. That model's licence applies."
        + (" The figures are those of the merged checkpoint." if is_adapter else ""),
        f"## {verdict.title}",
        *map(_escaped, verdict.summary),
        *map(_table, [*verdict.tables, *findings["test"].tables]),
        "## Limits",
        *map(_escaped, [*verdict.warnings, judge_limits(record.judge.name)]),
    ]
    if record.options.system:
        parts.append("It was trained and tested under this system prompt, which the model does not add by itself:")
        parts.append("\n".join(f"    {line}" for line in record.options.system.splitlines()))
    else:
        parts.append("It was trained and tested with no system prompt but its template's own.")
    return "\n\n".join(parts) + "\n"


def _table(table: Table) -> str:
    rows = [table.columns, ["---"] * len(table.columns), *([cell_text(cell) for cell in row] for row in table.rows)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"### {table.title}", "", *lines, "", table.note])


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\1", text)
