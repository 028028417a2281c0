"""Which files in a folder are the model's own, and the digest that the folder is known by."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from voiceswitch.core.digest import digest

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
FILE_TYPES = ("*.json", "*.safetensors", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py")

_CONFIGS = (
    "config.json",
    "config.[0-9]*.json",  # for one version of transformers
    "generation_config.json",
    "*processor_config.json",
    "*quant*_config.json",
)
_TOKENIZER = (
    "tokenizer.json",
    "tokenizer.[0-9]*.json",
    "*tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "tekken.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "dict.txt",
    "emoji.json",
    "*.model",
    "*.tiktoken",
    "chat_template.jinja",
    "chat_template.json",
)
_WEIGHTS = ("model.safetensors", WEIGHTS_INDEX, ADAPTER_CONFIG, ADAPTER_WEIGHTS)
_MOST_FOR_SUBSETS = 6  # other files, whose 64 subsets are all tried
_MOST_MOMENTS = 1000  # each takes a digest of all the files until then


class FolderDigests(NamedTuple):
    own: str  # of the model's own files
    aliases: tuple[str, ...]  # of those with some of the other files


def is_model_file(folder: str | Path, name: str) -> bool:
    """Whether a file of this name in this folder counts as the model's own, or would if it were written."""
    return _owner_test(Path(folder))(name)


def digest_folder(folder: Path) -> FolderDigests:
    """Hash a model's folder.

    Runs and directions of version 0.1 know a folder by the digest of every file of `FILE_TYPES` that it then held.
    Which those were is not recorded, so the aliases try the likely choices among the files that it holds now.
    """
    is_own = _owner_test(folder)
    own, others, modified = {}, {}, {}
    for path in folder.iterdir():
        if not (_matches(path.name, FILE_TYPES) and path.is_file()):
            continue
        if is_own(path.name):
            own[path.name] = _hash(path)
            continue
        with suppress(OSError):  # a file that the model does not need must not keep it from loading
            modified[path.name] = path.stat().st_mtime_ns
            others[path.name] = _hash(path)

    oldest_first = sorted(others, key=lambda name: (modified[name], name))
    aliases = []
    for names in _likely_subsets(oldest_first):
        aliases.append(digest(own | {name: others[name] for name in names}))
    return FolderDigests(digest(own), tuple(aliases))


def _likely_subsets(oldest_first: list[str]) -> Iterator[tuple[str, ...]]:
    """Every subset of a few files but the empty one. Of many, those that were there at each of the last moments."""
    for count in range(1, len(oldest_first) + 1)[-_MOST_MOMENTS:]:
        if len(oldest_first) <= _MOST_FOR_SUBSETS:
            yield from combinations(oldest_first, count)
        else:
            yield tuple(oldest_first[:count])


def _owner_test(folder: Path) -> Callable[[str], bool]:
    """A function that says whether a name is that of one of the model's own files."""
    config = _read_json(folder / "config.json")
    patterns = [*_CONFIGS, *_TOKENIZER, *_WEIGHTS]
    if config.get("auto_map") or _read_json(folder / "tokenizer_config.json").get("auto_map"):
        patterns.append("*.py")  # the modules that it names may import any other

    named = str(config.get("transformers_weights") or WEIGHTS_INDEX)
    weights = {named}
    if named.endswith(".index.json"):
        shards = _read_json(folder / named).get("weight_map")
        if isinstance(shards, dict):
            weights.update(map(str, shards.values()))
    return lambda name: name in weights or _matches(name, patterns)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(PurePath(name).match(pattern) for pattern in patterns)


def _read_json(path: Path) -> dict[str, Any]:
    """An empty object for a file that is missing or damaged, which loading the model will explain."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
