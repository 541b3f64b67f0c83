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
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.specimens import wrong_specimen
from wardwatch.engine.terminology.values import COMPARATORS, check_form, measure
from wardwatch.engine.timeline.identities import Identifier, Identity
from wardwatch.engine.times import UNDATED, Moment, span

Verdict = Literal["used", "refused", "ignored"]

# The fault that a live ward gives to a result from its future. Such a result has no place on the timeline.
AHEAD_OF_CLOCK = "collected over 24 hours after the ward's own clock"

_REPORTED = frozenset(STAGES) - WITHDRAWN - {"registered"}
# Two clocks may differ by a change to or from summer time, and by a little drift.
_CLOCK_ERROR = timedelta(hours=1, minutes=10)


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
        self.value = None
        self.reason = reason
        self.on_timeline = on_timeline


class Examiner:
    """Checks results against the terminology and one site's settings."""

    def __init__(self, site: Site) -> None:
        self.zone = site.zone
        self._identities = lru_cache(maxsize=20_000)(Identifier(site).identities)
        self._timed = lru_cache(maxsize=4096)(self._time)
        self._stamped = lru_cache(maxsize=64)(self._stamp)
        self._deadline = lru_cache(maxsize=4096)(self._latest_collection)

    def read(self, results: Iterable[Result]) -> list[Reading]:
        """Return a reading for each result. A diagnosis that names several conditions gives one for each."""
        readings = []
        moment: Moment | None = None
        time, date_only, no_time = self._timed("")
        for result in results:
            # The results of a panel mostly come together. Equal datetimes can differ by a daylight-saving fold.
            if result.time is not moment and (type(moment) is not str or result.time != moment):
                moment = result.time
                time, date_only, no_time = self._timed(str(moment or ""))
            for identity in self._identities(result.code, result.unit, result.unit_text):
                reading = Reading(result, identity.analyte, time, None, "", date_only, True)
                self._check(reading, identity, no_time)
                readings.append(reading)
        return readings

    def _check(self, reading: Reading, identity: Identity, no_time: str) -> None:
        """Give a reading its value, or the reason to refuse it."""
        result = reading.result
        analyte = identity.analyte
        if analyte is None or identity.look_alike:
            reading.refuse(identity.refusal)
            reading.look_alike = identity.look_alike
        elif result.specimen and (other_specimen := wrong_specimen(analyte, result.specimen)):
            reading.refuse(other_specimen)
            reading.look_alike = True
        elif result.status not in _REPORTED:
            reading.refuse(result.fault or _not_reported(result.status))
        elif no_time or not result.patient or result.fault == AHEAD_OF_CLOCK:
            reading.refuse(result.fault or no_time or "no patient")
        elif (result.issued or result.updated) and self._is_collected_after_sending(reading, analyte):
            reading.refuse("collected after it was sent, so its date or time zone is wrong")
        elif identity.refusal or result.fault:
            reading.refuse(result.fault or identity.refusal, on_timeline=True)
        else:
            value = result.value
            try:
                if type(value) is float and value == value and identity.scale and not result.comparator:
                    reading.value = identity.scale.canonical(value)
                else:
                    check_form(identity.form, value)
                    reading.value, reading.comparator = _measure(analyte, identity.unit, result)
            except InvalidValueError as error:
                reading.refuse(str(error), on_timeline=True)

    def _is_collected_after_sending(self, reading: Reading, analyte: Analyte) -> bool:
        # A diagnosis with a wrong date is kept, because it may be the reason that the patient is watched.
        if analyte.kind not in ("lab", "vital"):
            return False
        is_after = False
        for sent in (reading.result.issued, reading.result.updated):
            if sent and (deadline := self._deadline(str(sent))):
                if reading.time <= deadline:
                    return False
                is_after = True
        return is_after

    def _latest_collection(self, sent: str) -> datetime | None:
        """Return the latest time of collection for a result that was sent then. None if `sent` is no real time."""
        try:
            last = span(sent, self.zone)[1]
        except InvalidValueError:
            return None
        # A system whose clock was never set writes 1970 or earlier.
        return last + _CLOCK_ERROR if 1970 < last.year < 3000 else None

    def as_sent(self, reading: Reading) -> tuple[str, float | None] | None:
        """The lab that a reported result feeds, and its converted value, even an impossible one. None for any other."""
        result = reading.result
        analyte = reading.analyte
        if not (analyte and analyte.kind == "lab" and reading.on_timeline) or result.value is None:
            return None
        if reading.value is None and type(result.value) is float and isfinite(result.value):
            identities = self._identities(result.code, result.unit, result.unit_text)
            in_unit = next(each.scale for each in identities if each.analyte is analyte)
            return analyte.name, in_unit.convert(result.value) if in_unit else None
        return analyte.name, reading.value

    def name_for(self, result: Result) -> str:
        """An id for a result that has none, the same however its code, unit and time are written."""
        identity = self._identities(result.code, result.unit, result.unit_text)[0]
        analyte = identity.analyte
        what = analyte.name if analyte and not identity.look_alike else show_code(result.code)
        # A result from another sample must not pass for a version of the blood result of the same time.
        if analyte and wrong_specimen(analyte, result.specimen):
            what += f" in {show_code(result.specimen)}"
        elif result.specimen_id:
            what += f" in {result.specimen_id}"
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
