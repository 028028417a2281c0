"""Which openings are worth holding once. A stem is a run of first tokens, such as a system prompt, that rows share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from voiceswitch.core.job import Trial


class Prefix(NamedTuple):
    """Equal prefixes have equal caches."""

    ids: tuple[int, ...]
    steer: str  # the key of an intervention that touches them, if any


NO_STEM = Prefix((), "")
# What a stem costs at each step, in positions read: for its group of rows, and for each row.
_COST, _COST_PER_ROW = 3000, 40
_MOST_FORKS = 50  # followed one below the other; conversations that extend each other can fork without end


def prefix_of(trial: Trial) -> Prefix:
    """All but the last prompt token, which is fed like a sampled one and steered like one."""
    if trial.intervention and trial.intervention.positions == "all":
        return Prefix(trial.prompt.ids[:-1], trial.intervention.key)
    return Prefix(trial.prompt.ids[:-1], "")


def shared_start(prefixes: Sequence[Prefix]) -> Prefix:
    first, last = min(prefixes), max(prefixes)  # what these two share, all do
    if any(prefix.steer != first.steer for prefix in prefixes):
        return NO_STEM
    depth = sum(1 for _ in takewhile(lambda ids: ids[0] == ids[1], zip(first.ids, last.ids, strict=False)))
    return Prefix(first.ids[:depth], first.steer)


def choose_stems(trials: Iterable[Trial], batch_rows: int) -> dict[Prefix, Prefix]:
    """The stems that spare the most reading, by the prefixes that start with them."""
    rows = Counter(map(prefix_of, trials))

    def best(prefixes: list[Prefix], forks: int) -> tuple[float, dict[Prefix, Prefix]]:
        stem, count = shared_start(prefixes), sum(rows[prefix] for prefix in prefixes)
        depth = len(stem.ids)
        spared = count * (depth - _COST_PER_ROW) - (_COST + depth) * max(1, count / batch_rows)
        below = [best(branch, forks + 1) for branch in _branches(prefixes, depth) if forks < _MOST_FORKS]
        if spared > (spared_below := sum(gain for gain, _ in below)):
            return spared, dict.fromkeys(prefixes, stem)
        return spared_below, dict(item for _, stems in below for item in stems.items())

    by_steer = groupby(sorted(rows, key=lambda prefix: (prefix.steer, prefix.ids)), key=lambda prefix: prefix.steer)
    return {prefix: stem for _, alike in by_steer for prefix, stem in best(list(alike), 0)[1].items()}


def _branches(prefixes: list[Prefix], depth: int) -> Iterator[list[Prefix]]:
    if len(prefixes) > 1:
        yield from (list(branch) for _, branch in groupby(prefixes, key=lambda prefix: prefix.ids[depth : depth + 1]))
