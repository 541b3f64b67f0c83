"""Reads times, and gives them in UTC. A time without a zone is in the site's."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TypeAlias

from wardwatch.engine.errors import InvalidValueError

# Text is ISO 8601, from a bare year down to a fraction of a second.
Moment: TypeAlias = datetime | date | str

# Stands for the time of data that has none by design, such as a table with a row per patient. Shown as no time.
UNDATED = datetime(1000, 1, 1, tzinfo=UTC)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CALENDAR = re.compile(r"(\d{4})(?:-(\d\d))?")


def span(moment: Moment, zone: tzinfo) -> tuple[datetime, datetime]:
    """Return the first and last instant that a moment may mean. They are equal for a time, and a day apart for a date.

    Raises `InvalidValueError` if the moment is not in ISO 8601.
    """
    try:
        first, last = _local_span(moment)
        if first is last:
            instant = (first if first.tzinfo else first.replace(tzinfo=zone)).astimezone(UTC)
            return instant, instant
        # Systems write 0001-01-01 or 9999-12-31 for "none", and those have no UTC equivalent in most zones.
        if not 1 < first.year < 9999:
            zone = UTC
        return first.replace(tzinfo=zone).astimezone(UTC), last.replace(tzinfo=zone).astimezone(UTC)
    except (ValueError, OverflowError, TypeError):
        raise InvalidValueError("a time that is not ISO 8601, such as 2020-03-01T08:00:00Z") from None


def _local_span(moment: Moment) -> tuple[datetime, datetime]:
    if isinstance(moment, str):
        if len(moment) > 10:
            moment = datetime.fromisoformat(moment.strip().upper())
        elif partial := _CALENDAR.fullmatch(moment):
            year = int(partial[1])
            first_month = int(partial[2] or 1)
            last_month = int(partial[2] or 12)
            last_day = date(year, last_month, monthrange(year, last_month)[1])
            return datetime(year, first_month, 1), datetime.combine(last_day, time.max)
        else:
            moment = date.fromisoformat(moment)
    if isinstance(moment, datetime):
        return moment, moment
    return datetime.combine(moment, time.min), datetime.combine(moment, time.max)


def microseconds(instant: datetime) -> int:
    """Return an instant as a whole number, which is how a column holds it."""
    return (instant - _EPOCH) // timedelta.resolution


def from_microseconds(number: int) -> datetime:
    """Return the instant that `microseconds` gave a number for."""
    return _EPOCH + timedelta(microseconds=number)


def dated(instant: datetime) -> datetime | None:
    """Return an instant, or None if it only stands for data without a time."""
    return None if instant == UNDATED else instant
