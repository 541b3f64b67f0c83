"""From paths to open, decompressed streams."""

import io
import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, TypeVar

from wardwatch.adapters.files.report import Report, TooManyProblemsError, UnreadableError
from wardwatch.adapters.files.unpacking import UNPACKERS, open_member
from wardwatch.adapters.files.urls import filesystem, is_url, opened

# For what must be held whole: one JSON document, one line, one table. Measured after decompression.
MAX_BYTES = 512 * 2**20
BLOCK_BYTES = 2**20

NDJSON_SUFFIXES = frozenset((".ndjson", ".jsonl"))
JSON_SUFFIXES = NDJSON_SUFFIXES | {".json"}
TABLE_SUFFIXES = frozenset((".csv", ".tsv", ".xlsx", ".xlsm", ".parquet"))
# A folder's other files are skipped. These are opened, if only to say why they cannot be read.
_DATA_SUFFIXES = JSON_SUFFIXES | TABLE_SUFFIXES | {".xml", ".xls", ".ods", ".zip", ".hl7", ".tar", ".tgz"}
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
BROKEN = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnreadableError)
_BUFFER = 2**16
_GATHERED_IN_MEMORY = 64 * 2**20

Item = TypeVar("Item")


@dataclass(frozen=True)
class Portion:
    """A file, or one of several stripes of it. Blocks and messages are interleaved, and a table's rows are not."""

    path: str
    stripe: int = 0
    stripes: int = 1

    def holds(self, number: int) -> bool:
        """Say whether the block or message of some number is in this stripe."""
        return number % self.stripes == self.stripe


@dataclass(frozen=True)
class Source:
    """A portion of the input, open and unpacked."""

    portion: Portion
    stream: io.BufferedReader

    @property
    def name(self) -> str:
        return self.portion.path

    @property
    def suffix(self) -> str:
        return suffix_of(self.name)

    @property
    def head(self) -> bytes:
        """The next bytes, which stay unread."""
        return self.stream.peek(1024)[:1024]


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    """Return the rest of a stream, a block at a time."""
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def gather(blocks: Iterable[bytes], check: Callable[[bytes], None] = lambda _: None) -> bytes:
    """Join blocks, up to MAX_BYTES. `check` sees each block, and may raise UnreadableError.

    A large input waits in a nameless temporary file until all of it has passed, so a refusal takes little memory.
    """
    with tempfile.SpooledTemporaryFile(_GATHERED_IN_MEMORY) as held:
        for block in blocks:
            if held.tell() + len(block) > MAX_BYTES:
                raise UnreadableError(too_large())
            check(block)
            held.write(block)
        size = held.tell()
        held.seek(0)
        return held.read(size)


def too_large() -> str:
    """Return the reason to refuse what is over MAX_BYTES."""
    return f"over the limit of {MAX_BYTES // 2**20} MiB; split it, or send FHIR as NDJSON, a resource a line"


def suffix_of(name: str) -> str:
    """Return the suffix that names a file's format, such as `.csv` for `labs.CSV.gz`."""
    path = PurePath(name.lower())
    return path.with_suffix("").suffix if path.suffix in PACKED_SUFFIXES else path.suffix


def find_files(paths: Iterable[str | os.PathLike[str]], report: Report) -> Iterator[str]:
    """Yield the paths, with each folder replaced by the data files below it."""
    for path in (os.fspath(path) for path in paths):
        if is_url(path):
            yield from _at_url(path, report)
        elif path not in ("-", "") and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
            yield from map(str, _members(Path(path), report))
        else:
            yield path


def _at_url(url: str, report: Report) -> list[str]:
    storage, path = filesystem(url)
    try:
        if not storage.isdir(path):
            return [url]
        inside = (name.removeprefix(path).lstrip("/") for name in sorted(storage.find(path)))
    except OSError as error:
        report.cannot_read(url, type(error).__name__)
        return []
    return [f"{url.rstrip('/')}/{name}" for name in inside if "/." not in f"/{name}" and _holds_data(name, report)]


def read_portions(
    portions: Iterable[Portion], read: Callable[[Source], Iterable[Item]], report: Report
) -> Iterator[Item]:
    """Apply `read` to each portion. A file that breaks is reported, and the others go on."""
    for portion in portions:
        if portion.path == "-":
            yield from _read(Portion("standard input"), partial(io.FileIO, 0, closefd=False), read, report)
        else:
            yield from _read(portion, partial(opened, portion.path, "rb"), read, report)


def read_bytes(data: bytes, name: str, read: Callable[[Source], Iterable[Item]], report: Report) -> Iterator[Item]:
    """Apply `read` to bytes in memory, as `read_portions` does to a file."""
    return _read(Portion(name), partial(io.BytesIO, data), read, report)


def _holds_data(name: str, report: Report) -> bool:
    if PurePath(name).name.startswith((".", "~$")) or suffix_of(name) not in _DATA_SUFFIXES:
        report.skip(name, "not named like a data file")
        return False
    return True


def _members(folder: Path, report: Report) -> Iterator[Path]:
    seen = {folder.resolve()}
    walk = os.walk(folder, onerror=lambda error: report.cannot_read(error.filename, error.strerror), followlinks=True)
    for parent, folders, files in walk:
        inside = {Path(parent, name).resolve(): name for name in sorted(folders) if not name.startswith(".")}
        folders[:] = [name for target, name in inside.items() if target not in seen]
        seen.update(inside)
        yield from (path for name in sorted(files) if _holds_data(str(path := Path(parent, name)), report))


def _read(
    portion: Portion,
    opener: Callable[[], Any],
    read: Callable[[Source], Iterable[Item]],
    report: Report,
    in_archive: bool = False,
) -> Iterator[Item]:
    name = portion.path
    try:
        with opener() as file:
            source = Source(portion, io.BufferedReader(file, _BUFFER))
            for magic, unpack in UNPACKERS.items():
                if source.head.startswith(magic):
                    source = Source(portion, io.BufferedReader(unpack(source.stream), _BUFFER))
            if source.suffix != ".zip":
                yield from report.while_readable(read(source))
                return
            if in_archive:
                raise UnreadableError("an archive inside an archive; unpack it first")
            with zipfile.ZipFile(source.stream) as archive:
                for member in archive.infolist():
                    inner = f"{name}/{member.filename}"
                    if not member.is_dir() and _holds_data(inner, report):
                        open_inner = partial(open_member, archive, member)
                        yield from _read(Portion(inner), open_inner, read, report, in_archive=True)
    except (*BROKEN, TooManyProblemsError) as error:
        report.cannot_finish(name, getattr(error, "strerror", None) or error)
