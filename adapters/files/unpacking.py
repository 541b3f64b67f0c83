"""Decompresses streams and the members of zip archives, in bounded memory."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from copy import copy
from typing import IO, Any

from wardwatch.adapters.files.report import UnreadableError

# The strongest preset of xz needs 65 MiB.
_MOST_XZ_MEMORY = 2**27
# LZMA makes at most about 30 MB of this much.
_LZMA_STEP = 4096


def _open_xz(stream: io.BufferedReader) -> IO[bytes]:
    # lzma.open takes no memory limit, so the header is first tried on a decompressor that does.
    lzma.LZMADecompressor(memlimit=_MOST_XZ_MEMORY).decompress(stream.peek(1024)[:1024], max_length=1)
    return lzma.open(stream)


# By the bytes that a packed stream starts with.
UNPACKERS: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": _open_xz,
}


class _SmallReads(io.RawIOBase):
    """Asks a member for a little at a time."""

    def __init__(self, member: Any) -> None:
        self._member = member

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._member.read(min(len(buffer), _LZMA_STEP))
        buffer[: len(data)] = data
        return len(data)


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    """Open a member for reading. Python's zipfile bounds what one read unpacks only for the method deflate."""
    try:
        if member.compress_type == zipfile.ZIP_BZIP2:
            return bz2.open(archive.open(_as_stored(member)))
        if member.compress_type == zipfile.ZIP_LZMA:
            return _SmallReads(archive.open(member))
        return archive.open(member)
    except RuntimeError as error:  # It is encrypted, or packed by an unknown method.
        raise UnreadableError(f"cannot be unpacked: {error}") from None


def _as_stored(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """Describe a member's packed bytes. The archive's checksum is not theirs, and bzip2 has its own."""
    stored = copy(member)
    stored.compress_type = zipfile.ZIP_STORED
    stored.file_size = member.compress_size
    del stored.CRC
    return stored
