"""Dates as people type them. A table's own cells show whether 03/04/2020 is in March or April."""

import re
from collections.abc import Iterable
from datetime import date, time

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.numbers import narrow
from wardwatch.engine.errors import InvalidValueError

_MONTHS = "january february march april may june july august september october november december"
_NAMED = {word: n for n, name in enumerate(_MONTHS.split(), 1) for word in (name, name[:3], name[:4])}
_CLOCK = re.compile(
    r"(?:^|[\sT,]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))")
# With dashes, a year of two digits could be at either end.
_YEAR_LAST = re.compile(r"(\d\d?)([/.]|-(?=\d+-\d{4}))\s?(\d\d?)\2\s?(\d{4}|\d\d)")
_DAY_THEN_NAME = re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-\s]*(?P<month>[a-z]+)[-.,\s]*(?P<year>\d{4}|\d\d)")
_NAME_THEN_DAY = re.compile(r"(?P<month>[a-z]+)\.?\s*(?P<day>\d\d?)(?:st|nd|rd|th)?,?\s+(?P<year>\d{4})")
_ISO = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(Z|[-+]\d\d:\d\d)?", re.ASCII)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+")


def _parts(text: str) -> tuple[str, re.Match[str] | None]:
    text = narrow(text[:80])
    clock = _CLOCK.search(text)
    return _WEEKDAY.sub("", (text[: clock.start()] if clock else text).lower()), clock


def days_in_doubt(texts: Iterable[str]) -> set[str]:
    """The dates that do not start with their year, without their times."""
    return {day for text in texts if not _ISO.fullmatch(text) and _YEAR_LAST.fullmatch(day := _parts(text)[0])}


class Dates:
    def __init__(self, texts: Iterable[str], day_first: bool | None) -> None:
        found = [match for text in sorted(texts) if (match := _YEAR_LAST.fullmatch(_parts(text)[0]))]
        by_day = next((match[0] for match in found if int(match[1]) > 12 >= int(match[3])), None)
        by_month = next((match[0] for match in found if int(match[3]) > 12 >= int(match[1])), None)
        # Nobody writes the month first with dots.
        doubtful = next((match[0] for match in found if match[2] != "." and int(match[1]) != int(match[3])), None)
        if day_first is None and by_day and by_month:
            raise UnreadableError(f"{by_day} has the day first and {by_month} the month; write dates as 2020-03-31")
        if day_first is None and doubtful and not (by_day or by_month):
            raise UnreadableError(
                f"the date {doubtful} is ambiguous; pass --date-order day-first or month-first, or write 2020-03-31"
            )
        self._day_first = not by_month if day_first is None else day_first

    def read(self, text: str, *, birth: bool = False) -> str:
        """ISO 8601 text."""
        if birth and re.fullmatch(r"\d{4}(-\d\d)?", text):
            return text
        try:
            if _ISO.fullmatch(text):
                return date.fromisoformat(text[:10]).isoformat() + text[10:]
            day, clock = _parts(text)
            return self._date(day, birth).isoformat() + (f"T{_time(clock)}" if clock else "")
        except (ValueError, KeyError):
            example = "1950-03-31" if birth else "2020-03-31 08:00"
            raise InvalidValueError(f"cannot read {text[:40]!r} as a date; write it like {example}") from None

    def _date(self, text: str, birth: bool) -> date:
        if match := _YEAR_FIRST.fullmatch(text):
            return date(*(int(part) for part in match.groups() if part))
        if match := _YEAR_LAST.fullmatch(text):
            first, second, year = int(match[1]), int(match[3]), match[4]
            day, month = (first, second) if self._day_first else (second, first)
        elif match := _DAY_THEN_NAME.fullmatch(text) or _NAME_THEN_DAY.fullmatch(text):
            day, month, year = int(match["day"]), _NAMED[match["month"]], match["year"]
        else:
            raise ValueError(text)
        if len(year) == 2 and birth:  # its century is anyone's guess
            raise ValueError(text)
        return date(int(year) + (2000 if len(year) == 2 else 0), month, day)


def _time(clock: re.Match[str]) -> str:
    hour, minute, second, fraction, half, zone = clock.groups("")
    if half and not 1 <= int(hour) <= 12:
        raise ValueError(hour)
    hours = int(hour) % 12 + (12 if half.lower() == "p" else 0) if half else int(hour)
    moment = time(hours, int(minute), int(second or 0), int(fraction[:6].ljust(6, "0")))
    return moment.isoformat() + ("Z" if zone.isalpha() else zone)


def has_clock(text: str) -> bool:
    return _parts(text)[1] is not None


def has_day(text: str) -> bool:
    return bool(_ISO.fullmatch(text) or _parts(text)[0])
