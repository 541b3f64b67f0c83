"""Where a table waits while it is read: in memory while it is small, and then in a temporary file without a name."""

import io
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
def seekable_file(stream: io.BufferedReader, check: Callable[[bytes], None] = lambda _: None) -> Iterator[IO[bytes]]:
    """Give a stream's bytes as a file that can be read in any order. `check` sees them all first, some at a time.

    Raises UnreadableError past the limit on a file's size.
    """
    # What is packed, piped or remote needs a copy.
    is_plain_file = isinstance(stream.raw, io.FileIO) and stream.seekable() and stream.tell() == 0
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as copy:
        size = 0
        for data in opening.blocks_of(stream):
            size += len(data)
            if size > opening.MAX_BYTES:
                raise UnreadableError(opening.too_large())
            check(data)
            if not is_plain_file:
                copy.write(data)
        yield stream if is_plain_file else copy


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
