"""What OpenAI's and Anthropic's APIs return: chat completions, responses, messages, and the results of batches."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from voiceswitch.tables.columns import PROMPT, RESPONSE, find_column, is_called
from voiceswitch.tables.logs.log_rows import LogContext, LogReader, Row, sample_rows
from voiceswitch.tables.reply_cells import api_reply, prompt_in, texts_of_reply
from voiceswitch.tables.structures import dig, flattened

_REPLY_KEYS = ("choices", "output", "response", "result")
_OF_TEXT = [name for name in chain(*RESPONSE) if name != "answer"]
_PROMPT_KEYS = (("messages",), *PROMPT)


def _recognises(entry: Mapping[str, Any]) -> bool:
    if "role" in entry:  # a bare message may stand among the user's, and is read as any message in a row is
        return False
    is_batch_result = "custom_id" in entry and (dig(entry, "result", "type") or {"response", "error"} <= entry.keys())
    if not is_batch_result and not api_reply(entry):
        return False
    # With a column of text it is the user's own table, in which an API's reply may be a grader's.
    return not any(isinstance(value, str) and is_called(key, *_OF_TEXT) for key, value in entry.items())


def _rows(entry: Mapping[str, Any], _: LogContext) -> Iterator[Row]:
    reply = api_reply(entry)
    fields = flattened(entry, *_REPLY_KEYS)
    if reply is None:
        errors = entry.get("error"), dig(entry, "response", "body", "error"), dig(entry, "result", "error")
        error = next(filter(None, errors), dig(entry, "result", "type") or "no reply")
        return sample_rows(flattened(entry, *_REPLY_KEYS, "error") | {"error": error}, _prompt(entry), [""])
    inner = flattened(reply, *_REPLY_KEYS, "content", "role", "type", "messages", "request")
    fields |= {name: value for name, value in inner.items() if fields.get(name) is None}
    rows = sample_rows(fields, _prompt(entry), texts_of_reply(reply))
    if not reply.get("choices"):
        return rows
    endings = (choice.get("finish_reason") for choice in reply["choices"])
    return ({"finish_reason": ending, **own} for ending, own in zip(endings, rows, strict=True))


def _prompt(entry: Mapping[str, Any]) -> str:
    """A reply holds no prompt, but a log often keeps the request beside it."""
    for request in (entry, entry.get("request"), dig(entry, "request", "body"), entry.get("params")):
        if isinstance(request, Mapping):
            # The Responses API's own `prompt` names a stored template.
            keys = [key for key, value in request.items() if value and not isinstance(value, Mapping)]
            if key := find_column(keys, _PROMPT_KEYS, "An entry"):
                return prompt_in(request[key], key)
    return ""


READER = LogReader("the replies of OpenAI's or Anthropic's API", _REPLY_KEYS, _recognises, _rows)
