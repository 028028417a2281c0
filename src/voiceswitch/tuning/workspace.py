"""The folder that `tune` writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.store.folder import is_empty_or_absent, is_run
from voiceswitch.store.run_store import Store

_ASKED = "tune/asked"


@dataclass(frozen=True)
class Workspace:
    path: Path

    @property
    def work(self) -> Path:
        """The responses, labels and training state that a stopped command goes on from."""
        return self.path / "work"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def adapter(self) -> Path:
        return self.path / "adapter"

    def require_usable(self, model: str) -> None:
        """Refuse a folder that holds the input, or anything else that is not ours."""
        source = Path(model).expanduser()
        if source.is_dir() and source.resolve().is_relative_to(self.path):
            raise VoiceswitchError(f"{self.path} holds the model that is to be tuned. Give --out another folder.")
        if source.is_dir() and self.path.is_relative_to(source.resolve()):
            raise VoiceswitchError(f"{self.path} is inside the model that is to be tuned. Give --out another folder.")
        was_just_begun = self.work.is_dir() and is_empty_or_absent(self.work) and len(list(self.path.iterdir())) == 1
        if not (is_run(self.work) or was_just_begun or is_empty_or_absent(self.path)):
            raise VoiceswitchError(
                f"{self.path} exists, and `tune` did not write it. Give --out a new or empty folder."
            )

    def claim(self, store: Store, asked: dict[str, Any]) -> None:
        """Once a checkpoint is written, other settings would replace it, and would use its test a second time."""
        earlier = store.metadata(_ASKED) or asked
        changed = [name for name in asked if earlier.get(name) != asked[name]]
        if changed and self.model.exists():
            raise VoiceswitchError(
                f"{self.path} holds a model that was tuned with other settings ({', '.join(changed)}). "
                "Repeat those, or give --out another folder."
            )
        store.set_metadata({_ASKED: asked})
