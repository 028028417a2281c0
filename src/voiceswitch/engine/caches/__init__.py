"""Where the fast path keeps keys and values. There are two caches, and the choice between them is made here."""

from typing import Any

from voiceswitch.engine.caches.captured import CapturedCache
from voiceswitch.engine.caches.fixed_shape import FixedShapeCache
from voiceswitch.engine.caches.in_place import InPlaceCache
from voiceswitch.engine.caches.kv_cache import Cache
from voiceswitch.models.hardware import runs_on_x86

__all__ = ["Cache", "choose_cache"]


def choose_cache(network: Any, graphs: bool = False) -> type[Cache]:
    """An x86 processor is slowed by padding and by copies. An accelerator is slowed by many calls and new shapes."""
    if graphs:
        return CapturedCache
    return InPlaceCache if runs_on_x86(network) else FixedShapeCache
