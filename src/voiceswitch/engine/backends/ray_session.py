"""Starting a Ray of our own on the loopback address, or joining the user's cluster."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from voiceswitch.core.errors import VoiceswitchError

_CONNECT_SECONDS = 10


@contextmanager
def connected(ray: Any, address: str) -> Iterator[None]:
    """Be connected to the cluster at HOST:PORT inside a `with` block, or for "auto" to a new one on this machine."""
    with ExitStack() as session:
        options: dict[str, Any] = {"address": address}
        if address == "auto":
            session.enter_context(on_loopback())
            # Counts that are given are not looked up, and Ray asks a cloud's metadata service about TPUs.
            options = {"address": "local", "num_gpus": torch.cuda.device_count(), "resources": {"TPU": 0}}
            options["include_dashboard"] = False
        else:
            _require_listening(address)
        session.callback(_keeping_sigterm()(ray.shutdown))
        try:
            with _keeping_sigterm():
                ray.init(**options, logging_level="error", log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise VoiceswitchError(f"Cannot use Ray at '{address}': {error}") from error
        yield


@contextmanager
def on_loopback() -> Iterator[None]:
    """A Ray that is started in here has the loopback address, and contacts no other. `ray.init` has no such option."""
    with (
        # Single-machine mode, for Ray's processes and for this one. Otherwise Ray replaces a loopback address.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and reporting off, Ray's API server asks metadata services for the cloud's name.
        patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
    ):
        yield


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray would put handlers of its own in place of the caller's: one in Python, and one in C that prints a stack."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with patch("ray._private.utils.set_sigterm_handler"):
            yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _require_listening(address: str) -> None:
    """Ray itself would try for minutes."""
    advice = "Give auto for this machine, or the HOST:PORT that `ray start --head` printed."
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise VoiceswitchError(f"'{address}' is not an address for --ray. {advice}") from None
    except OSError as error:
        raise VoiceswitchError(f"No Ray cluster answers at {address}. {advice}") from error
