"""The fixed-shape cache with its steps replayed as CUDA graphs, which spares the host over a thousand calls in each."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch

from voiceswitch.core.job import Trial
from voiceswitch.engine.caches.fixed_shape import FixedShapeCache
from voiceswitch.engine.hooks import input_device
from voiceswitch.engine.scheduler import Capacity
from voiceswitch.models.hardware import is_out_of_memory


class CannotCapture(Exception):
    """Why the model's steps cannot be replayed. A step may be half done, so the unfinished rows must start again."""


class CapturedCache(FixedShapeCache):
    """The first step of each shape runs as usual, and is then captured. Later steps of that shape are replays.

    A replay runs no Python. Whatever the hooks do must go through buffers, as it does in `Batch`.
    """

    def __init__(self, network: Any, trials: Sequence[Trial], capacity: Capacity) -> None:
        if any(module._forward_hooks or module._forward_pre_hooks for module in network.modules()):
            raise CannotCapture("it has hooks of its own, which a replay would not call")
        super().__init__(network, trials, capacity)
        self._graphs: dict[tuple[int, int], torch.cuda.CUDAGraph] = {}
        # A step leaves nothing in its working memory, so all graphs can share that, and be replayed in any order.
        self._pool = torch.cuda.graph_pool_handle()

    def _step(self, rows: int, length: int) -> None:
        if (rows, length) in self._graphs:
            self._graphs[rows, length].replay()
            return
        try:
            self._graphs[rows, length] = self._run_and_capture(partial(super()._step, rows, length))
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            first_line = str(error).strip().partition("\n")[0]
            raise CannotCapture(f"its step cannot be captured ({first_line})") from error

    def _run_and_capture(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """The step takes effect once, since capturing only records. Running it first also warms its kernels up."""
        device = input_device(self._network)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device), _on_side_stream(device) as stream:
            # A wait would break the capture, and a broken capture can leave PyTorch unfit for more work.
            with _no_waiting():
                step()
            with torch.cuda.graph(graph, pool=self._pool, stream=stream, capture_error_mode="thread_local"):
                step()
        return graph


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be captured. One other is enough, and each would hold a workspace for cuBLAS."""
    return torch.cuda.Stream(device)


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[torch.cuda.Stream]:
    """What a `with` block queues comes after all earlier work on the device, and before all later work."""
    usual, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(usual)
    try:
        with torch.cuda.stream(side):
            yield side
    finally:
        usual.wait_stream(side)


@contextmanager
def _no_waiting() -> Iterator[None]:
    """Inside a `with` block, a call that would make the host wait for the device raises an error."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the feature is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
