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
    """Holds bytes until the end of a run."""

    def put(self, parcels: list[bytes]) -> list[Ticket]:
        """Keep some parcels, and return a ticket for each."""

    def get(self, ticket: Ticket) -> bytes:
        """Return the parcel that a ticket was given for."""


def places(parcels: list[bytes], start: int = 0) -> list[tuple[int, int]]:
    """Return the offset and size that each parcel has once they are joined."""
    sizes = list(map(len, parcels))
    return list(zip(accumulate(sizes, initial=start), sizes, strict=False))


class LocalSpool:
    """A spool in memory while it is small, and then in a temporary file that has no name, so none is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, buffering=0)  # noqa: SIM115
        self._lock: AbstractContextManager[Any] = nullcontext()

    def share(self, lock: AbstractContextManager[Any]) -> None:
        """Make it ready for forked processes, which take turns by a lock."""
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
