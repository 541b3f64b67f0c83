"""Where a table waits while it is read: in memory while it is small, and then in a temporary file without a name."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TypeVar

from wardwatch.adapters.files import opening
from wardwatch.adapters.files.report import UnreadableError

Item = TypeVar("Item")

_BYTES_IN_MEMORY = 16 * 2**20


@contextmanager
def spooled_file(stream: IO[bytes], check: Callable[[bytes], None] | None = None) -> Iterator[IO[bytes]]:
    """Give a copy of a stream that can be read in any order. `check` sees all its bytes first, some at a time.

    Raises UnreadableError past the limit on a file's size.
    """
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        for data in opening.blocks_of(stream):
            if file.tell() + len(data) > opening.MAX_BYTES:
                raise UnreadableError(opening.too_large())
            if check:
                check(data)
            file.write(data)
        file.seek(0)
        yield file


@contextmanager
def spooled_items(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Take all the items, and then give them again, with only one in memory at a time."""
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        count = 0
        for item in items:
            pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
            # The items hold no cycles, and looking for them would take most of the time.
            pickler.fast = True
            pickler.dump(item)
            count += 1
        file.seek(0)
        yield (pickle.load(file) for _ in range(count))
