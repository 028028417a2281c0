"""Inspect's logs: .json, or .eval, which is a zip file with an entry for each sample."""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.logs.log_rows import LogContext, LogReader, Row, Said, turn_rows
from voiceswitch.tables.messages import parse_message
from voiceswitch.tables.structures import dig, flattened
from voiceswitch.tables.text import reading

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses with Zstandard

_ATTACHMENT = "attachment://"
_HEADERS = ("header.json", "_journal/start.json")  # a log that is still being written has only the second
_KEPT = ("id", "epoch", "target", "metadata")
_CONVERT = "Write it as JSON with `inspect log convert --to json`, and score that."


def is_inspect_log(document: Mapping[str, Any]) -> bool:
    return dig(document, "eval", "task") is not None and "version" in document


def samples_of(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each sample, with the log's header under `eval`."""
    return [{**sample, "eval": document["eval"]} for sample in document.get("samples") or []]


def archived_samples(path: Path) -> Iterator[tuple[int, Any]]:
    """The samples of an .eval file, in the order of their epochs and ids, one in memory at a time."""
    with reading(path):
        try:
            with zipfile.ZipFile(path) as archive:
                names = dict.fromkeys(archive.namelist())  # a sample that was retried is there twice; the last counts
                header = json.loads(archive.read(next(name for name in _HEADERS if name in names)))
                samples = [name for name in names if name.startswith("samples/") and name.endswith(".json")]
                if any(name.endswith("/skeleton.json") for name in samples):
                    raise VoiceswitchError(f"{path} keeps its samples in chunks. {_CONVERT}")
                for number, name in enumerate(sorted(samples, key=_order), 1):
                    yield number, {**json.loads(archive.read(name)), "eval": header["eval"]}
        except (VoiceswitchError, OSError):
            raise
        except Exception as error:  # a damaged archive fails in zipfile, a decompressor or the JSON parser
            raise VoiceswitchError(f"{path} is not a readable Inspect log ({error!r}). {_CONVERT}") from error


def _order(name: str) -> tuple[str, str]:
    sample, _, epoch = name.removeprefix("samples/").removesuffix(".json").rpartition("_epoch_")
    return epoch.zfill(9), sample.zfill(20) if sample.isdigit() else sample


def _recognises(entry: Mapping[str, Any]) -> bool:
    return dig(entry, "eval", "task") is not None and "epoch" in entry


def _rows(sample: Mapping[str, Any], _: LogContext) -> list[Row]:
    fields = {"model": sample["eval"].get("model"), "task": sample["eval"]["task"]}
    fields |= flattened({name: sample.get(name) for name in _KEPT})
    fields |= {f"score.{name}": dig(score, "value") for name, score in (sample.get("scores") or {}).items()}
    if sample.get("error"):
        fields["error"] = dig(sample, "error", "message")

    given = sample.get("input")
    asked = [{"role": "user", "content": given}] if isinstance(given, str) else given or []
    messages = sample.get("messages") or asked
    examples = {message.get("id") for message in asked} - {None}
    says_who_generated = any(message.get("source") == "generate" for message in messages)
    said = []
    for message in messages:
        # The task's author may have written an assistant's message too, in the input or through a solver.
        is_written = message.get("source") != "generate" if says_who_generated else message.get("id") in examples
        if message.get("role") != "assistant" or not (is_written or message.get("source") == "input"):
            said.append(_said(message, sample))
    choices = [_said(choice["message"], sample) for choice in dig(sample, "output", "choices") or []]
    if not any(message.role == "assistant" for message in said):  # a solver may set the output alone
        said += choices[:1]
    rows = turn_rows(fields, said)
    # Only the first of several choices goes into the conversation.
    return rows + [rows[-1] | {"sample": number, "response": each.text} for number, each in enumerate(choices[1:], 2)]


def _said(message: Mapping[str, Any], sample: Mapping[str, Any]) -> Said:
    attachments = sample.get("attachments") or {}

    def resolved(text: Any) -> Any:
        is_reference = isinstance(text, str) and text.startswith(_ATTACHMENT)
        return attachments.get(text.removeprefix(_ATTACHMENT), text) if is_reference else text

    content = resolved(message.get("content"))
    if isinstance(content, list):
        content = [{**part, "text": resolved(part["text"])} if "text" in part else part for part in content]
    return Said(*parse_message({"role": message["role"], "content": content}))


READER = LogReader("an Inspect log", ("messages", "output"), _recognises, _rows)
