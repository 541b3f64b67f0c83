"""A model's version."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any


def version_of(weights: bytes, manifest: Mapping[str, Any]) -> str:
    """Return a version that changes with anything that could change an assessment, and so changes their ids."""
    return f"1-{sha256(weights + repr(dict(manifest)).encode()).hexdigest()[:8]}"
