"""Sharing an encoder's work out: windows into batches, and batches among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

import torch

from voiceswitch.judges.bundled.windows import Window

_STEP = 16  # tokens


class Batch(NamedTuple):
    windows: list[Window]
    rows: int  # blank ones make up the number
    tokens: int  # of each row, with its padding


def padded_length(window: Window) -> int:
    return -(-len(window.ids) // _STEP) * _STEP


def fixed_batches(windows: Sequence[Window], tokens: int) -> list[Batch]:
    """Deal windows into batches of about `tokens`, longest first.

    Kernels round differently for different shapes, so a window's own length decides the shape of its batch. Its
    neighbours then cannot change its scores.
    """
    batches = []
    for length, group in groupby(sorted(windows, key=padded_length, reverse=True), padded_length):
        alike = list(group)
        rows = max(1, round(tokens / length))
        batches += [Batch(alike[start : start + rows], rows, length) for start in range(0, len(alike), rows)]
    return batches


def run_side_by_side(work: Callable[[Batch], None], batches: Sequence[Batch]) -> None:
    """Run each batch on one core: work this small keeps several cores waiting for each other."""
    threads = torch.get_num_threads()

    def run_alone(batch: Batch) -> None:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and must not come later
        torch.set_num_threads(1)
        with torch.inference_mode():  # it may write to what its caller made in either mode
            work(batch)

    try:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run_alone, batches))
    finally:
        torch.set_num_threads(threads)
