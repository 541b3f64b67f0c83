"""Paths, and the URLs that fsspec knows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from wardwatch.engine.errors import InputError, MissingExtraError


def is_url(location: str) -> bool:
    return bool(re.match(r"(?:\w+::)*[A-Za-z][\w+.-]+://", location))


def absolute(location: str) -> str:
    """As another process can find it."""
    return location.rstrip("/") if is_url(location) else str(Path(location).absolute())


def filesystem(location: str) -> tuple[Any, str]:
    try:
        import fsspec
    except ImportError:
        raise MissingExtraError("A URL", "cluster") from None
    try:
        storage, path = fsspec.core.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open this kind of URL: {error}") from None
    storage.invalidate_cache()  # a worker outlives a run, and an old size would cut a file short
    return storage, path


@contextmanager
def opened(location: str, mode: str) -> Iterator[IO[bytes]]:
    if is_url(location):
        storage, path = filesystem(location)
        with storage.open(path, mode) as file:
            yield file
    else:
        with Path(location).open(mode, buffering=0 if mode == "rb" else -1) as file:
            yield file


def is_taken(location: str) -> bool:
    """An empty folder is not."""
    if is_url(location):
        storage, path = filesystem(location)
        return bool(storage.isfile(path) or storage.find(path))
    return Path(location).exists() and (not Path(location).is_dir() or any(Path(location).iterdir()))


def make_folder(location: str) -> None:
    """On a disk, for its owner only: it is for patient data."""
    storage, path = filesystem(location) if is_url(location) else (None, location)
    if storage is None or "file" in storage.protocol:
        Path(path).mkdir(0o700, parents=True, exist_ok=True)
    else:
        storage.makedirs(path, exist_ok=True)
