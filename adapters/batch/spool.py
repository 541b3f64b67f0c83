"""Where parcels wait between the stages of a run."""

import errno
import os
import tempfile
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import Any, Protocol, TypeAlias

# What a spool needs to find a parcel again.
Ticket: TypeAlias = Any

_IN_MEMORY = 32 * 2**20


class Spool(Protocol):
    def put(self, parcels: list[bytes]) -> list[Ticket]: ...

    def get(self, ticket: Ticket) -> bytes: ...


def places(parcels: list[bytes], start: int = 0) -> list[tuple[int, int]]:
    """The offset and size of each, once they are joined."""
    sizes = list(map(len, parcels))
    return list(zip(accumulate(sizes, initial=start), sizes, strict=False))


class LocalSpool:
    """In memory while it is small, and then in a temporary file that has no name, so that none can be left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, buffering=0)  # noqa: SIM115
        self._lock: AbstractContextManager[Any] = nullcontext()

    def share(self, lock: AbstractContextManager[Any]) -> None:
        """Before a fork."""
        self._file.rollover()
        self._lock = lock

    def put(self, parcels: list[bytes]) -> list[Ticket]:
        data = b"".join(parcels)
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            if self._file.seek(0, os.SEEK_END) != start + len(data):
                raise OSError(errno.ENOSPC, "the folder for temporary files is full; set TMPDIR to another")
        return places(parcels, start)

    def get(self, ticket: Ticket) -> bytes:
        with self._lock:
            self._file.seek(ticket[0])
            return self._file.read(ticket[1])

    def close(self) -> None:
        self._file.close()
