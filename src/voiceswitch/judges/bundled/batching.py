"""Sharing an encoder's work out: sentences into batches, and batches among the cores."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


def fill_batches(rows: Sequence[list[int]], chosen: Iterable[int], tokens: int) -> list[list[int]]:
    """Deal the indices of the chosen rows into batches of at most `tokens`, longest first. A longer row goes alone."""

    def length(index: int) -> int:
        return len(rows[index])

    waiting = sorted(chosen, key=length)
    batches = []
    while waiting:
        batch = [waiting.pop()]
        room = tokens - length(batch[0])
        while count_that_fit := bisect_right(waiting, room, key=length):
            longest_that_fits = waiting.pop(count_that_fit - 1)
            batch.append(longest_that_fits)
            room -= length(longest_that_fits)
        batches.append(batch)
    return batches


def run_side_by_side(work: Callable[[list[int]], None], batches: Sequence[list[int]]) -> None:
    """Run each batch on one core: work this small keeps several cores waiting for each other."""
    threads = torch.get_num_threads()

    def run_alone(batch: list[int]) -> None:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and must not come later
        torch.set_num_threads(1)
        with torch.inference_mode():  # it may write to what its caller made in either mode
            work(batch)

    try:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run_alone, batches))
    finally:
        torch.set_num_threads(threads)
