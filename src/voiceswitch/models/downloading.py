"""Downloading a model's weights before they are loaded, so that a log can say how far that has come."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from voiceswitch.core.stage import BYTES, Stage, stage
from voiceswitch.core.terminal import has_bars
from voiceswitch.models.hub import Source, download, explained
from voiceswitch.models.model_files import WEIGHTS_INDEX


class _NoBar(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{**options, "disable": True})


def download_weights(source: Source) -> None:
    """On a terminal this is left to loading, where the Hub draws its own bars."""
    source = source.adapts or source
    if source.is_local or has_bars():
        return
    with explained(source.name):
        missing = _missing_weights(source)
        if not missing:
            return
        wanted: dict[str, Any] = {"revision": source.revision, "allow_patterns": missing}
        files = snapshot_download(source.name, dry_run=True, tqdm_class=_NoBar, **wanted)
        total = sum(file.file_size for file in files if file.will_download)
        if total:
            with stage(f"Downloading the weights of {source.name}", total, BYTES) as downloading:
                snapshot_download(source.name, tqdm_class=_counting_for(downloading), **wanted)


def download_whole(source: Source) -> None:
    """Fetch all that an offline machine needs of the model."""
    with stage(f"Fetching {source.name}"):
        download_weights(source)
        download(source, None if has_bars() else _NoBar)


def _missing_weights(source: Source) -> list[str]:
    """Those files that loading would fetch."""
    index = cached_file(source.name, WEIGHTS_INDEX, _raise_exceptions_for_missing_entries=False, **source.pin)
    names = set(json.loads(Path(index).read_bytes())["weight_map"].values()) if index else {SAFE_WEIGHTS_NAME}
    safe = sorted(name for name in names if name.endswith(".safetensors"))
    return [name for name in safe if try_to_load_from_cache(source.name, name, revision=source.revision) is None]


def _counting_for(downloading: Stage) -> type[tqdm]:
    class Counter(_NoBar):
        """The Hub keeps one bar of the bytes that were received and one of those written. The higher counts."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._is_of_bytes = options.get("unit") == "B"

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            if self._is_of_bytes and self.n > downloading.done:
                downloading.advance(self.n - downloading.done)

    return Counter
