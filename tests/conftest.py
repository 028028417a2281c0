import gc
import signal

import pytest
import torch


@pytest.fixture(autouse=True, scope="session")
def without_apple_gpu():
    """Many tests run in float64, which it lacks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends.mps, "is_available", lambda: False)
        yield


@pytest.fixture(autouse=True, scope="session")
def with_ctrl_c():
    """A shell's background job ignores it, and so would the processes that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def with_quick_collections():
    """Or each model's release walks through all that torch, transformers and earlier tests have left in memory."""
    gc.collect()
    gc.freeze()
