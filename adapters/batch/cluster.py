"""Workers on Dask. Parcels wait in shared storage, so a worker that dies takes nothing with it."""

import secrets
from collections.abc import Callable, Iterator, Sequence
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
    folder: str

    def put(self, parcels: list[bytes]) -> list[Ticket]:
        name = secrets.token_hex(12)
        with opened(f"{self.folder}/{name}", "wb") as file:
            file.write(b"".join(parcels))
        return [(name, *place, _digest(parcel)) for place, parcel in zip(places(parcels), parcels, strict=True)]

    def get(self, ticket: Ticket) -> bytes:
        (storage, path), (name, start, size, digest) = filesystem(self.folder), ticket
        parcel: bytes = storage.cat_file(f"{path}/{name}", start=start, end=start + size)
        if _digest(parcel) != digest:  # it is about to be unpickled
            raise WardwatchError("a scratch file has changed since it was written")
        return parcel


def _installed() -> str:
    return version("wardwatch")


class DaskWorkers:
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

    def do(self, work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> Iterator[tuple[int, Outcome]]:
        futures = {
            self._client.submit(_do, work, _Opaque(task), pure=False, retries=2): n for n, task in enumerate(tasks)
        }
        try:
            for future in distributed.as_completed(list(futures), loop=self._client.loop):
                yield futures[future], future.result()
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise WardwatchError(f"the cluster could not finish a task ({type(error).__name__})") from None

    def close(self) -> None:
        self._client.close()
        storage, path = filesystem(self.spool.folder)
        with suppress(FileNotFoundError):
            storage.rm(path, recursive=True)


class _Opaque:
    """Dask would search a task's lists and tuples for its own keys."""

    def __init__(self, task: Any) -> None:
        self.task = task


def _do(work: Callable[[Any], Any], boxed: _Opaque) -> Any:
    return work(boxed.task)
