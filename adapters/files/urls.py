"""Paths, and the URLs that fsspec knows."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from wardwatch.engine.errors import InputError, MissingExtraError


def is_url(location: str) -> bool:
    """Say whether a location starts with a scheme, such as `s3://`."""
    return bool(re.match(r"(?:\w+::)*[A-Za-z][\w+.-]+://", location))


def absolute(location: str) -> str:
    """Return a location as another process can find it."""
    return location.rstrip("/") if is_url(location) else str(Path(location).absolute())


def filesystem(location: str) -> tuple[Any, str]:
    """Return a URL's fsspec file system, and its path there. Raises InputError if none serves its scheme."""
    try:
        import fsspec
    except ImportError:
        raise MissingExtraError("A URL", "cluster") from None
    try:
        storage, path = fsspec.core.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open this kind of URL: {error}") from None
    # A cluster's worker outlives a run, and an old size would cut a file short.
    storage.invalidate_cache()
    return storage, path


def local_path(location: str) -> Path | None:
    """Return the path on this machine's disks, or None for other storage."""
    if not is_url(location):
        return Path(location)
    storage, path = filesystem(location)
    return Path(path) if "file" in storage.protocol else None


def _owner_only(path: str, flags: int) -> int:
    """Open a file on behalf of `open`. A file that it creates is for its owner only."""
    return os.open(path, flags, 0o600)


@contextmanager
def opened(location: str, mode: str) -> Iterator[IO[bytes]]:
    """Open a path or URL. On a disk, a new file is for its owner only."""
    if path := local_path(location):
        with open(path, mode, buffering=0 if mode == "rb" else -1, opener=_owner_only) as file:
            yield file
    else:
        storage, inner = filesystem(location)
        with storage.open(inner, mode) as file:
            yield file


def is_taken(location: str) -> bool:
    """Say whether something is at a location. An empty folder is not, and a link that leads nowhere is."""
    if path := local_path(location):
        return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)
    storage, inner = filesystem(location)
    return bool(storage.isfile(inner) or storage.find(inner))


def make_folder(location: str) -> None:
    """Make a folder and those above it. On a disk, it is for its owner only."""
    if path := local_path(location):
        path.mkdir(0o700, parents=True, exist_ok=True)
    else:
        storage, inner = filesystem(location)
        storage.makedirs(inner, exist_ok=True)
