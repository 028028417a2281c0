"""Readers of particular programs' logs. Each turns one entry into rows that have a `prompt` and a `response`."""

from voiceswitch.tables.logs import api_logs, chatgpt_export, claude_export, inspect_logs, lm_eval_samples
from voiceswitch.tables.logs.log_rows import LogReader

READERS: tuple[LogReader, ...] = (
    inspect_logs.READER,
    lm_eval_samples.READER,
    chatgpt_export.READER,
    claude_export.READER,
    api_logs.READER,
)
