"""Which study a user means and where its run goes, and the study file that the run keeps."""

import os
from pathlib import Path
from typing import Any

import yaml

from voiceswitch.core.atomic import write_file
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.store.folder import STUDY_FILE, is_run
from voiceswitch.study.settings import Study, resolved


def study_and_folder(
    study: Study | str | os.PathLike[str] | None, out: str | os.PathLike[str] | None
) -> tuple[Study, Path]:
    """With no study, a run at `out` goes on with its own, and any other folder gets the default one."""
    asked_folder = None if out is None else Path(out).expanduser()
    if study is None and asked_folder and is_run(asked_folder):
        study = asked_folder
    if isinstance(study, str | os.PathLike):
        study, usual_folder = load_study(Path(study).expanduser())
    else:
        study = study or Study()
        usual_folder = _usual_folder(study)
    return _with_absolute_paths(study), asked_folder or usual_folder


def load_study(path: Path, **changes: Any) -> tuple[Study, Path]:
    """The study in a file or in a run's folder, and where its run goes unless told."""
    file = path / STUDY_FILE if path.is_dir() else path
    in_run = file.name == STUDY_FILE and is_run(file.parent)
    if in_run and "preset" in changes and changes["preset"] != Study.load(file).preset:
        raise VoiceswitchError(
            f"{file} fixes every setting, so another preset would change none. To grow this run into that preset, "
            f"name its models again: voiceswitch run MODEL --preset {changes['preset']} --out {file.parent}"
        )
    folder = file.parent if in_run else Path("runs", file.stem)
    return Study.load(file, **changes), folder


def write_study_file(study: Study, folder: Path) -> None:
    """One that says the same already is left alone: it may be this command's input, with the user's comments."""
    settings = resolved(study)
    try:
        unchanged = resolved(Study.load(folder / STUDY_FILE)) == settings
    except VoiceswitchError:
        unchanged = False
    if not unchanged:
        write_file(folder / STUDY_FILE, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=120))


def _usual_folder(study: Study) -> Path:
    name = study.pairs[0].name if len(study.pairs) == 1 else f"{len(study.pairs)}-pairs"
    return Path("runs", f"{name}-{study.preset}")


def _with_absolute_paths(study: Study) -> Study:
    """The same study, in a form that means the same from any working directory."""

    def located(name: str | None) -> str | None:
        folder = Path(name).expanduser() if name else None
        return str(folder.resolve()) if folder and folder.is_dir() else name

    pairs = [pair.model_copy(update={"model": located(pair.model), "base": located(pair.base)}) for pair in study.pairs]
    direction = study.direction and str(Path(study.direction).expanduser().resolve())
    return study.model_copy(update={"pairs": pairs, "direction": direction})
