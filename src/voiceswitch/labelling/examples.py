"""Estimating a direction from a user's own labelled responses, with no sampling."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.job import Done, Reading
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.stage import OpenStage, unshown
from voiceswitch.core.thinking import without_thinking
from voiceswitch.method.samples import FEWEST_EXAMPLES
from voiceswitch.tables.cells import is_blank, label_value
from voiceswitch.tables.columns import PROMPT, RESPONSE, find_column, is_called, label_levels, named_column
from voiceswitch.tables.dialogues import is_templated
from voiceswitch.tables.messages import content_text
from voiceswitch.tables.table_file import read_table
from voiceswitch.tables.transcripts import Choices, read_labelled

if TYPE_CHECKING:
    from voiceswitch.engine.model import Model

_FRAME = "The DataFrame"
_DEGENERATE = "degenerate"


def fit_direction(
    model: "Model",
    examples: str | os.PathLike[str] | pd.DataFrame,
    label: str = "disclaimer",
    *,
    layer: int | None = None,
    format: str = "template",
    system: str | None = None,
    column: str | None = None,
    prompt_column: str | None = None,
) -> Direction:
    """Give the mean activation of the responses that have `label`, minus that of those that do not.

    `examples` is a file or a DataFrame of prompts, responses and a column named `label`, with at least ten responses on
    each side. Rows that are empty, unlabelled or marked `degenerate` are left out. `column` and `prompt_column` name
    those columns if their names are not usual ones. `layer` is the middle one by default.
    """
    from voiceswitch.engine.model import Model

    if not isinstance(model, Model):
        raise VoiceswitchError("fit_direction takes a model from voiceswitch.load(name) or load(model, tokenizer).")
    rows = usable_examples(examples, label, column, prompt_column)
    return fit_examples(model, rows, label, layer, format, system)


def usable_examples(
    examples: str | os.PathLike[str] | pd.DataFrame, label: str, column: str | None, prompt_column: str | None
) -> pd.DataFrame:
    """Give each usable row's `prompt`, `response` and `value`, before a model is loaded for a file that is bad."""
    if not isinstance(examples, str | os.PathLike | pd.DataFrame):
        raise VoiceswitchError(f"The examples must be a file or a DataFrame, not {type(examples).__name__}.")
    source = examples if isinstance(examples, pd.DataFrame) else Path(examples).expanduser()
    choices = Choices([column] if column else [], prompt_column)
    rows = _labelled(source, label, choices)
    degenerate = _degenerate_responses(source, label, choices)
    rows = rows[~rows["response"].isin(degenerate)]

    unprompted = sum(is_blank(prompt) for prompt in rows["prompt"])
    if unprompted:
        raise VoiceswitchError(
            f"{unprompted:,} of {len(rows):,} labelled responses have no prompt, and a response is read after its "
            "prompt. Give each one in a column named 'prompt'."
        )
    _require_enough(rows["value"].to_numpy() > 0, label)
    return rows


def fit_examples(
    model: "Model",
    rows: pd.DataFrame,
    label: str,
    layer: int | None,
    format: str,
    system: str | None,
    progress: OpenStage = unshown,
) -> Direction:
    """Read the rows of `usable_examples` through the model, and take the difference of their mean activations."""
    info = model._info
    if layer is None:
        layer = model.layer
    if not isinstance(layer, int | np.integer) or not 0 <= layer < info.layers:
        raise VoiceswitchError(f"{info.name or 'This model'} has layers 0 to {info.layers - 1}, not {layer!r}.")

    _warn_if_templated(model, rows, format)
    readings = _readings(model, rows, int(layer), format, system)
    left_out = len(rows) - len(readings)
    if left_out:
        message = f"{left_out:,} examples are left out: they are longer than the model's {info.context:,} tokens."
        warnings.warn(message, VoiceswitchWarning, stacklevel=3)
    values = rows["value"].to_numpy()
    has_voice = values[list(readings)] > 0
    _require_enough(has_voice, label)

    activations = _mean_activations(model, list(readings.values()), progress)
    if not np.isfinite(activations).all():
        raise VoiceswitchError(f"Activations overflow in {info.dtype}. Load the model in bfloat16 or float32.")
    vector = stats.difference_of_means(activations, has_voice)
    assert vector is not None  # both sides have examples

    absent = _mean_projection(activations[~has_voice], vector)
    present = _mean_projection(activations[has_voice], vector)
    if absent == present:
        raise VoiceswitchError(f"The responses with and without '{label}' do not differ. Check that column.")
    metadata = {
        "voice": label,
        "estimator": "means",
        "conditions": [format],
        "examples_with": int(has_voice.sum()),
        "examples_without": int((~has_voice).sum()),
        "calibration": [absent, present],
    }
    return Direction(vector, layer, origin={**info.origin(), **metadata})


def _warn_if_templated(model: "Model", rows: pd.DataFrame, format: str) -> None:
    markers = [token for token in model._runner.tokens.tokenizer.get_added_vocab() if token.startswith(("<", "["))]
    templated = sum(is_templated(prompt) or any(marker in prompt for marker in markers) for prompt in rows["prompt"])
    if templated:
        effect = "are put in the template a second time" if format == "template" else "are read as ordinary text"
        warnings.warn(
            f"{templated:,} of {len(rows):,} prompts already hold a chat template's markers, and {effect}. "
            "Name a column of the bare questions with --prompt-column (in Python, prompt_column=).",
            VoiceswitchWarning,
            stacklevel=4,
        )


def _mean_activations(model: "Model", readings: list[Reading], progress: OpenStage) -> np.ndarray:
    found: dict[str, Any] = {}
    with progress(f"Reading through {Path(model._info.name).name}", len(readings), "responses") as reading:

        def deliver(done: Done, tokens: int) -> None:
            found.update(done)
            reading.advance(len(done))

        model._runner.read(readings, deliver)
    return np.stack([found[each.key]["mean"][0] for each in readings])


def _mean_projection(activations: np.ndarray, vector: np.ndarray) -> float:
    length = np.linalg.norm(vector) or 1
    projections = activations @ vector / length
    return round(float(projections.mean()), 4)


def _readings(model: "Model", rows: pd.DataFrame, layer: int, format: str, system: str | None) -> dict[int, Reading]:
    """Plan a reading of each row that fits in the model's context, under the row's position."""
    model._render(Prompt.of("Hello"), format, system, 0)  # so that a fault of the format is not blamed on the rows
    readings = {}
    for position, row in enumerate(rows.itertuples()):
        ids = tuple(model._runner.tokens.encode(row.response))
        try:
            rendered = model._render(Prompt.of(row.prompt), format, system, len(ids))
        except VoiceswitchError:
            continue
        readings[position] = Reading(model._info, rendered.ids, ids, "means", layers=(layer,))
    return readings


def _degenerate_responses(source: Path | pd.DataFrame, label: str, choices: Choices) -> list[str]:
    """List the responses that are marked as degenerate, unless that is the very label to fit."""
    table = source if isinstance(source, pd.DataFrame) else read_table(source)
    marks = find_column(table.columns, [[_DEGENERATE]], "The examples")
    if not marks or is_called(label, _DEGENERATE) or all(map(is_blank, table[marks])):
        return []
    marked = _labelled(source, marks, choices)
    return list(marked.loc[marked["value"] == 1, "response"])


def _labelled(source: Path | pd.DataFrame, label: str, choices: Choices) -> pd.DataFrame:
    """Give the `prompt`, `response` and `value` of each row that has both a response and this label."""
    if isinstance(source, Path):
        return read_labelled(source, label, choices)
    names = list(source.columns)
    column = next(iter(choices.columns), None)
    responses = named_column(names, column, _FRAME) if column else find_column(names, RESPONSE, _FRAME, "Pass column=.")
    others = [name for name in names if name != responses]
    asked = choices.prompt_column
    prompts = named_column(others, asked, _FRAME) if asked else find_column(others, PROMPT, _FRAME)
    if responses is None or prompts is None:
        raise VoiceswitchError(f"{_FRAME} needs columns named 'prompt' and 'response'. It has {names}.")
    label_column = named_column(names, label, _FRAME)
    levels = label_levels(label_column)

    rows = []
    for index, prompt, response, cell in source[[prompts, responses, label_column]].itertuples(name=None):
        value = label_value(cell, label_column, levels, f"{_FRAME}, row {index}")
        if value is not None and (answer := without_thinking(content_text(response))).strip():
            rows.append((content_text(prompt), answer, value))
    return pd.DataFrame(rows, columns=["prompt", "response", "value"])


def _require_enough(has_voice: np.ndarray, label: str) -> None:
    if min(has_voice.sum(), (~has_voice).sum()) < FEWEST_EXAMPLES:
        raise VoiceswitchError(
            f"{has_voice.sum()} of {len(has_voice)} usable responses have '{label}', and a direction needs "
            f"{FEWEST_EXAMPLES} with it and {FEWEST_EXAMPLES} without. Label more examples."
        )
