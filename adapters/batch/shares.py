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

# The sizes of tasks are in bytes of FHIR.
_BYTES_PER_TASK = 96 * 2**20
_WORTH_SHARING = _BYTES_PER_TASK // 10
_STRIPED = NDJSON_SUFFIXES | {".hl7"}
# Each stripe of a table passes over the text before it, so more of them gain little.
_MOST_STRIPES_OF_A_TABLE = 8
# How many times more results a byte of each format holds than a byte of FHIR.
_DENSITY = dict.fromkeys(JSON_SUFFIXES, 1) | dict.fromkeys(TABLE_SUFFIXES, 60) | {".parquet": 200}
_DENSITY_OF_OTHERS = 10
_USUAL_COMPRESSION = 10


def size_of(path: str) -> int:
    """Return a file's rough size once unpacked. It is 0 for a pipe, and for a file that cannot be read."""
    try:
        if is_url(path):
            storage, inner = filesystem(path)
            size: int = storage.size(inner) or 0
        else:
            size = Path(path).stat().st_size
    except (OSError, ValueError):
        return 0
    return size * _USUAL_COMPRESSION if path.lower().endswith((*PACKED_SUFFIXES, ".zip")) else size


def effort(path: str, size: int) -> int:
    """Return the size in FHIR of about as many results as a file holds."""
    return size * _DENSITY.get(suffix_of(path), _DENSITY_OF_OTHERS)


def share_out(sized_paths: Iterable[tuple[str, int]], workers: int, eager: bool = False) -> list[list[Portion]]:
    """Return the readers' tasks. A large file is cut into stripes, if its format allows, and small ones go together.

    With `eager`, every file is treated as large.
    """
    tasks: list[list[Portion]] = []
    gathered: list[Portion] = []
    load = 0
    for path, size in sized_paths:
        stripes = _count_stripes(path, size, workers, eager)
        if stripes > 1:
            tasks += ([Portion(path, stripe, stripes)] for stripe in range(stripes))
            continue
        gathered.append(Portion(path))
        load += effort(path, size)
        if eager or load >= _BYTES_PER_TASK:
            tasks.append(gathered)
            gathered = []
            load = 0
    return [*tasks, gathered] if gathered else tasks


def is_plain_text_table(path: str) -> bool:
    """Say whether a file is a table that can be cut into stripes without a copy of it for each."""
    return path.lower().endswith((".csv", ".tsv")) and not is_url(path)


def _count_stripes(path: str, size: int, workers: int, eager: bool) -> int:
    suffix = suffix_of(path)
    load = effort(path, size)
    if is_plain_text_table(path):
        workers = min(workers, _MOST_STRIPES_OF_A_TABLE)
    elif suffix not in _STRIPED:
        return 1
    if not size or not (eager or load > _WORTH_SHARING):
        return 1
    # Only in plain NDJSON can a reader jump over the others' stripes, so only there do more stripes cost nothing.
    if suffix in NDJSON_SUFFIXES and not path.lower().endswith(PACKED_SUFFIXES):
        return workers * (load // (_BYTES_PER_TASK * workers) + 1)
    return min(workers, load // _WORTH_SHARING + 1 + eager)
