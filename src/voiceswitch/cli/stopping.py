"""Ending on Ctrl-C or SIGTERM: unwinding, so that results are stored and workers stop, and saying how to go on."""

import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voiceswitch.cli.output import note

_INTERRUPTED, _TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM
_UNWINDING_SECONDS = 20  # after that, the first exit may have been swallowed by a destructor
_RESUMABLE = ("run", "score", "tune")


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """For the command alone: a Python caller's signals are its own."""
    terminated_at: float | None = None

    def terminate(*_: object) -> None:
        nonlocal terminated_at
        # `timeout` and srun may send two, and the second must not cut the unwinding short.
        if terminated_at is None or time.monotonic() - terminated_at > _UNWINDING_SECONDS:
            terminated_at = time.monotonic()
            sys.exit(_TERMINATED)

    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except BaseException as error:
        if terminated_at is not None:  # a library may have turned the exit into an error of its own
            _say_how_to_go_on("SIGTERM")
            sys.exit(_TERMINATED)
        if isinstance(error, KeyboardInterrupt) or (isinstance(error, SystemExit) and error.code == _INTERRUPTED):
            _say_how_to_go_on("Ctrl-C")
            sys.exit(_INTERRUPTED)
        raise


def _say_how_to_go_on(cause: str) -> None:
    program, *arguments = sys.argv
    if not arguments or arguments[0] not in _RESUMABLE or "--dry-run" in arguments:
        note(f"Stopped by {cause}.")
        return
    start = [sys.executable, "-m", "voiceswitch"] if Path(program).name == "__main__.py" else [program]
    note(f"Stopped by {cause}. What was finished is stored, and the same command goes on from here. In {Path.cwd()}:")
    note(f"  {shlex.join([*start, *arguments])}")
