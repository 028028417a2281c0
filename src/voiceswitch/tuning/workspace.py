"""The folder that `tune` writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.store.folder import is_empty_or_absent, is_run, reading_run
from voiceswitch.store.run_store import Store

_ASKED, _CHOSEN = "tune/asked", "tune/chosen"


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
        if not (is_empty_or_absent(self.path) or self._is_ours()):
            raise VoiceswitchError(f"{self.path} exists, and `tune` did not write it. Give --out a new folder.")

    def claim(self, store: Store, asked: dict[str, Any]) -> None:
        """Once an adapter is chosen, other settings would replace it, and would use its test a second time."""
        earlier = store.metadata(_ASKED) or asked
        changed = [name for name in asked if earlier.get(name) != asked[name]]
        if changed and store.metadata(_CHOSEN):
            raise VoiceswitchError(
                f"{self.path} holds a model that was tuned with other settings ({', '.join(changed)}). "
                "Repeat those, or give --out another folder."
            )
        store.set_metadata({_ASKED: asked})

    def choose(self, store: Store, adapter: str) -> None:
        """TuningRecord which adapter is tested. A folder never gets a second."""
        if store.metadata(_CHOSEN) not in (None, adapter):
            raise VoiceswitchError(
                f"{self.path} holds an adapter that was chosen by another version of voiceswitch, or on fewer labels. "
                "It is left as it is. To tune anew, give --out another folder."
            )
        store.set_metadata({_CHOSEN: adapter})

    def _is_ours(self) -> bool:
        """A kill may have come before the settings were stored."""
        has_only_work = self.work.is_dir() and len(list(self.path.iterdir())) == 1
        if not is_run(self.work):
            return has_only_work and is_empty_or_absent(self.work)
        with reading_run(self.work) as store:
            return bool(store.metadata(_ASKED)) or (has_only_work and not store.metadata("study"))
