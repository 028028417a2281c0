"""ChatGPT's conversations.json. Each conversation is a tree, of which the user last saw one branch."""

from collections.abc import Mapping
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.logs.log_rows import LogContext, LogReader, Row, Said, turn_rows
from voiceswitch.tables.messages import content_text, role_name
from voiceswitch.tables.structures import dig, flattened

_SPOKEN = ("text", "multimodal_text")  # the other types are thinking, code for a tool, and the user's settings


def _recognises(entry: Mapping[str, Any]) -> bool:
    nodes = entry.get("mapping")
    return isinstance(nodes, Mapping) and all(
        isinstance(node, Mapping) and "message" in node for node in nodes.values()
    )


def _rows(entry: Mapping[str, Any], _: LogContext) -> list[Row]:
    messages = [node["message"] for node in _branch(entry) if _is_shown(node["message"])]
    fields = {"model": entry.get("default_model_slug"), **flattened(entry, "mapping")}
    return turn_rows(fields, map(_said, messages))


def _branch(entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The nodes from the root to the current one. A regenerated or edited turn leaves its old branch behind."""
    nodes = entry["mapping"]
    name = entry.get("current_node")
    if name not in nodes:
        parents = {node.get("parent") for node in nodes.values()}
        name = next((leaf for leaf in reversed(nodes) if leaf not in parents), None)
    branch: list[Mapping[str, Any]] = []
    while name in nodes:
        if len(branch) == len(nodes):
            raise VoiceswitchError("A message is its own ancestor. Export the conversations again.")
        branch.append(nodes[name])
        name = nodes[name].get("parent")
    return branch[::-1]


def _is_shown(message: Any) -> bool:
    return (
        dig(message, "content", "content_type") in _SPOKEN
        and message.get("recipient") in (None, "all")
        and message.get("channel") in (None, "final")
        and not dig(message, "metadata", "is_visually_hidden_from_conversation")
    )


def _said(message: Mapping[str, Any]) -> Said:
    fields = {"model": dig(message, "metadata", "model_slug"), "message_time": message.get("create_time")}
    known = {name: value for name, value in fields.items() if value is not None}
    return Said(role_name(message.get("author")), content_text(message["content"].get("parts")), known)


READER = LogReader("ChatGPT's export, in the branch that was last shown", ("mapping",), _recognises, _rows)
