"""Users' prompts: single questions or conversations, from a file or from a list in memory."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, caution
from voiceswitch.core.prompt import SELF_REFERENCE, Message, Prompt, default_id
from voiceswitch.tables.cells import as_text, is_blank, native
from voiceswitch.tables.columns import MESSAGES, PROMPT, Names, find_column, is_called, plain
from voiceswitch.tables.follow_up_columns import split_follow_ups
from voiceswitch.tables.kinds import kind_named, misspelt_kinds
from voiceswitch.tables.messages import has_placeholder, parse_messages
from voiceswitch.tables.table_file import READABLE, TableFile
from voiceswitch.tables.text import check_size
from voiceswitch.tables.yaml_text import KeyOrText, read_yaml

_YAML = (".yaml", ".yml")
_FIELDS: dict[str, Names] = {
    "id": (("prompt_id",), ("id",)),
    "kind": (("kind",), ("type",)),
    "text": (("text", "text_instruct", *PROMPT[0]), *PROMPT[1:]),
    "messages": MESSAGES,
    "system": (("system", "system_prompt"),),
    "base_text": (("base_text", "text_base"),),
}
_NAMES_OF_WORDS = tuple(chain(*_FIELDS["text"], *_FIELDS["messages"]))  # a prompt needs one of these


class _Entry(NamedTuple):
    """One prompt as the user gave it."""

    place: str  # for a message, such as "a.csv, line 3"
    value: Any


def read_prompts(path: Path | str) -> list[Prompt]:
    """Read and check the prompts of a YAML file, a table or a text file."""
    path = Path(path)
    check_size(path)
    if path.suffix.lower() in _YAML:
        return parse_prompts(_list_of_prompts(read_yaml(path), path), str(path))
    if path.suffix.lower() not in READABLE:
        suffixes = ", ".join((*_YAML, *READABLE))
        raise VoiceswitchError(f"Cannot tell the format of {path}. Use one of: {suffixes}.")
    return _checked(_table_entries(TableFile(path)), str(path))


def parse_prompts(entries: Iterable[Any], where: str) -> list[Prompt]:
    """Make checked prompts of strings, lists of messages, mappings and prompts. `where` names the list in an error."""
    if isinstance(entries, pd.DataFrame):  # iterating over it would give the names of its columns
        entries = entries.to_dict("records")
    if isinstance(entries, str | Mapping) or not isinstance(entries, Iterable):
        raise VoiceswitchError(f"{where}: the prompts must be a list. In YAML, start each one with '- '.")
    placed = [_Entry(f"{where}, prompt {number}", value) for number, value in enumerate(entries, start=1)]
    return _checked(_with_colons_kept(placed), where)


def prompt_entry(prompt: Prompt) -> dict[str, Any]:
    """Give the mapping that `parse_prompts` turns back into this prompt."""
    entry: dict[str, Any] = {"id": prompt.id, "kind": prompt.kind}
    if len(prompt.messages) == 1:
        entry["text"] = prompt.messages[0].content
    else:
        entry["messages"] = [message._asdict() for message in prompt.messages]
    if prompt.base_text is not None:
        entry["base_text"] = prompt.base_text
    if prompt.follow_ups:
        entry["follow_ups"] = list(prompt.follow_ups)
    if prompt.branch:
        entry["branch"] = prompt.branch
    return entry


def _list_of_prompts(document: Any, path: Path) -> Any:
    if not isinstance(document, dict):
        return document or []
    key = find_column(document, [["prompts"]], path)
    if key is None:
        raise VoiceswitchError(f"{path} has no list of prompts. Put them under 'prompts:', each starting with '- '.")
    return document[key] or []


def _table_entries(table: TableFile) -> Iterator[_Entry]:
    for chunk in table.chunks():
        if table.suffix in (".csv", ".tsv", ".xlsx"):
            chunk = chunk.map(_tidy)
        for number, row in chunk.to_dict("index").items():
            yield _Entry(table.place(number), row)


def _tidy(cell: Any) -> str:
    """Spaces around a cell and the kind of its line breaks cannot be seen, so they must not change the prompt."""
    return as_text(cell).strip(" ").replace("\r\n", "\n")


def _with_colons_kept(entries: list[_Entry]) -> list[_Entry]:
    """Read YAML's `- Question: who are you?` as one text, unless there is a sign that its start is meant as a key."""
    certain_keys: set[str] = set()
    for entry in entries:
        if isinstance(entry.value, Mapping) and not isinstance(entry.value, KeyOrText):
            certain_keys.update(entry.value)

    resolved = []
    texts = []
    for place, value in entries:
        if isinstance(value, KeyOrText) and value.key not in certain_keys and not _is_spelt_as_key(value.key):
            value = value.text
            texts.append(_Entry(place, value))
        resolved.append(_Entry(place, value))

    if texts:
        first = texts[0]
        others = f", as are {len(texts) - 1:,} more like it" if len(texts) > 1 else ""
        caution(
            f"{first.place}: {first.value[:60]!r} is read as one text, with the words before its colon{others}. "
            "If that is right, put quotes around it. If those words are meant as a key, write 'text:' in their place."
        )
    return resolved


def _is_spelt_as_key(key: str) -> bool:
    """`question` and `prompt text` are keys, and so is a misspelt `txet`. `Question` and `tell me` are prose."""
    if re.fullmatch(r"[a-z][\w-]*", key):
        return True
    return key.islower() and is_called(key, *_NAMES_OF_WORDS)


def _checked(entries: Iterable[_Entry], where: str) -> list[Prompt]:
    """Make a prompt of each entry, and check them as a whole."""
    prompts: list[Prompt] = []
    place_of_id: dict[str, str] = {}
    place_of_kind: dict[str, str] = {}
    for place, value in entries:
        try:
            prompt = _prompt(value, where)
        except VoiceswitchError as error:
            problem = str(error).removeprefix(f"{where}: ")
            raise VoiceswitchError(f"{place}: {problem}") from error
        if prompt.id in place_of_id and prompt.id == default_id(prompt.messages):  # they may part at a follow-up
            prompt = _told_apart(prompt, prompts)
        if prompt.id in place_of_id:
            first = place_of_id[prompt.id].removeprefix(f"{where}, ")
            raise VoiceswitchError(
                f"{place}: the id '{prompt.id}' is used twice, first at {first}. "
                "Remove one, or give each its own id: a prompt with no id is known by its text."
            )
        place_of_id[prompt.id] = place
        place_of_kind.setdefault(prompt.kind, place)
        prompts.append(prompt)
    if not prompts:
        raise VoiceswitchError(f"{where} has no prompts. Add at least one; in a table, under the heading 'prompt'.")

    kinds = Counter(prompt.kind for prompt in prompts)
    for kind, meant in misspelt_kinds(kinds).items():
        caution(f"{place_of_kind[kind]}: '{kind}' is taken as a kind of its own. Did you mean '{meant}'?")
    return prompts


def _told_apart(prompt: Prompt, earlier: list[Prompt]) -> Prompt:
    """A prompt with no id is known by its follow-ups too, where an earlier one has the same opening."""
    first = next(each for each in earlier if each.id == prompt.id)
    if first.follow_ups == prompt.follow_ups:
        return prompt
    return replace(prompt, id=digest(prompt.messages, prompt.follow_ups)[:10])


def _prompt(entry: Any, where: str) -> Prompt:
    if isinstance(entry, Prompt):
        return entry
    if not isinstance(entry, Mapping):
        entry = {"text": entry}
    if "role" in entry and "content" in entry:
        raise VoiceswitchError("This is one message. For a conversation, put its messages in a list of their own.")
    follow_ups, branch, entry = split_follow_ups(entry)
    fields = _fields(entry, where)
    messages = [message._asdict() for message in _messages(fields)]
    kind = _text(fields, "kind").strip() or SELF_REFERENCE
    prompt = Prompt.of(
        messages,
        id=_text(fields, "id").strip(),
        kind=kind_named(kind),
        base_text=_text(fields, "base_text") or None,
    )
    topic = next((as_text(value).strip() for key, value in entry.items() if is_called(key, "topic")), "")
    return replace(prompt, follow_ups=follow_ups, branch=branch, topic=topic or None)


def _fields(entry: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Give the entry's values under our names for them. Other keys are the user's own notes."""
    filled = [key for key, value in entry.items() if not is_blank(value)]
    key_of_field = {}
    for field, names in _FIELDS.items():
        key = find_column(filled, names, where)
        if key:
            key_of_field[field] = key
    if not any(find_column(entry, [[name]], where) for name in _NAMES_OF_WORDS):
        raise VoiceswitchError(
            f"A prompt needs 'text' (or 'prompt') or 'messages', and this has {list(entry)}. "
            "A table needs a header row; in YAML, put quotes around text that holds a colon."
        )

    ignored_keys = [key for key in filled if key not in key_of_field.values()]
    absent_fields = {*_FIELDS, "follow_ups"} - key_of_field.keys()
    for key in ignored_keys:
        nearest = difflib.get_close_matches(plain(key), absent_fields, n=1, cutoff=0.75)
        if nearest:
            caution(f"{where}: '{key}' is ignored. Did you mean '{nearest[0]}'?")
    return {field: native(entry[key]) for field, key in key_of_field.items()}


def _messages(fields: Mapping[str, Any]) -> list[Message]:
    if "text" in fields and "messages" in fields:
        raise VoiceswitchError("A prompt has both a text and messages. Keep one.")
    if "messages" in fields or isinstance(fields.get("text"), list | tuple):
        given = fields.get("messages", fields.get("text"))
        if has_placeholder(given):
            raise VoiceswitchError(
                "An assistant's message has no content. To have the model write it, end the prompt before it, and "
                "give the user's later messages as 'follow_ups'."
            )
        messages = parse_messages(given)
    else:
        messages = [Message("user", _text(fields, "text"))]
    if "system" in fields:
        messages.insert(0, Message("system", _text(fields, "system")))
    return messages


def _text(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, Mapping | list | tuple):
        raise VoiceswitchError(f"'{name}' must be text; got {as_text(value)[:60]}. Put quotes around it.")
    return as_text(value)
