"""Fetches a public cohort by its pinned address and checksum."""

from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from wardwatch.engine.errors import InputError
from wardwatch.training.cohorts import cohort_path, public_cohort

GITHUB = "https://raw.githubusercontent.com"
_MOST_BYTES = 20 * 2**20


def download(name: str, data: Path | None = None, mirror: str = GITHUB) -> Path:
    """Fetch a cohort's file unless it is already there, and return its path.

    Raises `InputError` if it cannot be fetched or fails its checksum. Nothing is written then.
    """
    known = public_cohort(name)
    path = cohort_path(name, data)
    if known.copy is None:
        raise InputError(f"{name} is not published as one file; docs/cohorts.md says how to put it together")
    if path.exists():
        if sha256(path.read_bytes()).hexdigest() != known.sha256:
            raise InputError(f"{path} is not the published file; move it away first")
        return path
    url = f"{mirror.rstrip('/')}/{known.copy}"
    try:
        with urlopen(url, timeout=60) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(f"cannot fetch {url}: {error}") from None
    if sha256(content).hexdigest() != known.sha256:
        raise InputError(f"{url} does not match its checksum, so it was not saved")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    partial.write_bytes(content)
    return partial.replace(path)
