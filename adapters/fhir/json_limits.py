"""Refuses JSON that would take far more memory or time to read than FHIR of its size does.

Each array item or field costs about the same to decode, however short it is. They are counted by the punctuation that
comes before them, which needs no parsing.
"""

import io
from collections.abc import Iterator
from itertools import chain

from wardwatch.adapters.files import opening
from wardwatch.adapters.files.report import UnreadableError

MAX_RESOURCES = 2_000_000

# JSON with fewer values or resources than these is read whatever it holds.
_FREE_VALUES = 500_000
_FREE_RESOURCES = 200_000
# Compact FHIR has about 12 bytes a value, and a result has about 30 values in 350 bytes.
_FEWEST_BYTES_PER_VALUE = 6
_FEWEST_BYTES_PER_RESOURCE = 100
_MOST_VALUES_PER_RESOURCE = 1000
_SHORTEST_RESOURCE = 32
_LONG_LINE = 2**16
_RESOURCE = b'"resourceType"'
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b",[{"))
_TOO_MANY_VALUES = f"over the limit of {_FREE_VALUES:,} JSON values or lines that hold next to no FHIR"


def _count_values(data: bytes) -> int:
    return len(data.translate(None, _NOT_PUNCTUATION))


class _Counts:
    """What some JSON holds so far. Adding to it raises UnreadableError once it is past a limit."""

    def __init__(self) -> None:
        self._bytes = 0
        self._values = 0
        self._resources = 0
        self.start_document()

    def start_document(self) -> None:
        self._bytes_before = self._bytes
        self._resources_before = self._resources

    def add(self, block: bytes) -> None:
        self._bytes += len(block)
        self._values += _count_values(block)
        self._resources += block.count(_RESOURCE)
        usual_values = min(self._bytes // _FEWEST_BYTES_PER_VALUE, self._resources * _MOST_VALUES_PER_RESOURCE)
        if self._values > _FREE_VALUES + usual_values:
            raise UnreadableError(_TOO_MANY_VALUES)
        resources = self._resources - self._resources_before
        if resources > _FREE_RESOURCES + (self._bytes - self._bytes_before) // _FEWEST_BYTES_PER_RESOURCE:
            raise UnreadableError(f"over the limit of {_FREE_RESOURCES:,} nearly empty resources in one document")
        if resources > MAX_RESOURCES:
            raise UnreadableError(f"over the limit of {MAX_RESOURCES:,} resources in one document; send NDJSON")


def json_excess(document: bytes) -> str:
    """Return the reason not to decode a document that is already in memory, or an empty string."""
    if len(document) <= _FREE_VALUES:
        return ""
    counts = _Counts()
    try:
        for block in opening.blocks_of(io.BytesIO(document)):
            counts.add(block)
    except UnreadableError as error:
        return str(error)
    return ""


class JsonStream:
    """Reads one file's lines, or all of it as one document. Past a limit, it raises UnreadableError."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self._long_lines = _Counts()
        # The lines and values in stretches of the file that hold no resource.
        self._wasted = 0

    def opening(self) -> list[tuple[int, bytes]]:
        """Read the first two lines that are not blank, each with its number."""
        lines: list[tuple[int, bytes]] = []
        number = 0
        while len(lines) < 2 and (line := self._stream.readline(_LONG_LINE)):
            number += 1
            if len(line) == _LONG_LINE:
                line = self._finish_line(line)
            if line.isspace():
                self._waste(1)
            else:
                lines.append((number, line))
        return lines

    def whole(self, start: bytes) -> bytes:
        """Read the rest of a document that began with `start`."""
        return opening.gather(chain([start], opening.blocks_of(self._stream)), _Counts().add)

    def lines(self, room: int) -> tuple[list[bytes], Exception | None]:
        """Read the lines that start within `room` bytes. Also return what broke the file after them, if anything."""
        lines: list[bytes] = []
        readline = self._stream.readline
        left = room
        try:
            while left > 0 and (line := readline(_LONG_LINE)):
                if len(line) == _LONG_LINE:
                    line = self._finish_line(line)
                left -= len(line)
                lines.append(line)
            if len(lines) * _SHORTEST_RESOURCE > room - left or not any(_RESOURCE in line for line in lines):
                self._waste(len(lines) + sum(map(_count_values, lines)))
        except UnreadableError as error:
            return lines, UnreadableError(f"{error}; what follows it may not have been read")
        except opening.BROKEN as error:
            return lines, error
        return lines, None

    def _waste(self, count: int) -> None:
        self._wasted += count
        if self._wasted > _FREE_VALUES:
            raise UnreadableError(_TOO_MANY_VALUES)

    def _finish_line(self, start: bytes) -> bytes:
        self._long_lines.start_document()
        try:
            return opening.gather(self._pieces_of_line(start), self._long_lines.add)
        except UnreadableError as error:
            raise UnreadableError(f"a line is {error}") from None

    def _pieces_of_line(self, piece: bytes) -> Iterator[bytes]:
        while piece:
            yield piece
            piece = b"" if piece.endswith(b"\n") else self._stream.readline(opening.BLOCK_BYTES)
