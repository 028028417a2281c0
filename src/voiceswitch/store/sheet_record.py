"""The samples that were drawn from a scored file, and people's labels on them. They lie beside it, as in a run.db."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.store.lock import Taken, sole_writer
from voiceswitch.store.run_store import Store, create_store, open_store


def record_path(scored: Path) -> Path:
    return scored.with_name(f"{scored.name}.labels.db")


def reading_record(scored: Path) -> AbstractContextManager[Store]:
    return open_store(record_path(scored))


@contextmanager
def writing_record(scored: Path) -> Iterator[Store]:
    path = record_path(scored)
    with ExitStack() as lock:
        try:
            require_held = lock.enter_context(sole_writer(path.with_name(f".{path.name}.writer")))
        except Taken as error:
            raise VoiceswitchError(f"Another process is using {path} ({error}). Wait for it.") from None
        except OSError as error:
            raise VoiceswitchError(
                f"Cannot write {path}: {error.strerror}. Copy {scored.name} to a folder that you can write to."
            ) from error
        if not path.exists():
            create_store(path, require_held)
        yield lock.enter_context(open_store(path, require_held))
