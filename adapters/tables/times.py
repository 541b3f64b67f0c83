"""When a row's results were collected."""

import re
from functools import lru_cache

from msgspec import Struct

from wardwatch.adapters.tables.body import BodyPart
from wardwatch.adapters.tables.cells import BLANKS
from wardwatch.adapters.tables.columns import Column, combine
from wardwatch.adapters.tables.dates import Dates, has_clock, has_day
from wardwatch.adapters.tables.header import Header
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.times import UNDATED, Moment

_WITH_ZONE = re.compile(r"T.*[-+Z]")


class RowTime(Struct, frozen=True, gc=False):
    """A row's time of collection."""

    # It is None where the cells are blank.
    moment: Moment | None
    # Why the row cannot be used.
    problem: str = ""


class TimeReader:
    """Reads the columns `date` and `time`."""

    def __init__(self, header: Header, dates: Dates) -> None:
        self._header = header
        self._dates = dates
        self._read_once = lru_cache(maxsize=2**16)(self._read_row)

    def read(self, part: BodyPart) -> Column[RowTime]:
        """Return the time of each row."""
        if not self._header.is_timed:
            return Column.constant(RowTime(UNDATED), len(part.numbers))
        return combine(self._read_once, part.role("date"), part.role("time"))

    def _read_row(self, date: str, time: str) -> RowTime:
        text = "" if time.lower() in BLANKS else time
        if date.lower() not in BLANKS and not has_day(text):
            # A spreadsheet gives a date as its midnight.
            text = f"{date.removesuffix(' 00:00:00')} {text}".strip()
        if not text:
            return RowTime(None)
        try:
            moment = self._dates.read(text)
        except InvalidValueError as error:
            return RowTime(None, str(error))
        in_utc = self._header.times_in_utc and has_clock(text) and not _WITH_ZONE.search(moment)
        return RowTime(f"{moment}Z" if in_utc else moment)
