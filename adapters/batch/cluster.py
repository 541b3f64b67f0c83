"""Workers on Dask. Parcels wait in shared storage, so a worker that dies takes nothing with it."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from importlib.metadata import version
from typing import Any

import distributed

from wardwatch.adapters.batch.spool import Ticket, places
from wardwatch.adapters.batch.workers import Outcome, Task
from wardwatch.adapters.files.urls import filesystem, make_folder, opened
from wardwatch.engine.errors import WardwatchError

_PATIENCE_SECONDS = 30


def _digest(parcel: bytes) -> bytes:
    return blake2b(parcel, digest_size=16).digest()


@dataclass(frozen=True)
class SharedSpool:
    """A spool in a folder that every worker can reach."""

    folder: str

    def put(self, parcels: list[bytes]) -> list[Ticket]:
        name = secrets.token_hex(12)
        with opened(f"{self.folder}/{name}", "wb") as file:
            file.write(b"".join(parcels))
        return [(name, *place, _digest(parcel)) for place, parcel in zip(places(parcels), parcels, strict=True)]

    def get(self, ticket: Ticket) -> bytes:
        storage, path = filesystem(self.folder)
        name, start, size, digest = ticket
        parcel: bytes = storage.cat_file(f"{path}/{name}", start=start, end=start + size)
        # It is about to be unpickled, so it must be what this run wrote.
        if _digest(parcel) != digest:
            raise WardwatchError("a scratch file has changed since it was written")
        return parcel


def _installed() -> str:
    return version("wardwatch")


class DaskWorkers:
    """The workers of the scheduler at an address. Their spool lies beside the output."""

    def __init__(self, address: str, out: str) -> None:
        try:
            self._client: Any = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except (OSError, ValueError, TimeoutError) as error:
            raise WardwatchError(f"cannot use the cluster: {error}") from None
        try:
            versions = set(self._client.run(_installed).values())
        except ImportError:
            versions = set()
        if versions != {_installed()}:
            raise WardwatchError(f"every worker needs wardwatch {_installed()} with its 'cluster' extra")
        self.count = sum(self._client.nthreads().values())
        self.spool = SharedSpool(f"{out}.scratch-{secrets.token_hex(4)}")
        make_folder(self.spool.folder)

    def do(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], progress: Callable[[int], None]
    ) -> list[Outcome]:
        futures = [self._client.submit(_do, work, _Opaque(task), pure=False, retries=2) for task in tasks]
        outcomes = {}
        try:
            for future in distributed.as_completed(futures, loop=self._client.loop):
                outcomes[future.key] = future.result()
                progress(len(outcomes))
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise WardwatchError(f"the cluster could not finish a task ({type(error).__name__})") from None
        return [outcomes[future.key] for future in futures]

    def close(self) -> None:
        self._client.close()
        storage, path = filesystem(self.spool.folder)
        with suppress(FileNotFoundError):
            storage.rm(path, recursive=True)


class _Opaque:
    """Hides a task from Dask, which would search its lists and tuples for keys."""

    def __init__(self, task: Any) -> None:
        self.task = task


def _do(work: Callable[[Any], Any], boxed: _Opaque) -> Any:
    return work(boxed.task)
