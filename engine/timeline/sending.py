"""Finds the results that were collected after they were sent. Their date or time zone must be wrong."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import repeat
from math import nan
from operator import sub
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records.table import Floats, Mask, ResultTable
from wardwatch.engine.times import Moment, microseconds, span

# Two clocks may differ by a change to or from summer time, and by a little drift.
_CLOCK_ERROR = timedelta(hours=1, minutes=10) // timedelta.resolution
# A system whose clock was never set writes 1970 or earlier, and some write 9999 for "never".
_EARLIEST_REAL = microseconds(datetime(1971, 1, 1, tzinfo=UTC))
_FIRST_UNREAL = microseconds(datetime(3000, 1, 1, tzinfo=UTC))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def collected_after_sending(results: ResultTable, collected: NDArray[np.int64], zone: tzinfo) -> Mask:
    """Mark the rows that were collected after every time at which they are said to be issued or updated.

    `collected` has the time of each of the table's collections, in microseconds since 1970.
    """
    issued = [each.issued for each in results.collections]
    sent = np.full(len(results), nan)
    if any(issued):
        sent = _last_instants(issued, zone)[results.collection]
    if any(results.updated):
        sent = np.fmax(sent, _last_instants(results.updated, zone))
    is_after: Mask = collected[results.collection] > sent + _CLOCK_ERROR
    return is_after


def _last_instants(moments: Sequence[Moment | None], zone: tzinfo) -> Floats:
    """Return the last instant that each moment may mean, in microseconds. It is NaN if the moment is no real time."""
    try:
        instants = _with_offsets(moments)
    except (TypeError, ValueError):
        distinct = {text: _last_instant(text, zone) for text in set(map(str, moments))}
        instants = np.array([distinct[str(each)] for each in moments])
    return np.where((instants >= _EARLIEST_REAL) & (instants < _FIRST_UNREAL), instants, nan)


def _with_offsets(texts: Iterable[Any]) -> Floats:
    """Read times that are all ISO 8601 text with an offset from UTC, and raise TypeError or ValueError for any other.

    A FHIR server gives every result such a time of its own, so reading each distinct one once would save nothing.
    """
    since_epoch = map(sub, map(datetime.fromisoformat, texts), repeat(_EPOCH))
    return np.rint(np.fromiter(map(timedelta.total_seconds, since_epoch), np.float64) * 1e6)


def _last_instant(text: str, zone: tzinfo) -> float:
    try:
        return microseconds(span(text, zone)[1])
    except InvalidValueError:
        return nan
