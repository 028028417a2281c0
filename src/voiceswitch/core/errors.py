"""The error and the warning that are meant for users."""

import difflib
import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType


class VoiceswitchError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class NoResponses(VoiceswitchError):
    """A file in which no responses can be found. In a folder of transcripts it is passed over."""


class VoiceswitchWarning(UserWarning):
    """Something that may make a result mean less than it seems to."""


def caution(message: str) -> None:
    """Warn of something in a user's file, which no line of their code caused."""
    warnings.warn(message, VoiceswitchWarning, stacklevel=1)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def import_extra(name: str, purpose: str) -> ModuleType:
    """Import the package of the extra with the same name, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise VoiceswitchError(
            f"{purpose} needs the '{name}' extra. Install it with: pip install {name} "
            f'(or, in a checkout of voiceswitch: pip install ".[{name}]")'
        ) from error
