"""From paths to open, decompressed streams."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, TypeVar

from wardwatch.adapters.report import Report, UnreadableError

# For what must be held whole: one JSON document, one line, one table. Measured after decompression.
MAX_BYTES = 512 * 2**20

JSON_SUFFIXES = frozenset((".json", ".ndjson", ".jsonl"))
TABLE_SUFFIXES = frozenset((".csv", ".tsv", ".xlsx", ".xlsm", ".parquet"))
# A folder's other files are skipped. These are opened, if only to say why they cannot be read.
_DATA_SUFFIXES = JSON_SUFFIXES | TABLE_SUFFIXES | {".xml", ".xls", ".ods", ".zip", ".hl7", ".tar", ".tgz"}
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_BROKEN = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnreadableError)
_BUFFER = 2**16

Item = TypeVar("Item")


@dataclass(frozen=True)
class Source:
    name: str
    stream: io.BufferedReader

    @property
    def suffix(self) -> str:
        return _suffix(self.name)

    @property
    def head(self) -> bytes:
        return self.stream.peek(1024)[:1024]

    def whole(self, start: bytes = b"") -> bytes:
        buffer = io.BytesIO(start)
        buffer.seek(0, os.SEEK_END)
        while buffer.tell() <= MAX_BYTES:
            if not (block := self.stream.read(2**22)):
                return buffer.getvalue()
            buffer.write(block)
        raise UnreadableError(too_large())


def too_large() -> str:
    return f"over the limit of {MAX_BYTES // 2**20} MiB; split it, or send FHIR as NDJSON, a resource a line"


def _suffix(name: str) -> str:
    path = PurePath(name.lower())
    return path.with_suffix("").suffix if path.suffix in _PACKED_SUFFIXES else path.suffix


def read_paths(
    paths: Iterable[str | os.PathLike[str]], read: Callable[[Source], Iterable[Item]], report: Report
) -> Iterator[Item]:
    """Applies `read` to each file, folder member or `-`. A file that breaks is reported, and the others go on."""
    for given in paths:
        if given == "-":
            yield from _read("standard input", partial(io.FileIO, 0, closefd=False), read, report)
            continue
        for path in _members(Path(given), report) if os.path.isdir(given) else [Path(given)]:  # noqa: PTH112
            yield from _read(str(path), partial(io.FileIO, path), read, report)


def read_bytes(data: bytes, name: str, read: Callable[[Source], Iterable[Item]], report: Report) -> Iterator[Item]:
    return _read(name, partial(io.BytesIO, data), read, report)


def _holds_data(name: str, report: Report) -> bool:
    if PurePath(name).name.startswith((".", "~$")) or _suffix(name) not in _DATA_SUFFIXES:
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
    name: str,
    opener: Callable[[], Any],
    read: Callable[[Source], Iterable[Item]],
    report: Report,
    in_archive: bool = False,
) -> Iterator[Item]:
    try:
        with opener() as file:
            source = Source(name, io.BufferedReader(file, _BUFFER))
            for magic, unpack in _UNPACKERS.items():
                if source.head.startswith(magic):
                    source = Source(name, io.BufferedReader(unpack(source.stream), _BUFFER))
            if source.suffix != ".zip":
                yield from read(source)
                return
            if in_archive:
                raise UnreadableError("an archive inside an archive; unpack it first")
            with zipfile.ZipFile(source.stream) as archive:
                for member in archive.infolist():
                    inner = f"{name}/{member.filename}"
                    if not member.is_dir() and _holds_data(inner, report):
                        yield from _read(inner, partial(_open, archive, member), read, report, in_archive=True)
    except _BROKEN as error:
        report.cannot_read(name, getattr(error, "strerror", None) or error)


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(member)
    except RuntimeError as error:  # encrypted, or packed by an unknown method
        raise UnreadableError(f"cannot be unpacked: {error}") from None
