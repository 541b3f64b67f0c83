"""Rules 1, 2 and 4 for one result: what it is, its canonical value, and its time."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from math import isfinite
from typing import Literal

from msgspec import Struct

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import STAGES, WITHDRAWN, Codes, Result, own_id
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.engine.terminology.codes import meaning
from wardwatch.engine.terminology.specimens import wrong_specimen
from wardwatch.engine.terminology.values import COMPARATORS, Scale, measure, scale
from wardwatch.engine.times import UNDATED, Moment, span

Verdict = Literal["used", "refused", "ignored"]

_REPORTED = frozenset(STAGES) - WITHDRAWN - {"registered"}


class Reading(Struct, gc=False):
    """A result after its checks. With a `reason`, it is refused or ignored."""

    result: Result
    analyte: Analyte | None
    time: datetime = UNDATED
    value: float | None = None
    comparator: str = ""
    date_only: bool = False
    # It is a current result for its analyte at a known time, even if its value was refused.
    on_timeline: bool = False
    reason: str = ""
    stay: str = ""
    # It only resembles its analyte.
    look_alike: bool = False

    @property
    def verdict(self) -> Verdict:
        return "ignored" if self.analyte is None else "refused" if self.reason else "used"

    def refuse(self, reason: str, *, on_timeline: bool = False) -> None:
        self.value, self.reason, self.on_timeline = None, reason, on_timeline


class _Identity(Struct, frozen=True):
    """All that follows from a result's codes and units, which repeat far more than its values do."""

    analyte: Analyte | None
    unit: str | None = None
    # Set when a plain number needs nothing more than this.
    scale: Scale | None = None
    refusal: str = ""
    # Though refused, it is a result for this analyte.
    genuine: bool = True


class Examiner:
    """Checks results against the terminology and one site's settings."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.zone = site.zone
        self._local = {(code.system, code.code): code for code in site.codes}
        self._identify = lru_cache(maxsize=20_000)(self._identity)
        self._timed = lru_cache(maxsize=4096)(self._time)
        self._stamped = lru_cache(maxsize=64)(self._stamp)

    def read(self, results: Iterable[Result]) -> list[Reading]:
        identify, readings = self._identify, []
        moment: Moment | None = None
        time, date_only, no_time = self._timed("")
        for result in results:
            identity = identify(result.code, result.unit, result.unit_text, result.specimen)
            # The results of a panel mostly come together. Equal datetimes can differ by a daylight-saving fold.
            if result.time is not moment and (type(moment) is not str or result.time != moment):
                moment = result.time
                time, date_only, no_time = self._timed(str(moment or ""))
            reading = Reading(result, identity.analyte, time, None, "", date_only, True)
            readings.append(reading)
            if identity.analyte is None or not identity.genuine:
                reading.refuse(identity.refusal)
                reading.look_alike = not identity.genuine
            elif result.status not in _REPORTED:
                reading.refuse(result.fault or _not_reported(result.status))
            elif no_time or not result.patient:
                reading.refuse(result.fault or no_time or "no patient")
            elif identity.refusal or result.fault:
                reading.refuse(result.fault or identity.refusal, on_timeline=True)
            else:
                try:
                    value = result.value
                    if type(value) is float and value == value and identity.scale and not result.comparator:
                        reading.value = identity.scale.canonical(value)
                    else:
                        reading.value, reading.comparator = _measure(identity.analyte, identity.unit, result)
                except InvalidValueError as error:
                    reading.refuse(str(error), on_timeline=True)
        return readings

    def as_sent(self, reading: Reading) -> tuple[str, float | None] | None:
        """The lab that a reported result feeds, and its converted value, even an impossible one. None for any other."""
        result, analyte = reading.result, reading.analyte
        if not (analyte and analyte.kind == "lab" and reading.on_timeline) or result.value is None:
            return None
        if reading.value is None and type(result.value) is float and isfinite(result.value):
            in_unit = self._identify(result.code, result.unit, result.unit_text, result.specimen).scale
            return analyte.name, in_unit.convert(result.value) if in_unit else None
        return analyte.name, reading.value

    def name_for(self, result: Result) -> str:
        """An id for a result that has none, the same however its code, unit and time are written."""
        identity = self._identify(result.code, result.unit, result.unit_text, result.specimen)
        what = identity.analyte.name if identity.analyte and identity.genuine else show_code(result.code)
        return own_id(result.patient, what + self._stamped(str(result.time or "")))

    def _stamp(self, moment: str) -> str:
        time = self._timed(moment)[0]
        return "" if time == UNDATED else f"@{time.isoformat()[:-6]}Z"

    def _time(self, moment: str) -> tuple[datetime, bool, str]:
        """The instant, whether only its date is known, and why it cannot be used."""
        if not moment:
            return UNDATED, False, "no collection time"
        try:
            first, last = span(moment, self.zone)
        except InvalidValueError as error:
            return UNDATED, False, str(error)
        if first is not last and last - first > timedelta(days=2):
            return UNDATED, False, "a collection time without a day"
        if first != UNDATED and not 1900 < first.year < 3000:
            return UNDATED, False, "a placeholder for a collection time"
        return first, first is not last, ""

    def _identity(self, code: str | Codes, unit: str | None, unit_text: str, specimen: Codes) -> _Identity:
        codes = (("", code),) if isinstance(code, str) else code
        local = [self._local[coding] for coding in codes if coding in self._local]
        default_unit = next((entry.unit for entry in local if entry.unit), None)
        if local:
            names = [entry.input for entry in local]
        elif isinstance(code, str) and code in ANALYTES:
            names = [code]
        else:
            meanings = [found for coding in codes if (found := meaning(*coding))]
            names = [found.analyte for found in meanings]
            if doubt := next((found for found in meanings if found.relation != "same"), None):
                why = f"{doubt.why}; map its code to accept it" if doubt.why else f"it is not {doubt.analyte} itself"
                refusal = f"coded as {doubt.name}: {why}"
                return _Identity(ANALYTES[doubt.analyte], refusal=refusal, genuine=doubt.relation == "variant")
        if not names:
            return _Identity(None, refusal="unmapped code" if codes else "no code")
        analyte = ANALYTES[names[0]]
        if refusal := wrong_specimen(analyte, specimen):
            return _Identity(analyte, refusal=refusal, genuine=False)
        if len(set(names)) > 1 and set(names) != {"crp", "hs_crp"} and not analyte.choices:
            return _Identity(analyte, refusal=f"its codes disagree: {' and '.join(sorted(set(names)))}")
        if unit is not None or code != analyte.name:
            unit = (unit or "").strip() or unit_text.strip()
            unit = self._site.unit_spellings.get(unit, unit) or default_unit
            unit = unit or self._site.default_units.get(analyte.name, "")
        try:
            return _Identity(analyte, unit, None if analyte.choices else scale(analyte, unit, unit_text))
        except InvalidValueError:
            # Not refused yet: a text value may bring its own unit.
            return _Identity(analyte, unit)


def _measure(analyte: Analyte, unit: str | None, result: Result) -> tuple[float, str]:
    if result.comparator not in COMPARATORS:
        raise InvalidValueError(f"unknown comparator {result.comparator[:20]!r}")
    measured = measure(analyte, result.value, unit, result.unit_text)
    if measured is None:
        raise InvalidValueError("no value")
    return measured[0], COMPARATORS[result.comparator] or measured[1]


def _not_reported(status: str) -> str:
    if status in WITHDRAWN:
        return f"withdrawn ({status})"
    return "not reported yet" if status in STAGES else f"unknown status {status[:40]!r}"


def show_code(code: str | Codes) -> str:
    return (
        code if isinstance(code, str) else " ".join(f"{system}|{value}" if system else value for system, value in code)
    )
