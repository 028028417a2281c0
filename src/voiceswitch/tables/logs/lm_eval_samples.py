"""What lm-evaluation-harness writes with --log_samples: samples_TASK_DATE.jsonl, beside results_DATE.json."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import NoResponses
from voiceswitch.tables.dialogues import is_templated, written_messages
from voiceswitch.tables.logs.log_rows import LogContext, LogReader, Row, sample_rows
from voiceswitch.tables.messages import last_said
from voiceswitch.tables.reply_cells import prompt_in
from voiceswitch.tables.structures import flattened

_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)")


def _recognises(entry: Mapping[str, Any]) -> bool:
    return {"doc_id", "arguments", "resps"} <= entry.keys() and isinstance(entry["resps"], list)


def _rows(entry: Mapping[str, Any], context: LogContext) -> Iterator[Row]:
    if "run" not in context.memo:
        context.memo |= {"run": _run_fields(context.path), "filters": {}}
    # The same responses are logged again for each filter of the task.
    first_filter = context.memo["filters"].setdefault(entry.get("doc_hash") or entry["doc_id"], entry.get("filter"))
    if entry.get("filter") != first_filter:
        return
    fields = context.memo["run"] | flattened(entry, "arguments", "resps")
    arguments = entry["arguments"]
    requests = [list(request.values()) for request in arguments.values()] if isinstance(arguments, dict) else arguments
    for (prompt, *settings), texts in zip(requests, entry["resps"], strict=True):
        if not settings or not isinstance(settings[0], dict):  # a continuation to score, in place of how to generate
            raise NoResponses(
                "This task scores given texts and generates none. Give the samples of a generate_until task."
            )
        yield from sample_rows(fields, _prompt(prompt), [text or "" for text in texts])


def _prompt(given: Any) -> str:
    """A served chat model's messages are logged as JSON in a list, and a local one's in its template."""
    text = prompt_in(given[0] if isinstance(given, list) and len(given) == 1 else given, "arguments")
    return (is_templated(text) and last_said(written_messages(text), "user")) or text


def _run_fields(path: Path) -> dict[str, str]:
    """The samples name neither their task nor their model."""
    fields = {}
    if "__" in path.absolute().parent.name:  # how the harness spells a model's id as a folder
        fields["model"] = path.absolute().parent.name.replace("__", "/")
    if named := _FILE_NAME.fullmatch(path.stem):
        fields["task"] = named["task"]
        with suppress(OSError, ValueError, KeyError):
            fields["model"] = json.loads(path.with_name(f"results_{named['date']}.json").read_bytes())["model_name"]
    return fields


READER = LogReader("lm-eval's samples, under their first filter", ("resps",), _recognises, _rows)
