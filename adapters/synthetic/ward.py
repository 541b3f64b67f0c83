"""Synthetic stays with a daily panel. No real patient is in them, and no figure about a model may come from them."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from math import exp
from random import Random
from typing import NamedTuple

from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.terminology.codes import LOINC, SNOMED

SyntheticRecord = Patient | Stay | Result

START = datetime(2020, 4, 1, 6, tzinfo=UTC)
DAYS = 6


class Measurement(NamedTuple):
    """A lab or vital sign, and how it moves between health and critical illness."""

    loinc: str
    unit: str
    well: float
    ill: float
    # This is the standard deviation between patients, on the log scale.
    spread: float
    decimals: int


class Course(NamedTuple):
    """How severe an illness is, from 0 to 1, on the first and the last day."""

    first: float
    last: float

    def at(self, share: float) -> float:
        """Return the severity after some share of the stay."""
        return self.first + (self.last - self.first) * share


_LDH = "2532-0"
_CRP = "1988-5"
_TESTS = (
    Measurement(_LDH, "U/L", well=210, ill=720, spread=0.15, decimals=0),
    Measurement(_CRP, "mg/L", well=8, ill=190, spread=0.3, decimals=1),
    Measurement("6690-2", "10*9/L", well=5.5, ill=12, spread=0.2, decimals=1),  # white cells
    Measurement("736-9", "%", well=27, ill=4.5, spread=0.12, decimals=1),  # lymphocytes
    Measurement("770-8", "%", well=60, ill=89, spread=0.015, decimals=1),  # neutrophils
    Measurement("777-3", "10*9/L", well=240, ill=150, spread=0.2, decimals=0),  # platelets
    Measurement("3094-0", "mg/dL", well=13, ill=42, spread=0.2, decimals=0),  # BUN
    Measurement("2160-0", "mg/dL", well=0.85, ill=1.5, spread=0.15, decimals=2),  # creatinine
    Measurement("1920-8", "U/L", well=26, ill=62, spread=0.25, decimals=0),  # AST
    Measurement("2951-2", "mmol/L", well=139, ill=141, spread=0.015, decimals=0),  # sodium
    Measurement("30341-2", "mm/h", well=18, ill=48, spread=0.3, decimals=0),  # ESR
    Measurement("14979-9", "s", well=33, ill=39, spread=0.08, decimals=1),  # aPTT
    Measurement("9279-1", "/min", well=16, ill=30, spread=0.08, decimals=0),  # respiratory rate
    Measurement("59408-5", "%", well=97, ill=87, spread=0.006, decimals=0),  # SpO2
    Measurement("9269-2", "{score}", well=15, ill=14.2, spread=0, decimals=0),  # GCS
)
_LOWEST_MEASURABLE_CRP = 10.0
_WARDS = ("East 4", "West 2")
# These are diabetes, heart failure, COPD and obesity in SNOMED CT.
_CONDITIONS = ("44054006", "84114007", "13645005", "414916001")
_COURSES = (
    Course(first=0.45, last=0.95),
    Course(first=0.1, last=0.1),
    Course(first=0.7, last=0.3),
    Course(first=0.4, last=0.6),
    Course(first=0.3, last=0.05),
    Course(first=0.75, last=0.8),
)
# In every twelve patients, those with these numbers have one of a real feed's quirks.
_QUIRK_CYCLE = 12
_HAS_A_PRELIMINARY_CRP = 4
_HAS_LDH_IN_A_WRONG_UNIT = 9
_IS_A_CHILD = 11


def synthetic_records(
    patients: int = 12, seed: int = 0, days: int = DAYS, start: datetime = START, numbered_from: int = 1
) -> Iterator[SyntheticRecord]:
    """Yield each patient, their stay and their results, with one panel a day from `start`.

    The stays are mostly clean, but have a real feed's quirks: a wrong unit, a bound, a preliminary result, a child.
    """
    random = Random(seed)
    for number in range(numbered_from, numbered_from + patients):
        yield from patient_records(number, random, days=days, start=start)


def patient_records(
    number: int, random: Random, *, days: int, start: datetime, course: Course | None = None
) -> Iterator[SyntheticRecord]:
    """Yield one patient, their stay and their results. Without a `course`, their number chooses one."""
    patient = f"synthetic-{number:02}"
    stay = f"synthetic-stay-{number:02}"
    course = course or _COURSES[(number - 1) % len(_COURSES)]
    quirk = number % _QUIRK_CYCLE
    age = 15 if quirk == _IS_A_CHILD else round(random.gauss(50 + 30 * course.last, 6))
    admitted = start + timedelta(minutes=random.randrange(180))
    birth_date = date(start.year - age - 1, random.randint(5, 12), random.randint(1, 28))
    yield Patient(patient, birth_date, random.choice(("male", "female")))
    yield Stay(stay, patient, admitted, ward=_WARDS[number % len(_WARDS)], bed=str(number % 60))
    for code in random.sample(_CONDITIONS, 2 if age > 55 else 0):
        yield Result(patient, admitted, ((SNOMED, code),), "yes", id=f"{patient}-{code}")

    # A patient runs high or low in each test throughout their stay.
    offsets = [random.gauss(0, 1) for _ in _TESTS]
    for day in range(days):
        time = admitted + timedelta(days=day, minutes=random.randrange(10, 90))
        severity = course.at(day / max(days - 1, 1))
        for test, offset in zip(_TESTS, offsets, strict=True):
            value = value_at(test, severity, deviation=0.8 * offset + random.gauss(0, 0.3))
            is_bound = test.loinc == _CRP and value < _LOWEST_MEASURABLE_CRP
            is_preliminary = quirk == _HAS_A_PRELIMINARY_CRP and test.loinc == _CRP and day == days - 1
            has_wrong_unit = quirk == _HAS_LDH_IN_A_WRONG_UNIT and test.loinc == _LDH
            yield Result(
                patient=patient,
                time=time,
                code=((LOINC, test.loinc),),
                value=_LOWEST_MEASURABLE_CRP if is_bound else value,
                unit="mg/dL" if has_wrong_unit else test.unit,
                id=f"{patient}-{day}-{test.loinc}",
                status="preliminary" if is_preliminary else "final",
                encounter=stay,
                comparator="<" if is_bound else "",
            )


def value_at(test: Measurement, severity: float, deviation: float) -> float:
    """Return the value at this severity, so many standard deviations from the typical one."""
    typical = test.well * (test.ill / test.well) ** severity
    value = float(round(typical * exp(test.spread * deviation), test.decimals))
    return min(value, 100.0) if test.unit == "%" else value
