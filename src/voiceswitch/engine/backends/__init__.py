"""Where jobs are done. Each back end is one file, and is chosen here."""

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.engine.backends.backend import Backend

__all__ = ["Backend", "open_backend"]


def open_backend(ray: str | None, device: str, batch_size: int | None, trust_remote_code: bool) -> Backend:
    """Each is imported only when it is chosen, since it brings its libraries with it."""
    if batch_size is not None and batch_size < 1:
        raise VoiceswitchError("The batch size must be at least 1. Leave it out to have it chosen from free memory.")
    if ray:
        from voiceswitch.engine.backends.cluster import ClusterBackend

        return ClusterBackend(ray, device, batch_size, trust_remote_code)
    from voiceswitch.engine.backends.local import LocalBackend

    return LocalBackend(device, batch_size, trust_remote_code)
