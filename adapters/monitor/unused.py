"""Unmapped and refused results: how they are counted, and which codes may be shown."""

import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, select

from wardwatch.adapters.presentation.wording import printable
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import STAGES, WITHDRAWN, Diagnosis, Result, own_id
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.engine.terminology.values import scale
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.readings import Reading, show_code
from wardwatch.engine.timeline.refusals import RefusalKind
from wardwatch.engine.times import microseconds

_UNUSED = schema.unused_results.c
_ROWS_AT_ONCE = 5000
_AFTER_THE_STAY = "after the stay"
_DELETE_NAMED = delete(schema.unused_results).where(_UNUSED.name == bindparam("name"))
# What `description` gives, for a row that holds no result.
NO_DESCRIPTION = {"code": "", "reason": "", "unit": "", "resembles": "", "patients_to_show": None}

_MOST_CODES_SHOWN = 50
OTHER_CODES = "other"
# What many patients' results have in common cannot be one patient's data.
_MANY_PATIENTS = 3
_PLAIN_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.%#+/ -]{0,39}")
_PLAIN_SYSTEM = re.compile(r"(?:https?://|urn:)[A-Za-z0-9_.:/-]{1,80}|99[A-Z]{1,8}|[A-Z]{1,3}|LOCAL|[Ll]ocal")
_LOINC_CODE = re.compile(r"\d{1,6}-\d")
_CODE_WORDS = frozenset(("lab", "local", "new", "old", "plasma", "quant", "serum", "test"))

# With no name to go by, a new code must have come for this many patients while an input did not.
_PATIENTS_TO_SUSPECT = 10
# The other inputs must also have kept coming for this long, since most labs are not drawn every hour.
_SILENT_SECONDS_TO_SUSPECT = 6 * 3600
# With one of these words, a name is that of another test.
_OTHER_TEST = re.compile(
    r" (ur|urine|urinary|csf|fluid|pleural|ascites|ascitic|peritoneal|dialysate|stool|sweat"
    r"|isoenzymes?|clearance|excretion|ratio) "
)
_FULL_NAMES = {"c reactive protein": "crp", "lactate dehydrogenase": "ldh"}


def answers_yes(result: Result) -> bool:
    """Say whether a result is a plain yes, as the reading of a diagnosis is. Such a one is no measurement."""
    return result.value == "yes"


def is_named_by_code(result: Result | Diagnosis) -> bool:
    """Say whether the result came without an id, and was given one from its code. Mapping the code changes that."""
    prefix = own_id(result.patient, show_code(result.code))
    return result.id == prefix or result.id.startswith((f"{prefix}@", f"{prefix} in "))


def verdict_on(reading: Reading) -> str:
    """Return `unmapped` or `refused` for a result that someone may want to mend, and "" for any other."""
    result = reading.result
    is_reported = result.status not in WITHDRAWN and STAGES.get(result.status) != STAGES["registered"]
    if not reading.reason or not is_reported or result.states or answers_yes(result):
        return ""
    return "refused" if reading.analyte else "unmapped"


def description(reading: Reading, analytes: Catalog) -> dict[str, Any]:
    """Return the columns by which an unused result is counted."""
    result = reading.result
    code = (result.code,) if isinstance(result.code, str) else result.code[0] if result.code else ("",)
    name = "|".join(filter(None, code))
    unit = (result.unit or result.unit_text) if isinstance(result.value, int | float) else ""
    declared = tuple((analytes[each.name].label.lower(), each.name) for each in analytes.declarations)
    return {
        "code": printable(name[:200]),
        "reason": printable(reading.reason[:200]),
        "unit": printable(unit[:40]),
        "resembles": _input_named_in(f"{code[-1]} {result.label}"[:200], declared),
        "patients_to_show": _patients_to_show(code, result, is_known=bool(reading.analyte)),
    }


def after_the_stay(chart: Chart, analytes: Catalog, oldest: datetime, now: datetime) -> list[dict[str, Any]]:
    """Return the rows that count a chart's recent results from after a discharge or death, which may be a mistake."""
    table = chart.batch.table
    is_late = table.refused_as(RefusalKind.AFTER_DISCHARGE, RefusalKind.AFTER_DEATH)
    rows = {}
    for reading in table.readings(np.flatnonzero(is_late & (table.time >= microseconds(oldest)))):
        digest = codec.digest(f"{_AFTER_THE_STAY} {reading.result.source} {reading.time}".encode())
        rows[digest] = description(reading, analytes) | {
            "patient": chart.patient,
            "digest": digest,
            "name": own_id(chart.patient, _AFTER_THE_STAY),
            "body": "",
            "arrived": min(reading.time, now).timestamp(),
            "settings_digest": "",
            "verdict": "refused",
        }
    return list(rows.values())


def count_after_the_stay(
    database: Database, connection: Connection, patient: str, rows: list[dict[str, Any]], *, is_whole: bool
) -> None:
    """Store the rows that `after_the_stay` gave. Those of a whole chart take the place of all before them."""
    if is_whole:
        connection.execute(_DELETE_NAMED, {"name": own_id(patient, _AFTER_THE_STAY)})
    if rows:
        connection.execute(database.upsert(schema.unused_results, "reason"), rows)


def _patients_to_show(code: tuple[str, ...], result: Result, *, is_known: bool) -> int | None:
    """A sender with a shifted field can put a name or a number where the code belongs, so most codes must wait."""
    *system, value = code
    if not _PLAIN_CODE.fullmatch(value) or not all(len(each) <= 100 and each.isprintable() for each in system):
        return None
    is_plain_system = all(_PLAIN_SYSTEM.fullmatch(each) for each in system if each)
    names_patient = len(result.patient) > 2 and any(result.patient in each for each in code)
    if not is_plain_system or names_patient:
        return _MANY_PATIENTS
    is_loinc = system == [LOINC] and _LOINC_CODE.fullmatch(value)
    if is_loinc or (is_known and len(result.code) == 1) or value in ANALYTES:
        return 1
    is_measurement = isinstance(result.value, int | float) and bool(result.unit)
    return 1 if is_measurement and _holds_no_name_or_number(value) else _MANY_PATIENTS


def _holds_no_name_or_number(code: str) -> bool:
    """Say whether a code is no more than an input's name, one short abbreviation and a few digits, like CRP-HS2."""
    others = [
        word for word in re.findall(r"[A-Za-z]+", code) if word.lower() not in _CODE_WORDS and not _input_named_in(word)
    ]
    if code.isdigit() or code in others:
        # Alone, a short word may be a surname, and a few digits a record number.
        return False
    is_abbreviation = len(others) <= 1 and all(word.isupper() and len(word) <= 3 for word in others)
    return is_abbreviation and sum(map(str.isdigit, code)) <= 5


@lru_cache(maxsize=4096)
def _input_named_in(text: str, declared: tuple[tuple[str, str], ...] = ()) -> str:
    """Return the input that a text speaks of, if any. `declared` has the label and name of each of the site's own."""
    words = f" {' '.join(re.findall('[a-z]+', text.lower()))} "
    names = _FULL_NAMES | dict(declared)
    for analyte in ANALYTES.values():
        if analyte.kind in ("lab", "vital"):
            names.setdefault(analyte.label.lower(), analyte.name)
    found = [name for name in names if f" {name} " in words or f" {name}new " in words or f" new{name} " in words]
    if not found:
        return ""
    name = max(found, key=len)
    return "" if _OTHER_TEST.search(words.replace(f" {name} ", " ")) else names[name]


class CodeCount(NamedTuple):
    """How many results of one code were not used for one reason."""

    verdict: str
    code: str
    reason: str
    unit: str
    resembles: str
    results: int
    patients: int
    first_arrived: float
    patients_to_show: int | None

    @property
    def public_code(self) -> str:
        """The code, if it cannot be patient data."""
        may_show = self.patients_to_show is not None and self.patients >= self.patients_to_show
        return self.code if may_show else OTHER_CODES


def count_by_code(database: Database) -> list[CodeCount]:
    """Return what is kept, the most frequent first."""
    kind = (_UNUSED.verdict, _UNUSED.code, _UNUSED.reason, _UNUSED.unit, _UNUSED.resembles)
    query = select(
        *kind,
        func.count(),
        func.count(_UNUSED.patient.distinct()),
        func.min(_UNUSED.arrived),
        func.min(_UNUSED.patients_to_show),
    )
    query = query.where(_UNUSED.verdict != "").group_by(*kind).order_by(func.count().desc(), _UNUSED.code)
    with database.reading() as connection:
        return [CodeCount(*row) for row in connection.execute(query)]


class CachedCounts:
    """Counts afresh while that is quick. A large hospital's counts are reused, so that /health stays cheap."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._counting = threading.Lock()
        self._counts: list[CodeCount] | None = None
        self._valid_until = 0.0

    def get(self) -> list[CodeCount]:
        # While one thread counts at length, the others use the last counts.
        if not self._counting.acquire(blocking=not self._valid_until):
            return self._counts or []
        try:
            started = time.monotonic()
            if self._counts is None or started >= self._valid_until:
                self._counts = count_by_code(self._database)
                is_large = sum(each.results for each in self._counts) > _ROWS_AT_ONCE
                self._valid_until = started + 50 * (time.monotonic() - started) if is_large else 0.0
            return self._counts
        finally:
            self._counting.release()


def public_counts(counts: Collection[CodeCount], verdict: str) -> dict[str, int]:
    """Return a bounded number of codes with their counts. Those that resemble an input come first."""
    shown: Counter[str] = Counter()
    for count in sorted(counts, key=lambda each: (not each.resembles, -each.results)):
        if count.verdict == verdict:
            code = count.public_code
            shown[code if code in shown or len(shown) < _MOST_CODES_SHOWN else OTHER_CODES] += count.results
    return dict(shown)


def renamed_inputs(
    counts: Collection[CodeCount], last_arrivals: Mapping[str, float], analytes: Catalog
) -> dict[str, str]:
    """Return each input that has stopped since a new unmapped code in one of its units began, with that code."""
    began: dict[str, float] = {}
    for count in counts:
        began[count.code] = min(count.first_arrived, began.get(count.code, count.first_arrived))
    last_of_any = max(last_arrivals.values(), default=0.0)
    suspects: dict[str, str] = {}
    for count in counts:
        if count.verdict != "unmapped" or not count.unit:
            continue
        for name, last in last_arrivals.items():
            if count.resembles:
                is_likely = count.resembles == name
            else:
                is_silent = last_of_any - last >= _SILENT_SECONDS_TO_SUSPECT
                is_likely = is_silent and count.patients >= _PATIENTS_TO_SUSPECT
            if is_likely and began[count.code] > last and _is_unit_of(analytes[name], count.unit):
                suspects.setdefault(name, count.public_code)
    return suspects


def _is_unit_of(analyte: Analyte, unit: str) -> bool:
    try:
        scale(analyte, unit)
    except InvalidValueError:
        return False
    return True


def expire(database: Database, before: float) -> None:
    """Delete the unused results that arrived before then, a few at a time so that intake is not held up."""
    oldest = select(_UNUSED.arrived).where(_UNUSED.arrived < before).order_by(_UNUSED.arrived).limit(_ROWS_AT_ONCE)
    while True:
        with database.reading() as connection:
            times = connection.scalars(oldest).all()
        if not times:
            return
        with database.writing() as connection:
            connection.execute(delete(schema.unused_results).where(_UNUSED.arrived <= times[-1]))
