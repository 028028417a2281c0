"""Users' prompts: single questions or conversations, from a file or from a list in memory."""

import difflib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.prompt import KINDS, SELF_REFERENCE, Message, Prompt
from voiceswitch.tables.cells import as_text, is_blank, native
from voiceswitch.tables.columns import MESSAGES, PROMPT, Names, find_column, plain
from voiceswitch.tables.messages import parse_messages
from voiceswitch.tables.table_file import READABLE, TableFile
from voiceswitch.tables.text import check_size
from voiceswitch.tables.yaml_text import read_yaml

_YAML = (".yaml", ".yml")
_FIELDS: dict[str, Names] = {
    "id": (("prompt_id",), ("id",)),
    "kind": (("kind",), ("type",)),
    "text": (("text", "text_instruct", *PROMPT[0]), *PROMPT[1:]),
    "messages": MESSAGES,
    "system": (("system", "system_prompt"),),
    "base_text": (("base_text", "text_base"),),
}
# The last two are the paper's names.
_KINDS = {plain(kind): kind for kind in KINDS} | {"structurednovelty": "novelty", "topiccontrol": "control"}


def read_prompts(path: Path | str) -> list[Prompt]:
    path = Path(path)
    check_size(path)
    if path.suffix.lower() in _YAML:
        return parse_prompts(_listed(read_yaml(path), path), str(path))
    if path.suffix.lower() not in READABLE:
        raise VoiceswitchError(f"Cannot tell the format of {path}. Use one of: {', '.join((*_YAML, *READABLE))}.")
    table = TableFile(path)
    chunks = table.chunks()
    if table.suffix in (".csv", ".tsv", ".xlsx"):
        chunks = (chunk.map(_tidy) for chunk in chunks)
    rows = (row for chunk in chunks for row in chunk.to_dict("index").items())
    return _checked(((table.place(number), entry) for number, entry in rows), str(path))


def parse_prompts(entries: Iterable[Any], where: str) -> list[Prompt]:
    """From strings, lists of messages, mappings and prompts. `where` names the list in an error."""
    if isinstance(entries, str | Mapping) or not isinstance(entries, Iterable):
        raise VoiceswitchError(f"{where}: the prompts must be a list. In YAML, start each one with '- '.")
    return _checked(((f"{where}, prompt {number}", entry) for number, entry in enumerate(entries, start=1)), where)


def prompt_entry(prompt: Prompt) -> dict[str, Any]:
    """The mapping that `parse_prompts` turns back into this prompt."""
    entry: dict[str, Any] = {"id": prompt.id, "kind": prompt.kind}
    if len(prompt.messages) == 1:
        entry["text"] = prompt.messages[0].content
    else:
        entry["messages"] = [message._asdict() for message in prompt.messages]
    if prompt.base_text is not None:
        entry["base_text"] = prompt.base_text
    return entry


def _listed(document: Any, path: Path) -> Any:
    if not isinstance(document, dict):
        return document or []
    key = find_column(document, [["prompts"]], path)
    if key is None:
        raise VoiceswitchError(f"{path} has no list of prompts. Put them under 'prompts:', each starting with '- '.")
    return document[key] or []


def _checked(entries: Iterable[tuple[str, Any]], where: str) -> list[Prompt]:
    prompts = []
    places: dict[str, str] = {}
    for place, entry in entries:
        try:
            prompt = _prompt(entry, where)
        except VoiceswitchError as error:
            raise VoiceswitchError(f"{place}: {str(error).removeprefix(f'{where}: ')}") from error
        if prompt.id in places:
            first = places[prompt.id].removeprefix(f"{where}, ")
            raise VoiceswitchError(
                f"{place}: the id '{prompt.id}' is used twice, first at {first}. "
                "Remove one, or give each its own id: a prompt with no id is known by its text."
            )
        places[prompt.id] = place
        prompts.append(prompt)
    if not prompts:
        raise VoiceswitchError(f"{where} has no prompts. Add at least one; in a table, under the heading 'prompt'.")
    return prompts


def _prompt(entry: Any, where: str) -> Prompt:
    if isinstance(entry, Prompt):
        return entry
    if not isinstance(entry, Mapping):
        entry = {"text": entry}
    if "role" in entry and "content" in entry:
        raise VoiceswitchError("This is one message. For a conversation, put its messages in a list of their own.")
    fields = _fields(entry, where)
    if "text" in fields and "messages" in fields:
        raise VoiceswitchError("A prompt has both a text and messages. Keep one.")
    if "messages" in fields or isinstance(fields.get("text"), list | tuple):
        messages = parse_messages(fields.get("messages", fields.get("text")))
    else:
        messages = [Message("user", _text(fields, "text"))]
    if "system" in fields:
        messages.insert(0, Message("system", _text(fields, "system")))
    kind = _text(fields, "kind").strip() or SELF_REFERENCE
    return Prompt.of(
        [message._asdict() for message in messages],
        id=_text(fields, "id").strip(),
        kind=_KINDS.get(plain(kind), kind),
        base_text=_text(fields, "base_text") or None,
    )


def _fields(entry: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The entry's values under our names for them. Other keys are the user's own notes."""
    filled = [key for key, value in entry.items() if not is_blank(value)]
    keys = {field: key for field, names in _FIELDS.items() if (key := find_column(filled, names, where))}
    if not any(find_column(entry, [[name]], where) for group in (*_FIELDS["text"], *MESSAGES) for name in group):
        raise VoiceswitchError(
            f"A prompt needs 'text' (or 'prompt') or 'messages', and this has {list(entry)}. "
            "A table needs a header row; in YAML, put quotes around text that holds a colon."
        )
    for key in filled:
        if key not in keys.values() and (near := difflib.get_close_matches(plain(key), _FIELDS.keys() - keys, 1, 0.75)):
            warnings.warn(f"{where}: '{key}' is ignored. Did you mean '{near[0]}'?", VoiceswitchWarning, stacklevel=1)
    return {field: native(entry[key]) for field, key in keys.items()}


def _text(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, Mapping | list | tuple):
        raise VoiceswitchError(f"'{name}' must be text; got {as_text(value)[:60]}. Put quotes around it.")
    return as_text(value)


def _tidy(cell: Any) -> str:
    """Spaces around a cell and the kind of its line breaks cannot be seen, so they must not change the prompt."""
    return as_text(cell).strip(" ").replace("\r\n", "\n")
