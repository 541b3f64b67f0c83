"""Cuts the input into tasks for readers."""

from collections.abc import Iterable
from pathlib import Path

from wardwatch.adapters.files.opening import (
    JSON_SUFFIXES,
    NDJSON_SUFFIXES,
    PACKED_SUFFIXES,
    TABLE_SUFFIXES,
    Portion,
    suffix_of,
)
from wardwatch.adapters.files.urls import filesystem, is_url

_BYTES_PER_TASK = 96 * 2**20
_STRIPED = NDJSON_SUFFIXES | {".hl7", ".csv", ".tsv"}
_DENSITY = dict.fromkeys(JSON_SUFFIXES, 1) | dict.fromkeys(TABLE_SUFFIXES, 60) | {".parquet": 200}


def size_of(path: str) -> int:
    """Roughly, once unpacked. Nothing for a pipe, and for a file that will turn out to be unreadable."""
    try:
        storage, inner = filesystem(path) if is_url(path) else (None, path)
        size = (storage.size(inner) or 0) if storage else Path(path).stat().st_size
    except (OSError, ValueError):
        return 0
    return size * (10 if path.lower().endswith((*PACKED_SUFFIXES, ".zip")) else 1)


def effort(path: str, size: int) -> int:
    """The size of about as many results in FHIR."""
    return size * _DENSITY.get(suffix_of(path), 10)


def share_out(sized_paths: Iterable[tuple[str, int]], workers: int, eager: bool = False) -> list[list[Portion]]:
    """A large file is cut into stripes, if its format allows, and small ones go together."""
    tasks: list[list[Portion]] = []
    gathered, load = list[Portion](), 0.0
    for path, size in sized_paths:
        suffix = suffix_of(path)
        share, stripes = effort(path, size) / _BYTES_PER_TASK, 1
        if suffix in _STRIPED and size and (share > 0.1 or eager):
            # Only in plain NDJSON can a reader jump over the others' stripes.
            can_jump = suffix in NDJSON_SUFFIXES and not path.lower().endswith(PACKED_SUFFIXES)
            stripes = workers * (int(share / workers) + 1) if can_jump else min(workers, int(10 * share) + 1 + eager)
        if stripes > 1:
            tasks += ([Portion(path, stripe, stripes)] for stripe in range(stripes))
            continue
        gathered.append(Portion(path))
        load += share + eager
        if load >= 1:
            tasks.append(gathered)
            gathered, load = [], 0
    return [*tasks, gathered] if gathered else tasks
