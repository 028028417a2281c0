"""A run's folder: telling one from any other, and keeping a second writer out."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.store.lock import Taken, has_locks, sole_writer
from voiceswitch.store.run_store import Store, create_store, open_store

DATABASE, STUDY_FILE, RESULTS, DIRECTIONS = "run.db", "study.yaml", "results.json", "directions"
_WRITTEN_ANEW = (RESULTS, DIRECTIONS, "tables", "figures")
_LOCK, _MARKER = ".run.lock", ".run.writer"
_LEFTOVERS = ".*.partial*"  # of a write that was killed
_LITTER = (_LOCK, _MARKER, _LEFTOVERS, ".DS_Store", "Thumbs.db")


def is_run(folder: Path) -> bool:
    return (folder / DATABASE).is_file()


def require_run_or_empty(folder: Path) -> None:
    if not is_run(folder) and not is_empty_or_absent(folder):
        raise VoiceswitchError(f"{folder} exists and is not a run. Give --out a new or empty folder.")


def is_empty_or_absent(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and all(map(_is_litter, folder.iterdir())))


def _is_litter(path: Path) -> bool:
    return any(path.match(pattern) for pattern in _LITTER)


def refuse_reports_place(path: Path, run: Path | None = None) -> None:
    """Keep a user's file out of the places that each report writes anew: in `run`, or else in any run."""
    path = path.expanduser().resolve()
    for folder in [run.resolve()] if run else filter(is_run, path.parents):
        for name in _WRITTEN_ANEW:
            if path.is_relative_to(folder / name):
                raise VoiceswitchError(
                    f"The run writes {folder / name} anew with each report, so {path.name} could be lost. "
                    "Keep that file somewhere else."
                )


def write_directions(folder: Path, directions: Mapping[str, Direction]) -> None:
    """Write each direction under its name, and remove those that the run no longer has."""
    paths = {folder / DIRECTIONS / f"{name}.safetensors": direction for name, direction in directions.items()}
    try:
        # Before writing: where the disk ignores case, a pair that was renamed has the same path as before.
        for stale in set(folder.glob(f"{DIRECTIONS}/*/*.safetensors")) - paths.keys():
            stale.unlink(missing_ok=True)
        for place in (*folder.glob(f"{DIRECTIONS}/*"), folder / DIRECTIONS):
            if place.is_dir() and not any(place.iterdir()):
                place.rmdir()
    except OSError as error:
        raise VoiceswitchError(
            f"Cannot remove the outdated {error.filename}: {error.strerror}. Delete it yourself."
        ) from error
    for path, direction in paths.items():
        direction.save(path)


@contextmanager
def reading_run(folder: Path) -> Iterator[Store]:
    if not is_run(folder):
        raise VoiceswitchError(
            f"{folder} is not a run: it has no {DATABASE}. Give the folder that `voiceswitch run` wrote."
        )
    with open_store(folder / DATABASE) as store:
        yield store


@contextmanager
def writing_run(folder: Path) -> Iterator[Store]:
    """Make the run if need be, and keep other writers out."""
    require_run_or_empty(folder)
    with ExitStack() as locks:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if has_locks(folder):  # elsewhere filelock fails or, if newer, leaves a file that outlives a kill
                locks.enter_context(FileLock(folder / _LOCK, timeout=0))
            require_held = locks.enter_context(sole_writer(folder / _MARKER))
        except (Timeout, Taken) as error:
            which = f" ({error})" if isinstance(error, Taken) else ""
            raise VoiceswitchError(
                f"Another process is writing to {folder}{which}. Wait for it, or use another --out."
            ) from None
        except OSError as error:
            raise VoiceswitchError(
                f"Cannot write to {folder}: {error.strerror}. Choose a folder that you can write to, with --out."
            ) from error
        if not is_run(folder):
            create_store(folder / DATABASE, require_held)
        with open_store(folder / DATABASE, require_held) as store:
            for leftover in filter(Path.is_file, folder.rglob(_LEFTOVERS)):
                leftover.unlink(missing_ok=True)
            yield store
