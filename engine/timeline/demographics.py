"""A patient's date of birth and sex, as their records give them."""

from collections.abc import Sequence
from datetime import date, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Patient
from wardwatch.engine.records.table import Rows
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.values import measure
from wardwatch.engine.times import Moment, span

# The two inputs that a patient's own record gives.
AGE = "age"
SEX = "sex"

_LONGEST_DAY = timedelta(days=2)
_NO_DAY = "age may be a year out: the date of birth has no day"


class Demographics(NamedTuple):
    """What is known of a person, with the warnings that each of their assessments must carry."""

    born: date | None = None
    # 1 for male and 0 for female.
    sex: float | None = None
    # The records disagree, so no age or sex can be trusted, not even one that came as a result.
    is_contradictory: bool = False
    warnings: tuple[str, ...] = ()


_UNKNOWN = Demographics()
_CONTRADICTORY = Demographics(
    is_contradictory=True,
    warnings=("age and sex are unknown: the patient's records disagree, and may be two people's",),
)


def demographics_of(details: Sequence[Patient], zone: tzinfo) -> Demographics:
    """Return what a patient's current records agree on."""
    if not details:
        return _UNKNOWN
    births = {each.birth_date for each in details if each.birth_date}
    sexes = {_sex(each.sex) for each in details} - {None}
    # One date of birth may be written in two ways.
    if len(sexes) > 1 or (len(births) > 1 and len({span(each, zone) for each in births}) > 1):
        return _CONTRADICTORY
    sex = sexes.pop() if sexes else None
    if not births:
        return Demographics(sex=sex)
    born, has_day = _date_of_birth(births.pop(), zone)
    return Demographics(born, sex, warnings=() if has_day else (_NO_DAY,))


def _date_of_birth(written: Moment, zone: tzinfo) -> tuple[date, bool]:
    """Return a date of birth, and whether its day is known. A year or a month alone counts from its middle."""
    try:
        return date.fromisoformat(str(written)), True
    except ValueError:
        first, last = span(written, zone)
        return (first + (last - first) / 2).astimezone(zone).date(), last - first <= _LONGEST_DAY


def day_number(day: date) -> int:
    """Return a date as the number YYYYMMDD."""
    return day.year * 10_000 + day.month * 100 + day.day


def completed_years(start: Rows, end: Rows) -> Rows:
    """Return the whole years between pairs of dates, which are given as `day_number` gives them."""
    return (end - start) // 10_000


@lru_cache(maxsize=64)
def _sex(word: str | None) -> float | None:
    try:
        measured = measure(ANALYTES[SEX], word, None)
    except InvalidValueError:
        return None
    return measured[0] if measured else None
