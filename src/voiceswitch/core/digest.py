"""Stable names for values. Stored runs are keyed by these, so the recipe must never change."""

import hashlib
import json


def digest(*parts: object) -> str:
    """128 bits, in hex, that depend only on `parts`: anything JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]
