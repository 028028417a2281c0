"""Which prompts start alike. A shared prefix is a run of first tokens, such as a system prompt, that several have."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Trial
from voiceswitch.core.spans import common_length

_MOST_FORKS = 50  # followed one below the other; conversations that extend each other can fork without end


class Prefix(NamedTuple):
    """Equal prefixes have equal caches. In sorted order, those that start alike are neighbours."""

    changes: str  # the keys of the intervention and the knockout that touch these tokens, if any
    ids: tuple[int, ...]


NO_PREFIX = Prefix("", ())
Gain = Callable[[int, list[Prefix]], float]  # what it is worth that these prefixes share so many first tokens


def prefix_of(trial: Trial) -> Prefix:
    """All but the last prompt token, which is fed like a sampled one and steered like one."""
    changes = filter(None, [on_whole_prompt(trial), trial.knockout])
    return Prefix("".join(change.key for change in changes), trial.prompt.ids[:-1])


def on_whole_prompt(trial: Trial) -> Intervention | None:
    """The trial's intervention, if it acts before the prompt's last token too."""
    return trial.intervention if trial.intervention and trial.intervention.positions == "all" else None


def choose_shared(prefixes: Iterable[Prefix], gain: Gain) -> dict[Prefix, Prefix]:
    """Choose the shared prefixes with the most gain in all, and give each under the prefixes that start with it."""
    chosen: dict[Prefix, Prefix] = {}
    for _, alike in groupby(sorted(prefixes), key=lambda prefix: prefix.changes):
        chosen |= _best_choice(list(alike), gain, forks=0).shared
    return chosen


class _Choice(NamedTuple):
    gain: float
    shared: dict[Prefix, Prefix]


def _best_choice(prefixes: list[Prefix], gain: Gain, forks: int) -> _Choice:
    """Share what all these sorted prefixes have in common, or something longer within each branch, or nothing."""
    common = _common_start(prefixes[0], prefixes[-1])  # what these two share, all between them do
    length = len(common.ids)
    gain_below = 0.0
    shared_below: dict[Prefix, Prefix] = {}
    if len(prefixes) > 1 and forks < _MOST_FORKS:
        for _, branch in groupby(prefixes, key=lambda prefix: prefix.ids[length : length + 1]):
            choice = _best_choice(list(branch), gain, forks + 1)
            gain_below += choice.gain
            shared_below |= choice.shared
    gain_here = gain(length, prefixes)
    if gain_here > gain_below:
        return _Choice(gain_here, dict.fromkeys(prefixes, common))
    return _Choice(gain_below, shared_below)


def _common_start(first: Prefix, second: Prefix) -> Prefix:
    return Prefix(first.changes, first.ids[: common_length(first.ids, second.ids)])
