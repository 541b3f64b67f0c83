"""HL7 v2 timestamps, and the zone of those that state none."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

_TIME = re.compile(
    r"(?P<year>\d{4})(?P<month>\d\d)?(?P<day>\d\d)?(?P<hour>\d\d)?(?P<minute>\d\d)?(?P<second>\d\d)?"
    # Some senders leave out the point before the milliseconds, and some pad with zeros.
    r"(?:[.,](?P<fraction>\d+)|(?<=\d{14})(?P<milliseconds>\d{3})|0*)"
    r" ?(?:(?P<utc>Z)|(?P<sign>[-+])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?",
    re.ASCII,
)
# ISO 8601's punctuation is not HL7's, but it can be read in only one way.
_PUNCTUATED = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?(.*))?", re.ASCII)


@lru_cache(maxsize=1024)
def iso_moment(text: str, zone: tzinfo, sent: datetime | None = None) -> str:
    """Return a time in UTC, or a date as it is. Raise ValueError for anything else.

    A time in the hour that repeats in autumn is taken as the first of the two. If `sent` gives the message's own
    instant, it is the second, unless that was still to come.
    """
    written = _parse(text)
    if isinstance(written, str):
        return written
    if written.tzinfo:
        return written.astimezone(UTC).isoformat()
    first = written.replace(tzinfo=zone).astimezone(UTC)
    second = written.replace(tzinfo=zone, fold=1).astimezone(UTC)
    return (second if sent and first < second <= sent else first).isoformat()


def stated_instant(text: str) -> datetime | None:
    """Return a time that states its own zone, in that zone. Return None for any other text."""
    try:
        written = _parse(text)
    except ValueError:
        return None
    return written if isinstance(written, datetime) and written.tzinfo else None


@lru_cache(maxsize=1024)
def second_occurrence(text: str, zone: tzinfo) -> str | None:
    """Return the later instant that a time may mean, if it has no zone and lies in the hour that repeats in autumn."""
    written = _parse(text)
    if isinstance(written, str) or written.tzinfo:
        return None
    first = written.replace(tzinfo=zone).astimezone(UTC)
    second = written.replace(tzinfo=zone, fold=1).astimezone(UTC)
    return second.isoformat() if first < second else None


@lru_cache(maxsize=1024)
def _parse(text: str) -> datetime | str:
    """Return a time as it is written, with or without a zone, or a date as ISO 8601 text."""
    if punctuated := _PUNCTUATED.fullmatch(text):
        text = "".join(punctuated.groups(""))
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError
    day = datetime(int(match["year"]), int(match["month"] or 1), int(match["day"] or 1))
    # The years 1 and 9999 stand for "none", and have no UTC equivalent in most zones.
    if match["hour"] is None or not 1 < day.year < 9999:
        return "-".join(filter(None, match.group("year", "month", "day")))
    hour, minute, second = (int(digits or 0) for digits in match.group("hour", "minute", "second"))
    if (hour, minute, second) == (24, 0, 0):
        day += timedelta(days=1)
        hour = 0
    fraction = match["fraction"] or match["milliseconds"] or ""
    microsecond = int(fraction.ljust(6, "0")[:6])
    return day.replace(hour=hour, minute=minute, second=second, microsecond=microsecond, tzinfo=_stated_zone(match))


def _stated_zone(match: re.Match[str]) -> tzinfo | None:
    if not match["sign"]:
        return UTC if match["utc"] else None
    offset = timedelta(hours=int(match["zone_hours"]), minutes=int(match["zone_minutes"] or 0))
    return timezone(-offset if match["sign"] == "-" else offset)
