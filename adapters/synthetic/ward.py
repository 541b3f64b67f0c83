"""A synthetic ward. No real patient is in it, and no figure about a model may come from it."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from heapq import heappop, heappush
from itertools import count
from math import exp
from random import Random
from typing import Any

from msgspec.structs import replace

from wardwatch.adapters.fhir.export import resource
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.terminology.codes import LOINC, SNOMED

START = datetime(2020, 4, 1, 6, tzinfo=UTC)
DAYS = 6

# LOINC code, unit, value when well, value when critically ill, spread between patients, decimals
_TESTS = (
    ("2532-0", "U/L", 210, 720, 0.15, 0),  # LDH
    ("1988-5", "mg/L", 8, 190, 0.3, 1),  # CRP
    ("6690-2", "10*9/L", 5.5, 12, 0.2, 1),  # white cells
    ("736-9", "%", 27, 4.5, 0.12, 1),  # lymphocytes
    ("770-8", "%", 60, 89, 0.015, 1),  # neutrophils
    ("777-3", "10*9/L", 240, 150, 0.2, 0),  # platelets
    ("3094-0", "mg/dL", 13, 42, 0.2, 0),  # BUN
    ("2160-0", "mg/dL", 0.85, 1.5, 0.15, 2),  # creatinine
    ("1920-8", "U/L", 26, 62, 0.25, 0),  # AST
    ("2951-2", "mmol/L", 139, 141, 0.015, 0),  # sodium
    ("30341-2", "mm/h", 18, 48, 0.3, 0),  # ESR
    ("14979-9", "s", 33, 39, 0.08, 1),  # aPTT
    ("9279-1", "/min", 16, 30, 0.08, 0),  # respiratory rate
    ("59408-5", "%", 97, 87, 0.006, 0),  # SpO2
    ("9269-2", "{score}", 15, 14.2, 0, 0),  # GCS
)
_WARDS = ("East 4", "West 2")
_CONDITIONS = ("44054006", "84114007", "13645005", "414916001")
# Severity, from 0 to 1, on admission and now.
_COURSES = ((0.45, 0.95), (0.1, 0.1), (0.7, 0.3), (0.4, 0.6), (0.3, 0.05), (0.75, 0.8))


def synthetic_records(
    patients: int = 12, seed: int = 0, days: int = DAYS, start: datetime = START, numbered_from: int = 1
) -> Iterator[Patient | Stay | Result]:
    """Mostly clean stays, with a real feed's quirks: a wrong unit, a bound, a preliminary result, a child."""
    random = Random(seed)
    for number in range(numbered_from, numbered_from + patients):
        name, stay = f"synthetic-{number:02}", f"synthetic-stay-{number:02}"
        first, last = _COURSES[(number - 1) % len(_COURSES)]
        quirk = number % 12
        age = 15 if quirk == 11 else round(random.gauss(50 + 30 * last, 6))
        admitted = start + timedelta(minutes=random.randrange(180))
        yield Patient(
            name,
            date(start.year - age - 1, random.randint(5, 12), random.randint(1, 28)),
            random.choice(("male", "female")),
        )
        yield Stay(stay, name, admitted, ward=_WARDS[number % len(_WARDS)], bed=str(number % 60))
        for code in random.sample(_CONDITIONS, 2 if age > 55 else 0):
            yield Result(name, admitted, ((SNOMED, code),), "yes", id=f"{name}-{code}")
        own = [random.gauss(0, 1) for _ in _TESTS]
        for day in range(days):
            time = admitted + timedelta(days=day, minutes=random.randrange(10, 90))
            severity = first + (last - first) * day / max(days - 1, 1)
            for (code, unit, well, ill, spread, decimals), offset in zip(_TESTS, own, strict=True):
                noise = exp(spread * (0.8 * offset + random.gauss(0, 0.3)))
                value = float(round(well * (ill / well) ** severity * noise, decimals))
                status = "preliminary" if quirk == 4 and day == days - 1 and code == "1988-5" else "final"
                if quirk == 9 and code == "2532-0":
                    unit = "mg/dL"
                bound = "<" if code == "1988-5" and value < 10 else ""
                value = 10.0 if bound else min(value, 100.0) if unit == "%" else value
                yield Result(
                    name, time, ((LOINC, code),), value, unit, f"{name}-{day}-{code}", status, stay, comparator=bound
                )


def synthetic_feed(start: datetime) -> Iterator[tuple[datetime, list[Patient | Stay | Result]]]:
    """An endless ward, by the time of each piece of news. Someone is admitted every ten hours."""
    due: list[tuple[datetime, int, list[Patient | Stay | Result]]] = []
    for number in count(1):
        admitted = start + timedelta(hours=10 * number)
        while due and due[0][0] < admitted:
            time, _, records = heappop(due)
            yield time, records
        patient, stay, *results = synthetic_records(1, number, DAYS, admitted, number)
        assert isinstance(stay, Stay)
        assert isinstance(stay.start, datetime)
        left = stay.start + timedelta(days=DAYS + (3 if number % 12 == 2 else 0.5))  # some stay on without new labs
        news: dict[datetime, list[Patient | Stay | Result]] = {
            stay.start: [patient, stay],
            left: [replace(stay, end=left)],
        }
        for result in results:
            assert isinstance(result, Result)
            assert isinstance(result.time, datetime)
            news.setdefault(result.time, []).append(result)
        for time, records in news.items():
            heappush(due, (time, number, records))


def synthetic_ward() -> list[dict[str, Any]]:
    return [resource(record, synthetic=True) for record in synthetic_records()]
