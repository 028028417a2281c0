"""The responses of a scored file that its page holds: all of them, or as many as still open quickly."""

from collections import Counter
from typing import Any
from zlib import crc32

import pandas as pd

from voiceswitch.core.label import LABELS
from voiceswitch.labelling.grouping import ReplyPlace, group_name, groups_of
from voiceswitch.labelling.scored_file import ScoredFile
from voiceswitch.tables.cells import as_text
from voiceswitch.tables.columns import SOURCE

MOST_RESPONSES = 10_000
MOST_CHARACTERS = 20_000_000
_MOST_PROMPTS_LISTED = 500
_ENOUGH_UNITS = 1_000  # to draw by prompt, which keeps the groups' responses to it together
_NAMING = (SOURCE, "id", "custom_id", "doc_id", "conversation_id", "title", "name", "sample", "epoch")


def share_shown(replies: int, characters: int) -> float:
    return min(1, MOST_RESPONSES / max(1, replies), MOST_CHARACTERS / max(1, characters))


def browser_rows(scored: ScoredFile, share: float, units: int) -> pd.DataFrame:
    """About this share of the conversations, each whole. `units` is how many prompts the file has."""
    rows: list[dict[str, Any]] = []
    prompt_numbers: dict[object, int] = {}
    repetitions: Counter[object] = Counter()
    last, conversations, is_drawn = ReplyPlace(0, None), 0, False
    for chunk, labels, places in scored.chunks():
        groups = groups_of(chunk.rows, scored.by)
        for position, place in enumerate(places):
            if place is None:
                continue
            goes_on = place.unit == last.unit and (place.turn or 0) > (last.turn or float("inf"))
            last = place
            if not goes_on:
                conversations += 1
                is_drawn = _chance(place.unit if units >= _ENOUGH_UNITS else conversations) < share
            if not is_drawn:
                continue
            prompt, response, group = chunk.prompts[position], chunk.responses[position], groups[position]
            number = prompt_numbers.setdefault(prompt or place.unit, len(prompt_numbers) + 1)
            repetitions[group, number, place.turn] += 1
            row = {"key": str(len(rows)), "prompt": prompt, "response": response, "prompt_id": number}
            row |= {"arm": group_name(group), "turn": place.turn, "rep": repetitions[group, number, place.turn]}
            row |= {f"group_{index}": value for index, value in enumerate(group)} | {"goes_on": goes_on}
            cells = dict(zip(chunk.rows.columns, chunk.rows.iloc[position], strict=True))
            rows.append(
                row
                | _origin(cells, chunk.rows.index[position])
                | _labels(scored, labels.iloc[position], cells, response)
            )

    table = pd.DataFrame(rows, dtype=object)
    filters = {f"group_{index}": name for index, name in enumerate(scored.by) if name != "turn"}
    if len(prompt_numbers) <= _MOST_PROMPTS_LISTED and any(row["prompt"] for row in rows):
        filters["prompt_id"] = "Prompt"
    table.attrs["filters"] = filters | {"turn": "Turn"}
    return table


def _chance(number: int) -> float:
    return crc32(str(number * 2654435761).encode()) / 2**32


def _origin(cells: dict[str, Any], number: int) -> dict[str, str]:
    names = [f"{name} {text[:80]}" for name in _NAMING if (text := as_text(cells.get(name)))]
    return {"origin": " · ".join(names) or f"row {number:,}"}


def _labels(scored: ScoredFile, values: pd.Series, cells: dict[str, Any], response: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in LABELS:
        column = scored.label_columns.get(name, name)
        found[name] = None if pd.isna(values[name]) else int(values[name])
        sentence = as_text(cells.get(f"{column}_sentence"))
        start = response.find(sentence) if sentence else -1
        found[f"{name}_start"], found[f"{name}_end"] = (start, start + len(sentence)) if start >= 0 else (None, None)
    return found
