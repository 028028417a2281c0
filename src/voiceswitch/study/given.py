"""The direction that a user names: one in a file, or a run's."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, get_args

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.method.parameters import StudyMode

if TYPE_CHECKING:
    from voiceswitch.study.run import Run


class Named(NamedTuple):
    direction: Direction
    mode: str  # in which its run measured strengths


def find_direction(source: str | Path, model: str | None = None) -> Named:
    """The direction in a file, or the one that a run steered disclaimers with: this model's, if it has several."""
    path = Path(source).expanduser()
    if not path.is_dir():
        direction = Direction.load(path)
        mode = str(direction.origin.get("mode"))  # an origin may also hold a user's own notes
        return Named(direction, mode if mode in get_args(StudyMode) else "add")
    # A file needs none of these, which take a second to import.
    from voiceswitch.store.folder import DIRECTIONS, reading_run
    from voiceswitch.study.pair_results import given_direction
    from voiceswitch.study.run import open_run

    run = open_run(path)
    if run.study.direction:
        with reading_run(path) as store:
            if store.metadata("given") is not None:
                return Named(given_direction(store), run.study.mode)
    fitted = [direction for name, direction in run.directions.items() if name.endswith("/disclaimer")]
    if not fitted:
        raise VoiceswitchError(f"{source} has no disclaimer direction. {_why_none(run)}")
    own = [direction for direction in fitted if direction.origin["model"].lower() == (model or "").lower()] or fitted
    if len(own) > 1:
        raise VoiceswitchError(f"{source} has directions of several models. Name a file in {path / DIRECTIONS}.")
    return Named(own[0], run.study.mode)


def _why_none(run: "Run") -> str:
    if run.unfinished:
        return f"It is unfinished. {run.unfinished}"
    if "steering" in run.study.experiments and any(pair.steer for pair in run.study.pairs):
        return f"`voiceswitch report {run.path}` says why."
    return "To estimate one, run it again with steering among its experiments, and without `steer: false`."
