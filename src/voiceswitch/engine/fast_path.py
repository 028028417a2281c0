"""Sampling with a batch that stays full and dense: rows leave as they end, and waiting ones take their place."""

from collections.abc import Sequence
from typing import Any

from voiceswitch.core.job import Trial
from voiceswitch.engine.batch import Batch, Listener
from voiceswitch.engine.caches import Cache, choose_cache
from voiceswitch.engine.hooks import hooked
from voiceswitch.engine.scheduler import ROOM, Capacity, Queue

_REFILL_AT = 0.75  # of the rows that last started together; each refill costs a prefill and some copying
# Finished rows ride along until they are a few in a hundred, since kernels are compiled for every new shape.
_SHRINK_AT = 0.96


def sample_fast(
    network: Any, trials: Sequence[Trial], capacity: Capacity, listener: Listener, *, graphs: bool = False
) -> None:
    """Sample the trials with our own cache, and tell the listener of each as it ends. `graphs` are CUDA's."""
    kind = choose_cache(network, graphs)
    for group in kind.split(trials):
        _sample(network, kind, group, capacity, listener)


def _sample(network: Any, kind: type[Cache], trials: Sequence[Trial], capacity: Capacity, listener: Listener) -> None:
    cache = kind(network, trials, capacity)
    queue = Queue(trials, capacity, cache.positions_for)
    batch = Batch(listener, trials, slots=min(len(trials), capacity.most_rows))
    while queue or cache.live:
        cache.admit(queue.admit(cache.live))
        batch.arrange(cache.rows)
        with hooked(network, batch.sites, batch.hook):
            _decode_until_refill(cache, batch, others_wait=bool(queue))


def _decode_until_refill(cache: Cache, batch: Batch, others_wait: bool) -> None:
    """Take up to `ROOM` steps. Stop early once all rows have ended, or enough to make way for those that wait."""
    started = len(batch.rows)
    for _ in range(ROOM):
        batch.advance(cache.decode())
        live = len(cache.live)
        if not live:
            return
        if others_wait and live <= _REFILL_AT * started:
            return
        if live <= _SHRINK_AT * len(batch.rows):
            cache.drop_finished()
            batch.arrange(cache.rows)
