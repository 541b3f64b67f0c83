"""Dates as people type them. A table's own cells show whether 03/04/2020 is in March or April."""

import re
from collections.abc import Iterable
from datetime import date, time
from functools import lru_cache
from itertools import filterfalse

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.cells import narrow
from wardwatch.engine.errors import InvalidValueError

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {word: number for number, name in enumerate(_MONTHS.split(), 1) for word in (name, name[:3], name[:4])}
_CLOCK = re.compile(
    r"(?:^|[\sT,]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))")
# With dashes, a year of two digits could be at either end.
_YEAR_LAST = re.compile(r"(\d\d?)([/.]|-(?=\d+-\d{4}))\s?(\d\d?)\2\s?(\d{4}|\d\d)")
_DAY_THEN_NAME = re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-\s]*(?P<month>[a-z]+)[-.,\s]*(?P<year>\d{4}|\d\d)")
_NAME_THEN_DAY = re.compile(r"(?P<month>[a-z]+)\.?\s*(?P<day>\d\d?)(?:st|nd|rd|th)?,?\s+(?P<year>\d{4})")
# As databases write a time. Its groups are the day, the hour and minute, any seconds, and any zone.
_ISO = re.compile(r"(\d{4}-\d\d-\d\d)[T ]((?:[01]\d|2[0-3]):[0-5]\d)(:[0-5]\d)?(Z|[-+]\d\d:\d\d)?", re.ASCII)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+")
_YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")


def days_in_doubt(texts: Iterable[str]) -> set[str]:
    """Return the dates that may have either the day or the month first, without their times."""
    days = {_day_and_clock(text)[0] for text in filterfalse(_ISO.fullmatch, texts)}
    return set(filter(_YEAR_LAST.fullmatch, days))


def has_clock(text: str) -> bool:
    """Say whether a text gives a time of day."""
    return bool(_ISO.fullmatch(text) or _day_and_clock(text)[1])


def has_day(text: str) -> bool:
    """Say whether a text gives more than a time of day."""
    return bool(_ISO.fullmatch(text) or _day_and_clock(text)[0])


class Dates:
    """Reads the dates of one table, given all its `days_in_doubt`.

    Raises UnreadableError if `day_first` is None and those days show no order, or both.
    """

    def __init__(self, days: Iterable[str], day_first: bool | None) -> None:
        self.day_first = _shows_day_first(days) if day_first is None else day_first
        self._day_once = lru_cache(maxsize=2**16)(self._read_day)

    def read(self, text: str, *, birth: bool = False) -> str:
        """Return a date or a time in ISO 8601. Raises InvalidValueError if it is neither."""
        if birth and _YEAR_OR_MONTH.fullmatch(text):
            return text
        try:
            if match := _ISO.fullmatch(text):
                day, minute, seconds, zone = match.groups("")
                return f"{self._day_once(day, birth)}T{minute}{seconds or ':00'}{zone}"
            day, clock = _day_and_clock(text)
            return self._day_once(day, birth) + (_read_clock(*clock) if clock else "")
        except (ValueError, KeyError):
            example = "1950-03-31" if birth else "2020-03-31 08:00"
            raise InvalidValueError(f"cannot read {text[:40]!r} as a date; write it like {example}") from None

    def _read_day(self, text: str, birth: bool) -> str:
        if match := _YEAR_FIRST.fullmatch(text):
            return date(*(int(part) for part in match.groups() if part)).isoformat()
        if match := _YEAR_LAST.fullmatch(text):
            day = int(match[1] if self.day_first else match[3])
            month = int(match[3] if self.day_first else match[1])
            year = match[4]
        elif match := _DAY_THEN_NAME.fullmatch(text) or _NAME_THEN_DAY.fullmatch(text):
            day = int(match["day"])
            month = _MONTH_NUMBERS[match["month"]]
            year = match["year"]
        else:
            raise ValueError(text)
        # The century of a birth cannot be guessed.
        if len(year) == 2 and birth:
            raise ValueError(text)
        return date(int(year) + (2000 if len(year) == 2 else 0), month, day).isoformat()


def _shows_day_first(days: Iterable[str]) -> bool:
    matches = list(filter(None, map(_YEAR_LAST.fullmatch, sorted(days))))
    by_day = next((match[0] for match in matches if int(match[1]) > 12 >= int(match[3])), None)
    by_month = next((match[0] for match in matches if int(match[3]) > 12 >= int(match[1])), None)
    # Nobody writes the month first with dots.
    doubtful = next((match[0] for match in matches if match[2] != "." and int(match[1]) != int(match[3])), None)
    if by_day and by_month:
        raise UnreadableError(f"{by_day} has the day first and {by_month} the month; write dates as 2020-03-31")
    if doubtful and not (by_day or by_month):
        raise UnreadableError(
            f"the date {doubtful} is ambiguous; pass --date-order day-first or month-first, or write 2020-03-31"
        )
    return not by_month


def _day_and_clock(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the part of a text that gives the day, and the groups of any time of day."""
    text = narrow(text[:80])
    clock = _CLOCK.search(text)
    day = text[: clock.start()] if clock else text
    return _WEEKDAY.sub("", day.lower()), clock.groups("") if clock else ()


@lru_cache(maxsize=2**12)
def _read_clock(hour: str, minute: str, second: str, fraction: str, half: str, zone: str) -> str:
    """Return a time of day as it follows a date in ISO 8601. `half` is the a of am or the p of pm."""
    if half and not 1 <= int(hour) <= 12:
        raise ValueError(hour)
    hours = int(hour) % 12 + (12 if half.lower() == "p" else 0) if half else int(hour)
    moment = time(hours, int(minute), int(second or 0), int(fraction[:6].ljust(6, "0")))
    return f"T{moment.isoformat()}{'Z' if zone.isalpha() else zone}"
