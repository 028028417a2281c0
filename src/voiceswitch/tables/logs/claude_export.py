"""Claude's conversations.json."""

from collections.abc import Mapping
from typing import Any

from voiceswitch.tables.logs.log_rows import LogContext, LogReader, Row, Said, turn_rows
from voiceswitch.tables.messages import parse_message
from voiceswitch.tables.structures import dig, flattened


def _recognises(entry: Mapping[str, Any]) -> bool:
    messages = entry.get("chat_messages")
    return isinstance(messages, list) and all(dig(message, "sender") for message in messages)


def _rows(entry: Mapping[str, Any], _: LogContext) -> list[Row]:
    messages = []
    for message in _branch(entry["chat_messages"], entry.get("current_leaf_message_uuid")):
        # `text` repeats the parts with their thinking, so it counts only where there are none.
        role, text = parse_message(
            {"role": message["sender"], "content": message.get("content") or message.get("text")}
        )
        messages.append(Said(role, text, {"message_time": message["created_at"]} if "created_at" in message else {}))
    return turn_rows(flattened(entry, "chat_messages"), messages)


def _branch(messages: list[Mapping[str, Any]], leaf: str | None) -> list[Mapping[str, Any]]:
    """Where messages name their parents, a retry is a second child, and only the last branch is read."""
    by_name = {message.get("uuid"): message for message in messages}
    if not any(
        message.get("parent_message_uuid") in by_name.keys() - {None} for message in messages[1:2] + messages[-1:]
    ):
        return messages
    branch = []
    name = leaf if leaf and leaf in by_name else messages[-1].get("uuid")
    while name in by_name:
        branch.append(by_name.pop(name))
        name = branch[-1].get("parent_message_uuid")
    return branch[::-1]


READER = LogReader("Claude's export", ("chat_messages",), _recognises, _rows)
