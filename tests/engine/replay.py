"""A stand-in for CUDA graphs on the CPU, with the traits that matter to code that is captured.

A capture has no effect, and refuses to read a value to the host. A replay repeats the recorded operators on the same
memory, and runs no hook or other Python of the model. It cannot show what CUDA itself would refuse.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from voiceswitch.engine import graphs

HOST_READS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


class Graph:
    def __init__(self):
        self.calls = []

    def replay(self):
        for operator, args, kwargs, outputs in self.calls:
            for output, fresh in zip(outputs, _tensors(operator(*args, **kwargs)), strict=True):
                if output.data_ptr() != fresh.data_ptr():  # neither a view nor done in place
                    output.copy_(fresh)


class _Recording(TorchDispatchMode):
    def __init__(self, graph):
        super().__init__()
        self.graph = graph
        self.overwritten = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operator is torch.ops.aten.lift_fresh.default and args[0].ndim:
            raise RuntimeError("a copy from the host during a capture")
        if operator._schema.is_mutable:
            self.overwritten.append((args[0], args[0].clone()))
        result = operator(*args, **kwargs)
        self.graph.calls.append(
            (operator, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs)), _tensors(result))
        )
        return result


class _NoHostReads(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "__name__", "") in HOST_READS:
            raise RuntimeError("called a synchronizing CUDA operation")
        return function(*args, **kwargs or {})


def _tensors(result):
    return [leaf.detach() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


@contextmanager
def _capture(graph, pool, stream, capture_error_mode):
    with _NoHostReads(), _Recording(graph) as recording:
        yield
    for tensor, before in reversed(recording.overwritten):
        tensor.copy_(before)


@contextmanager
def graphs_on(device):
    """Ask for CUDA graphs. They are real on "cuda", and the stand-in on "cpu"."""
    stand_ins = {
        "CUDAGraph": Graph,
        "graph": _capture,
        "graph_pool_handle": object,
        "Stream": lambda _: Mock(),
        "current_stream": lambda _: Mock(),
        "stream": nullcontext,
        "device": nullcontext,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda _: None,
    }
    with ExitStack() as patches:
        patches.enter_context(patch.dict("os.environ", {graphs.SWITCH: "1"}))
        if device == "cpu":
            # Only the captured cache sees these, so that transformers does not take this for a GPU.
            as_it_sees_torch = Mock(cuda=Mock(spec=list(stand_ins), **stand_ins))
            patches.enter_context(patch("voiceswitch.engine.caches.captured.torch", as_it_sees_torch))
            patches.enter_context(patch.object(graphs, "runs_on_one_cuda_device", lambda _: True))
        yield
