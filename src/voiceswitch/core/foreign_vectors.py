"""Files in which other tools keep a vector. They name no layer, so the user is shown how to make a direction of one."""

from pathlib import Path

import safetensors

_PICKLED = (".pt", ".pth", ".bin", ".pkl", ".pickle")
SUFFIXES = (*_PICKLED, ".npy", ".npz")


def conversion_advice(file: Path) -> str | None:
    """What to do with the file, or None if it is not of such a kind. Nothing is unpickled."""
    reading = _reading(file)
    if reading is None:
        return None
    return (
        f"{file} holds a bare array, which does not say what layer it is for. Make a direction of it in Python:\n"
        f"  array = {reading}\n"
        '  vs.Direction(array, layer=N).save("direction.safetensors")\n'
        "Layer N is the output of decoder block N, counted from 0. If there is a row for each layer, give one row. "
        "A persona vector's first row is the embeddings', so its row N is layer N - 1: "
        "vs.Direction(array[N], layer=N - 1)."
    )


def _reading(file: Path) -> str | None:
    """The Python that reads the array."""
    suffix, path = file.suffix.lower(), repr(str(file))
    if suffix == ".npy":
        return f"numpy.load({path})"
    if suffix == ".npz":
        return f"numpy.load({path})[NAME]"
    if suffix in _PICKLED:
        return f'torch.load({path}, map_location="cpu", weights_only=True)'
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            names, header = stored.keys(), stored.metadata() or {}
    except (safetensors.SafetensorError, OSError):
        return None
    if not names or "voiceswitch" in header or all(name.startswith("layer.") for name in names):
        return None  # one of ours
    return f"safetensors.torch.load_file({path})[{names[0]!r}]"
