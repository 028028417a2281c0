"""A direction in a model's activations."""

import hashlib
import json
import math
import numbers
import os
from collections.abc import Mapping
from functools import cached_property, partial
from html import escape
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from voiceswitch.core.atomic import write_file
from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.foreign_vectors import conversion_advice

FORMAT = 1


class Direction:
    """An immutable map from layers to vectors. Layer N is the output of decoder block N, counted from 0.

    `Direction(vector, layer=14)` takes an array or a tensor; `Direction({14: a, 15: b})` takes several.
    `origin` says where it came from: `model`, `commit` and `voice`, where known, and how it was estimated.
    """

    __array_ufunc__ = None  # so that a NumPy scalar times a direction is a direction

    def __init__(self, vectors: Any, layer: int | None = None, *, origin: Mapping[str, Any] | None = None) -> None:
        if isinstance(vectors, Mapping) == (layer is not None):
            raise VoiceswitchError("Give a vector and its layer, as in Direction(v, layer=14), or {layer: vector}.")
        given: Mapping[Any, Any] = vectors if isinstance(vectors, Mapping) else {layer: vectors}
        if not given or not all(isinstance(n, numbers.Integral) and int(n) >= 0 for n in given):
            raise VoiceswitchError(f"A direction's layers are whole numbers from 0; got {list(given)}.")
        self._vectors = {int(n): _frozen_vector(given[n]) for n in sorted(given)}
        if len({len(vector) for vector in self._vectors.values()}) > 1:
            raise VoiceswitchError("A direction's vectors must all have the same length: the model's hidden size.")
        self._origin = _checked_origin(origin or {})

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or one that is sent to another process, is made anew: its arrays would otherwise be writable."""
        return partial(Direction, origin=self._origin), (self._vectors,)

    @property
    def vectors(self) -> Mapping[int, np.ndarray]:
        return MappingProxyType(self._vectors)

    @property
    def origin(self) -> Mapping[str, Any]:
        return MappingProxyType(self._origin)

    @property
    def layer(self) -> int:
        """The layer of a direction that has only one."""
        if len(self._vectors) > 1:
            raise VoiceswitchError(f"This direction has several layers, {list(self._vectors)}. Use .vectors[layer].")
        return next(iter(self._vectors))

    @property
    def vector(self) -> np.ndarray:
        """The vector of a direction that has only one."""
        return self._vectors[self.layer]

    @property
    def width(self) -> int:
        return len(next(iter(self._vectors.values())))

    @property
    def norm(self) -> float:
        return math.hypot(*(float(np.linalg.norm(vector)) for vector in self._vectors.values()))

    def __mul__(self, factor: float) -> "Direction":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        origin = {**self._origin, "strength": float(factor) * self._origin.get("strength", 1.0)}
        return Direction({n: vector * float(factor) for n, vector in self._vectors.items()}, origin=origin)

    __rmul__ = __mul__

    def __neg__(self) -> "Direction":
        return self * -1

    def __add__(self, other: "Direction") -> "Direction":
        if not isinstance(other, Direction):
            return NotImplemented
        models = {part.origin["model"] for part in (self, other) if "model" in part.origin}
        if len(models) > 1 or self.width != other.width:
            raise VoiceswitchError(f"Cannot combine directions of different models: {self!r} and {other!r}.")
        layers = self._vectors.keys() | other._vectors.keys()
        both = {**other._origin, **self._origin}
        return Direction(
            {n: self._vectors.get(n, 0) + other._vectors.get(n, 0) for n in layers},
            origin={key: both[key] for key in ("model", "commit", "model_type") if key in both},
        )

    def __sub__(self, other: "Direction") -> "Direction":
        return self + -other if isinstance(other, Direction) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Direction) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @cached_property
    def _digest(self) -> str:
        return digest({n: vector_digest(vector) for n, vector in self._vectors.items()})

    def __repr__(self) -> str:
        known = "".join(f", {key}={self._origin[key]!r}" for key in ("voice", "model") if key in self._origin)
        return f"Direction(layers={list(self._vectors)}, width={self.width}, norm={self.norm:.4g}{known})"

    def _repr_html_(self) -> str:
        details = {"layers": list(self._vectors), "width": self.width, "norm": f"{self.norm:.4g}", **self._origin}
        rows = "".join(
            f"<tr><th>{escape(key)}</th><td>{escape(str(value))}</td></tr>" for key, value in details.items()
        )
        return f"<table><caption>Direction</caption>{rows}</table>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file."""
        if Path(path).suffix.lower() == ".gguf":
            raise VoiceswitchError("Save as .safetensors, then: voiceswitch export FILE.safetensors --out FILE.gguf")
        tensors = {f"layer.{n}": vector for n, vector in self._vectors.items()}
        header = json.dumps({"format": FORMAT, "origin": self._origin}, sort_keys=True, default=_plain)
        write_file(Path(path).expanduser(), safetensors.numpy.save(tensors, {"voiceswitch": header}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Direction":
        """Read a file that `save` wrote, or a GGUF control vector from llama.cpp or repeng."""
        file = Path(path).expanduser()
        if not file.is_file():
            raise VoiceswitchError(f"There is no file {file}. A run keeps its directions under directions/.")
        if file.suffix.lower() == ".gguf":
            from voiceswitch.core.control_vector import read_control_vector

            vectors, origin = read_control_vector(file)
            return cls(vectors, origin=origin)
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                header = json.loads((stored.metadata() or {})["voiceswitch"])
                if header["format"] <= FORMAT:
                    names = stored.keys()
                    vectors = {int(name.removeprefix("layer.")): stored.get_tensor(name) for name in names}
                    return cls(vectors, origin=header["origin"])
        except (safetensors.SafetensorError, VoiceswitchError, KeyError, ValueError, TypeError, OSError) as error:
            raise VoiceswitchError(
                conversion_advice(file)
                or f"{file} is not a direction file, or is damaged. Use one from a run's directions/ folder; "
                "`voiceswitch report RUN` writes those again."
            ) from error
        raise VoiceswitchError(f"{file} was written by a newer voiceswitch. Upgrade to read it.")


def _checked_origin(origin: Any) -> dict[str, Any]:
    kinds = {"model": str, "strength": numbers.Real}
    if isinstance(origin, Mapping) and all(isinstance(origin[key], kinds[key]) for key in kinds if key in origin):
        return dict(origin)
    raise VoiceswitchError("A direction's origin must be a dict, in which `model` is a name and `strength` a number.")


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise VoiceswitchError(f"A direction's origin cannot be saved with {value!r} in it. Use text and numbers.")
    return value.tolist()


def _frozen_vector(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor, on any device and of any precision
        values = values.detach().float().cpu().numpy()
    try:
        vector = np.array(values, dtype="<f4")
    except (TypeError, ValueError) as error:
        raise VoiceswitchError("A direction's vector must be an array or a tensor of numbers.") from error
    if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
        raise VoiceswitchError(f"A direction's vector must be one row of finite numbers; got shape {vector.shape}.")
    vector.flags.writeable = False
    return vector


def vector_digest(vector: np.ndarray) -> str:
    return hashlib.sha256(vector.tobytes()).hexdigest()


def direction_digest(direction: Direction) -> str:
    """Of its vectors alone."""
    return direction._digest
