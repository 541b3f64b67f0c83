"""Records as bytes, for the way from the process that read them to the one that holds their patient."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from msgspec.structs import astuple

from wardwatch.engine.records import Record, Result


def pack(records: list[Record]) -> bytes:
    """By column, since most of a result's fields are the same throughout a feed."""
    results = [record for record in records if type(record) is Result]
    others = [record for record in records if type(record) is not Result] if len(results) < len(records) else []
    columns = list(map(_shortened, zip(*map(astuple, results), strict=True)))
    return pickle.dumps((len(results), columns, others), pickle.HIGHEST_PROTOCOL)


def _shortened(column: tuple[Any, ...]) -> tuple[Any, ...]:
    # Only among text and blanks does equal mean the same: one instant may be in two zones.
    first = column[0]
    is_plain = type(first) is str or not first
    return column[:1] if is_plain and column[-1] is first and column.count(first) == len(column) else column


def unpack(parcel: bytes) -> Iterator[Record]:
    count, columns, others = pickle.loads(parcel)  # a spool gives back only what this run put in it
    whole: list[Iterable[Any]] = [column if len(column) == count else repeat(column[0]) for column in columns]
    return chain(others, islice(map(Result, *whole), count) if count else ())
