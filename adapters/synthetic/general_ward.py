"""The demo's general ward. It is synthetic: no real patient is in it, and no figure about a model may come from it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from heapq import merge
from itertools import count, groupby
from operator import itemgetter
from random import Random
from typing import Any, NamedTuple

from msgspec.structs import replace

from wardwatch.adapters.fhir.export import resource
from wardwatch.adapters.synthetic.ward import START, Course, Measurement, SyntheticRecord, patient_records, value_at
from wardwatch.engine.records import Result, Stay
from wardwatch.engine.terminology.codes import LOINC, SNOMED


class _Story(NamedTuple):
    """What happens to one patient."""

    course: Course
    has_covid: bool = False
    # Their vital signs worsen steeply in the hours after their last blood draw.
    collapses: bool = False
    # Their last draw has a critical potassium, and nothing else shows it.
    has_high_potassium: bool = False
    # Their pulse is so slow that it alone calls for a response.
    has_slow_pulse: bool = False
    # Nobody charts their oxygen or consciousness.
    has_incomplete_sets: bool = False
    # Nobody takes their vital signs on the last day.
    is_overlooked: bool = False


_STORIES = (
    _Story(Course(first=0.3, last=0.72), has_covid=True),
    _Story(Course(first=0.1, last=0.1), collapses=True),
    _Story(Course(first=0.6, last=0.15), has_covid=True),
    _Story(Course(first=0.15, last=0.1), has_high_potassium=True),
    _Story(Course(first=0.1, last=0.05), has_slow_pulse=True),
    _Story(Course(first=0.2, last=0.52)),
    _Story(Course(first=0.2, last=0.25), has_incomplete_sets=True),
    _Story(Course(first=0.3, last=0.25), is_overlooked=True),
    _Story(Course(first=0.35, last=0.35), has_covid=True),
    _Story(Course(first=0.4, last=0.1)),
    _Story(Course(first=0.1, last=0.05)),
    _Story(Course(first=0.05, last=0.2)),
)
_COVID = "840539006"
_POTASSIUM = "2823-3"
_PULSE = "8867-4"
_OXYGEN_FLOW = "3151-8"
_GCS = "9269-2"
_VITAL_SIGNS = (
    Measurement("9279-1", "/min", well=15, ill=32, spread=0.05, decimals=0),  # respiratory rate
    Measurement("59408-5", "%", well=98, ill=89, spread=0.005, decimals=0),  # SpO2
    Measurement("8480-6", "mm[Hg]", well=134, ill=94, spread=0.03, decimals=0),  # systolic pressure
    Measurement(_PULSE, "/min", well=70, ill=126, spread=0.04, decimals=0),
    Measurement("8310-5", "Cel", well=36.6, ill=38.6, spread=0.004, decimals=1),  # temperature
)
_CHARTED = {_GCS, *(sign.loinc for sign in _VITAL_SIGNS)}
# From these severities on, a patient is observed hourly, gets oxygen, and is confused.
_OBSERVED_HOURLY = 0.45
_ON_OXYGEN = 0.6
_CONFUSED = 1.1
_COLLAPSED = 1.2

_DRAWS = 3
_LAST_DRAW = timedelta(days=_DRAWS - 1)
_COLLAPSE_STARTS = _LAST_DRAW + timedelta(hours=5)
_COLLAPSE_TAKES = timedelta(hours=6)
_LAST_OBSERVED = _COLLAPSE_STARTS + _COLLAPSE_TAKES
_TREATED = _LAST_OBSERVED + timedelta(hours=8)
_RECOVERY_HALF_LIFE = timedelta(hours=6)
_STAY = _LAST_DRAW + timedelta(hours=47)
# A live ward opens this far into its first patients' stays, so that their collapse unfolds on the board.
_HEAD_START = _LAST_DRAW + timedelta(hours=8)
_TIME_BETWEEN_INTAKES = timedelta(days=4)


def synthetic_ward() -> list[dict[str, Any]]:
    """Return the ward as FHIR resources, each labelled as test data."""
    stays = (_stay(number, START, until=_LAST_OBSERVED) for number in range(1, len(_STORIES) + 1))
    return [resource(record, synthetic=True) for stay in stays for record in stay]


def synthetic_feed(now: datetime) -> Iterator[tuple[datetime, list[SyntheticRecord]]]:
    """Yield the records of an endless ward, in groups with their time. The first is all before `now`."""
    waiting: list[tuple[datetime, SyntheticRecord]] = []
    for intake in count():
        start = now - _HEAD_START + intake * _TIME_BETWEEN_INTAKES
        numbers = range(intake * len(_STORIES) + 1, (intake + 1) * len(_STORIES) + 1)
        waiting = list(merge(waiting, *(_sent(number, start) for number in numbers), key=itemgetter(0)))
        due = [(max(time, now), record) for time, record in waiting if time < start + _TIME_BETWEEN_INTAKES]
        for time, sent in groupby(due, key=itemgetter(0)):
            yield time, [record for _, record in sent]
        del waiting[: len(due)]


def _sent(number: int, start: datetime) -> list[tuple[datetime, SyntheticRecord]]:
    """Return a patient's records from admission to discharge, each with the time at which it is sent."""
    patient, stay, *results = _stay(number, start, until=_STAY)
    assert isinstance(stay, Stay)
    assert isinstance(stay.start, datetime)
    discharged = stay.start + _STAY
    sent = [(stay.start, patient), (stay.start, stay), (discharged, replace(stay, end=discharged, version="2"))]
    sent += ((each.time, each) for each in results if isinstance(each, Result) and isinstance(each.time, datetime))
    return sorted(sent, key=itemgetter(0))


def _stay(number: int, start: datetime, until: timedelta) -> Iterator[SyntheticRecord]:
    """Yield a patient, their stay, their labs, and their vital signs up to some time after admission."""
    story = _STORIES[(number - 1) % len(_STORIES)]
    random = Random(number)
    patient, stay, *results = patient_records(number, random, days=_DRAWS, start=start, course=story.course)
    assert isinstance(stay, Stay)
    admitted = stay.start
    assert isinstance(admitted, datetime)

    def result(time: datetime, loinc: str, value: float, unit: str) -> Result:
        name = f"{stay.patient}-{time:%d%H%M}-{loinc}"
        return Result(stay.patient, time, ((LOINC, loinc),), value, unit, id=name, encounter=stay.id)

    yield from (patient, replace(stay, version="1"))
    if story.has_covid:
        yield Result(stay.patient, admitted, ((SNOMED, _COVID),), "yes", id=f"{stay.patient}-{_COVID}")
    kept = [each for each in results if isinstance(each, Result) and each.code[0][1] not in _CHARTED]
    yield from kept
    draws = sorted({each.time for each in kept if each.unit and isinstance(each.time, datetime)})
    for time in draws:
        is_high = story.has_high_potassium and time == draws[-1]
        yield result(time, _POTASSIUM, 6.9 if is_high else round(random.gauss(4.2, 0.3), 1), "mmol/L")
    for elapsed, severity in _rounds(story, until):
        for loinc, value, unit in _observations(story, severity, random):
            yield result(admitted + elapsed, loinc, value, unit)


def _rounds(story: _Story, until: timedelta) -> Iterator[tuple[timedelta, float]]:
    """Yield the time since admission of each set of vital signs, with how ill the patient then is."""
    last = _LAST_DRAW - timedelta(hours=8) if story.is_overlooked else until
    elapsed = timedelta(minutes=5)
    while elapsed <= last:
        severity = story.course.at(min(elapsed / _LAST_DRAW, 1))
        if story.collapses and elapsed > _COLLAPSE_STARTS:
            severity = _COLLAPSED * min((elapsed - _COLLAPSE_STARTS) / _COLLAPSE_TAKES + 0.2, 1)
            if elapsed > _TREATED:
                severity *= 0.5 ** ((elapsed - _TREATED) / _RECOVERY_HALF_LIFE)
        yield elapsed, severity
        elapsed += timedelta(hours=1 if severity >= _OBSERVED_HOURLY or story.has_slow_pulse else 4)


def _observations(story: _Story, severity: float, random: Random) -> Iterator[tuple[str, float, str]]:
    for sign in _VITAL_SIGNS:
        value = value_at(sign, severity, deviation=random.gauss(0, 1))
        yield sign.loinc, 38 if story.has_slow_pulse and sign.loinc == _PULSE else value, sign.unit
    if not story.has_incomplete_sets:
        yield _OXYGEN_FLOW, 4 if severity >= _ON_OXYGEN else 0, "L/min"
        yield _GCS, 14 if severity >= _CONFUSED else 15, "{score}"
