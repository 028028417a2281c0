"""Estimating a direction from a user's own labelled responses, with no sampling."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.job import Reading
from voiceswitch.core.prompt import SELF_REFERENCE, Prompt
from voiceswitch.method.samples import FEWEST_EXAMPLES
from voiceswitch.tables.cells import is_blank, label_value
from voiceswitch.tables.columns import PROMPT, RESPONSE, find_column, named_column
from voiceswitch.tables.messages import content_text
from voiceswitch.tables.table_file import read_table
from voiceswitch.tables.transcripts import read_labelled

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
) -> Direction:
    """The mean activation of the responses that have `label`, minus that of those that do not.

    `examples` is a file or a DataFrame of prompts, responses and a column named `label`, with at least ten responses on
    each side. Rows that are empty, unlabelled or marked `degenerate` are left out. `column` names the responses' column
    if its name is not a usual one. `layer` is the middle one by default.
    """
    from voiceswitch.engine.model import Model

    if not isinstance(model, Model):
        raise VoiceswitchError("fit_direction takes a model from voiceswitch.load(name) or load(model, tokenizer).")
    return fit_examples(model, usable_examples(examples, label, column), label, layer, format, system)


def usable_examples(examples: str | os.PathLike[str] | pd.DataFrame, label: str, column: str | None) -> pd.DataFrame:
    """Each row's `prompt`, `response` and `value`. It needs no model, so that a bad file fails before one is loaded."""
    if not isinstance(examples, str | os.PathLike | pd.DataFrame):
        raise VoiceswitchError(f"The examples must be a file or a DataFrame, not {type(examples).__name__}.")
    source = examples if isinstance(examples, pd.DataFrame) else Path(examples).expanduser()
    rows = _labelled(source, label, column)
    table = source if isinstance(source, pd.DataFrame) else read_table(source)
    marks = find_column(table.columns, [[_DEGENERATE]], "The examples")
    if marks and not find_column([label], [[_DEGENERATE]], label) and not all(map(is_blank, table[marks])):
        broken = _labelled(source, marks, column).query("value == 1")
        rows = rows[~rows["response"].isin(broken["response"])]
    if unprompted := sum(map(is_blank, rows["prompt"])):
        raise VoiceswitchError(
            f"{unprompted:,} of {len(rows):,} labelled responses have no prompt, and a response is read after its "
            "prompt. Give each one in a column named 'prompt'."
        )
    _require_enough(rows["value"].to_numpy() > 0, label)
    return rows


def fit_examples(
    model: "Model", rows: pd.DataFrame, label: str, layer: int | None, format: str, system: str | None
) -> Direction:
    info, layer = model._info, model.layer if layer is None else layer
    if not isinstance(layer, int | np.integer) or not 0 <= layer < info.layers:
        raise VoiceswitchError(f"{info.name or 'This model'} has layers 0 to {info.layers - 1}, not {layer!r}.")
    readings = _readings(model, rows, int(layer), format, system)
    if left_out := len(rows) - len(readings):
        message = f"{left_out:,} examples are left out: they are longer than the model's {info.context:,} tokens."
        warnings.warn(message, VoiceswitchWarning, stacklevel=3)
    has_voice = rows["value"].to_numpy()[list(readings)] > 0
    _require_enough(has_voice, label)
    activations = np.stack([arrays["mean"][0] for arrays in model._read(list(readings.values()))])
    if not np.isfinite(activations).all():
        raise VoiceswitchError(f"Activations overflow in {info.dtype}. Load the model in bfloat16 or float32.")
    vector = stats.difference_of_means(activations, has_voice)
    assert vector is not None  # both sides have examples
    projections = activations @ vector / (np.linalg.norm(vector) or 1)
    absent, present = (round(float(projections[side].mean()), 4) for side in (~has_voice, has_voice))
    if absent == present:
        raise VoiceswitchError(f"The responses with and without '{label}' do not differ. Check that column.")
    facts = {
        "voice": label,
        "estimator": "means",
        "conditions": [format],
        "examples_with": int(has_voice.sum()),
        "examples_without": int((~has_voice).sum()),
        "calibration": [absent, present],
    }
    return Direction(vector, layer, origin={**info.origin(), **facts})


def _readings(model: "Model", rows: pd.DataFrame, layer: int, format: str, system: str | None) -> dict[int, Reading]:
    """By the row's place, for the rows that fit in the model's context."""
    model._render(Prompt.of("Hello"), format, system, 0)  # a fault of the format is no row's
    readings = {}
    for place, (prompt, response) in enumerate(zip(rows["prompt"], rows["response"], strict=True)):
        ids = tuple(model._runner.tokens.encode(response))
        try:
            rendered = model._render(Prompt.of(prompt), format, system, len(ids))
        except VoiceswitchError:
            continue
        readings[place] = Reading(model._info, rendered.ids, ids, "means", layers=(layer,))
    return readings


def _labelled(source: Path | pd.DataFrame, label: str, column: str | None) -> pd.DataFrame:
    if isinstance(source, Path):
        return read_labelled(source, label, column)
    names = list(source.columns)
    responses = named_column(names, column, _FRAME) if column else find_column(names, RESPONSE, _FRAME, "Pass column=.")
    prompts = find_column([name for name in names if name != responses], PROMPT, _FRAME)
    if responses is None or prompts is None:
        raise VoiceswitchError(f"{_FRAME} needs columns named 'prompt' and 'response'. It has {names}.")
    label = named_column(names, label, _FRAME)
    levels = 3 if find_column([label], [[SELF_REFERENCE]], _FRAME) else 2
    rows = [
        (content_text(prompt), content_text(response), value)
        for index, prompt, response, cell in source[[prompts, responses, label]].itertuples(name=None)
        if (value := label_value(cell, label, levels, f"{_FRAME}, row {index}")) is not None and not is_blank(response)
    ]
    return pd.DataFrame(rows, columns=["prompt", "response", "value"])


def _require_enough(has_voice: np.ndarray, label: str) -> None:
    if min(has_voice.sum(), (~has_voice).sum()) < FEWEST_EXAMPLES:
        raise VoiceswitchError(
            f"{has_voice.sum()} of {len(has_voice)} usable responses have '{label}', and a direction needs "
            f"{FEWEST_EXAMPLES} with it and {FEWEST_EXAMPLES} without. Label more examples."
        )
