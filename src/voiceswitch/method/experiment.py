"""One question that a study asks."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Finding
from voiceswitch.method.parameters import NAME_PATTERN


@dataclass(frozen=True)
class Experiment:
    """A name and two functions. Give it to `Study(experiments=[...])` beside the names of built-in ones.

    `plan(pair)` gives the arms that it needs for one pair of models. It is called again whenever new results have
    come, so a later arm may depend on an earlier one. `findings(pairs)` gives a `Finding`: its section of the report.
    """

    name: str
    plan: Callable[[Any], Iterable[Any]]
    findings: Callable[[Sequence[Any]], Finding]

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(NAME_PATTERN, self.name)):
            raise VoiceswitchError(
                f"An experiment cannot be called {self.name!r}. Use up to 40 small letters, digits and _, starting "
                "with a letter."
            )
        if not (callable(self.plan) and callable(self.findings)):
            raise VoiceswitchError(f"The experiment '{self.name}' needs two functions: plan(pair) and findings(pairs).")
