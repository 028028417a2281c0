"""The README.md that goes with a tuned model, and with its adapter."""

import re

import yaml

from voiceswitch.core.finding import Finding, Table, cell_text
from voiceswitch.tuning.methods import provenance
from voiceswitch.tuning.record import TuningRecord

UNTESTED = "This model is not tested yet. Run the same `voiceswitch tune` again to get its verdict.\n"
_MARKDOWN = re.compile(r"([\\`*_<>|#]|\](?=\())")


def model_card(record: TuningRecord, findings: dict[str, Finding], is_adapter: bool) -> str:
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
        *map(_escaped, verdict.warnings),
        "## Method",
        *map(_escaped, [*findings["test"].summary, *provenance(record).methods.split("\n\n")]),
    ]
    if record.options.system:
        parts.append("The model does not add its system prompt by itself. Serve it with:")
        parts.append("\n".join(f"    {line}" for line in record.options.system.splitlines()))
    return "\n\n".join(parts) + "\n"


def _table(table: Table) -> str:
    rows = [table.columns, ["---"] * len(table.columns), *([cell_text(cell) for cell in row] for row in table.rows)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"### {table.title}", "", *lines, "", table.note])


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\1", " ".join(text.split()))
