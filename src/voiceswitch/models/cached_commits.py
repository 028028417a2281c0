"""Which commit a model that the user loaded came from. transformers does not say, but the Hub's cache shows it."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants
from safetensors import safe_open

_COMPARED = 16  # values of each matrix


def cached_commits(network: Any) -> list[str]:
    """The cached commits that hold this model's weights, with the main branch's first."""
    name = network.config.name_or_path
    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    snapshots = sorted({file.parent for file in repository.glob("snapshots/*/*.safetensors")})
    if len(snapshots) > 1:
        weights = dict(network.named_parameters())
        snapshots = [snapshot for snapshot in snapshots if _holds(snapshot, weights)]
    main = repository / "refs" / "main"
    newest = main.read_text() if main.is_file() else ""
    return sorted((snapshot.name for snapshot in snapshots), key=lambda commit: commit != newest)


def _holds(snapshot: Path, weights: dict[str, torch.Tensor]) -> bool:
    """Whether the matrices that have the same name and shape in both start with the same values."""
    compared = False
    for path in snapshot.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            for name in weights.keys() & file.keys():
                ours, stored = weights[name], file.get_slice(name)
                if ours.ndim != 2 or ours.is_meta or list(ours.shape) != stored.get_shape():
                    continue
                if not torch.equal(ours[0, :_COMPARED].cpu(), stored[:1][0, :_COMPARED].to(ours.dtype)):
                    return False
                compared = True
    return compared
