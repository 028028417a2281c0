"""llama.cpp's control vectors, which repeng reads and writes too.

Both add the tensor `direction.N` to the output of decoder block N, counted from 0, which is our layer N.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from voiceswitch.core.atomic import replacing
from voiceswitch.core.errors import VoiceswitchError, import_extra

_ARCHITECTURE = "controlvector"
_MODEL_HINT = f"{_ARCHITECTURE}.model_hint"
_ORIGIN = "voiceswitch.origin"
_TENSOR = "direction."
_NO_HINT = "unknown"  # repeng refuses a file without one
_HEAD_BYTES = 1 << 16


def read_control_vector(path: Path) -> tuple[dict[int, np.ndarray], dict[str, Any]]:
    """The vectors by layer, and what the file says of their origin."""
    _refuse_a_model(path)
    gguf = import_extra("gguf", "Reading a control vector")
    try:
        reader = gguf.GGUFReader(path)
        vectors = {int(tensor.name.removeprefix(_TENSOR)): np.array(tensor.data) for tensor in reader.tensors}
        if not vectors or any(vector.dtype.kind != "f" for vector in vectors.values()):
            raise ValueError("it needs tensors of floating-point numbers")
        return vectors, _origin(reader.fields)
    except (ValueError, IndexError, KeyError, TypeError, OverflowError) as error:
        raise VoiceswitchError(
            f"{path} is not a control vector, or is damaged. Write it again with `voiceswitch export`, repeng or "
            "llama-cvector-generator."
        ) from error


def _origin(fields: Mapping[str, Any]) -> dict[str, Any]:
    origin = {}
    if _MODEL_HINT in fields and (hint := fields[_MODEL_HINT].contents()) not in ("", _NO_HINT):
        origin["model_type"] = hint
    if _ORIGIN in fields:
        origin |= json.loads(fields[_ORIGIN].contents() or "{}")
    return origin


def _refuse_a_model(path: Path) -> None:
    """From the start of the file alone, since parsing a model's vocabulary takes many seconds."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES and head.startswith(b"GGUF") and _ARCHITECTURE.encode() not in head:
        raise VoiceswitchError(
            f"{path} is a whole model, not a control vector. To find a direction for it, give `voiceswitch run` the "
            "checkpoint it was made from (a Hub id or a folder of safetensors), then use `voiceswitch export`."
        )


def write_control_vector(path: Path, vectors: Mapping[int, np.ndarray], origin: Mapping[str, Any]) -> None:
    """The origin goes in a key of our own, which other readers ignore."""
    if 0 in vectors:
        raise VoiceswitchError("llama.cpp cannot steer layer 0. Estimate the direction at a later one, with --layer.")
    gguf = import_extra("gguf", "Writing a control vector")
    with replacing(path) as scratch:
        writer = gguf.GGUFWriter(scratch, _ARCHITECTURE)
        try:
            writer.add_string(_MODEL_HINT, origin.get("model_type") or _NO_HINT)
            writer.add_uint32(f"{_ARCHITECTURE}.layer_count", len(vectors))
            writer.add_string(_ORIGIN, json.dumps(dict(origin), sort_keys=True))
            for layer, vector in vectors.items():
                writer.add_tensor(f"{_TENSOR}{layer}", vector)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()
