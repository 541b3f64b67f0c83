"""Checks results: what each is, its canonical value, and its time. Each distinct test and time is checked once."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from math import isfinite, nan
from typing import NamedTuple

import numpy as np

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Codes, Diagnosis, Result, own_id
from wardwatch.engine.records.table import Mask, ResultTable, Rows
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.specimens import wrong_specimen
from wardwatch.engine.terminology.values import is_quantity
from wardwatch.engine.timeline.checked_values import CheckedTest, converted, is_readable, read_other_values
from wardwatch.engine.timeline.comments import Content
from wardwatch.engine.timeline.identities import Identifier
from wardwatch.engine.timeline.readings import COMPARATOR_WORDS, Reading, ReadingTable, show_code
from wardwatch.engine.timeline.refusals import AFTER_SENDING, Refusal, RefusalKind
from wardwatch.engine.timeline.sending import collected_after_sending
from wardwatch.engine.times import UNDATED, Moment, microseconds, span

_NO_PATIENT = Refusal(RefusalKind.NO_PATIENT, "no patient")


class _Time(NamedTuple):
    """A time of collection."""

    instant: datetime
    microseconds: int
    is_date_only: bool
    refusal: Refusal | None


class ResultValidator:
    """Checks results against the terminology and one site's settings."""

    def __init__(self, site: Site) -> None:
        self.zone = site.zone
        # A feed has few distinct tests, and the results of a panel share their times.
        self._identities = lru_cache(maxsize=20_000)(Identifier(site).identities)
        self._tests = lru_cache(maxsize=20_000)(self._check_test)
        self._time = lru_cache(maxsize=2**16)(self._check_time)
        self._stamp = lru_cache(maxsize=4096)(self._time_in_id)

    def read(self, records: Iterable[Result | Diagnosis]) -> list[Reading]:
        """Return a reading for each record. One that states several inputs, as `132/84` does, gives one for each."""
        return self.check_records(list(records)).readings()

    def first_readings(self, records: Iterable[Result | Diagnosis]) -> list[Reading]:
        """Return exactly one reading for each record, in their order."""
        table = self.check_records(list(records))
        return table.readings(np.flatnonzero(np.diff(table.result, prepend=-1)))

    def check_records(self, records: Sequence[Result | Diagnosis], more: ResultTable | None = None) -> ReadingTable:
        """Return the readings of some records, and then those of the results in `more`."""
        results = ResultTable.of([each if isinstance(each, Result) else each.as_result() for each in records])
        table = self.check(ResultTable.joined([results, more]) if more else results)
        table.diagnoses = {row: each for row, each in enumerate(records) if isinstance(each, Diagnosis)}
        return table

    def check(self, results: ResultTable) -> ReadingTable:
        """Return the readings of a table's results, in their order."""
        by_test = list(map(self._tests_of, results.tests))
        tests = [test for own in by_test for test in own]
        result, test = _expanded(results.test, [len(own) for own in by_test])
        times = [self._time(str(each.time or "")) for each in results.collections]
        collected = np.array([each.microseconds for each in times], dtype=np.int64)
        analytes = list(dict.fromkeys(each.identity.analyte for each in tests))
        collection = results.collection[result]
        table = ReadingTable(
            results=results,
            analytes=analytes,
            times=[each.instant for each in times],
            dates_only=np.array([each.is_date_only for each in times], dtype=bool),
            stays=[each.encounter for each in results.collections],
            result=result,
            collection=collection,
            analyte=np.array([analytes.index(each.identity.analyte) for each in tests], dtype=np.intp)[test],
            time=collected[collection],
            value=converted(results.number[result], tests, test),
            comparator=np.array([COMPARATOR_WORDS.index(each.comparator) for each in tests], dtype=np.int8)[test],
            refusal=np.zeros(len(result), dtype=np.intp),
        )
        table.refusal = np.array([table.position_of(each.refusal) for each in tests], dtype=np.intp)[test]
        _refuse_by_collection(table, times, collected_after_sending(results, collected, self.zone)[result])
        read_other_values(table, tests, test)
        table.value[table.refusal != 0] = nan
        return table

    def as_sent(self, reading: Reading) -> tuple[str, float | None] | None:
        """Return the lab that a reported result feeds, and its converted value, even an impossible one."""
        result = reading.result
        analyte = reading.analyte
        if not (analyte and analyte.kind == "lab" and reading.on_timeline) or result.value is None:
            return None
        if reading.value is None and type(result.value) is float and isfinite(result.value):
            identities = self._identities(result.code, result.unit, result.unit_text)
            in_unit = next(each.scale for each in identities if each.analyte is analyte)
            return analyte.name, in_unit.convert(result.value) if in_unit else None
        return analyte.name, reading.value

    def known_content(self, result: Result) -> Content:
        """Return how much a result's text says by the words and units of its own input, which a site may declare."""
        identity = self._identities(result.code, result.unit, result.unit_text)[0]
        analyte = identity.analyte
        if analyte is None or not isinstance(result.value, str):
            return Content.PROSE
        # On a flowsheet, `Room air` says as much as `2 L/min` does, and may correct it.
        if analyte.kind == "vital" and is_readable(identity, result.value):
            return Content.NUMBER
        if analyte.choices:
            return Content.ANSWER if result.value.strip().lower() in analyte.spellings else Content.PROSE
        return Content.NUMBER if is_quantity(result.value, analyte.units) else Content.PROSE

    def instant_of(self, moment: Moment | None) -> datetime:
        """Return a time of collection as a reading has it."""
        return self._time(str(moment or "")).instant

    def name_for(self, record: Result | Diagnosis) -> str:
        """Return an id for a record that has none. It is the same however its code, unit and time are written."""
        result = record if isinstance(record, Result) else record.as_result()
        return self._name(result, self._subject(result))

    def names_for(self, results: ResultTable) -> list[str]:
        """Return the ids of a table's rows, with one made for each row that has none."""
        if all(results.ids):
            return list(results.ids)
        subjects = [self._subject(test) for test in results.tests]
        return [
            name or self._name(results.collections[collection], subjects[test])
            for name, test, collection in zip(
                results.ids, results.test.tolist(), results.collection.tolist(), strict=True
            )
        ]

    def _subject(self, test: Result) -> tuple[str, bool]:
        """Return what a test measures, and whether that already names its specimen."""
        identity = self._identities(test.code, test.unit, test.unit_text)[0]
        analyte = identity.analyte
        what = analyte.name if analyte and not identity.look_alike else show_code(test.code)
        # A result from another sample must not pass for a version of the blood result of the same time.
        if analyte and wrong_specimen(analyte, test.specimen, test.code):
            return f"{what} in {show_code(test.specimen)}", True
        return what, False

    def _name(self, collection: Result, subject: tuple[str, bool]) -> str:
        what, names_specimen = subject
        if collection.specimen_id and not names_specimen:
            what += f" in {collection.specimen_id}"
        return own_id(collection.patient, what + self._stamp(str(collection.time or "")))

    def _time_in_id(self, moment: str) -> str:
        time = self._time(moment).instant
        return "" if time == UNDATED else f"@{time.isoformat()[:-6]}Z"

    def _tests_of(self, sent: Result) -> list[CheckedTest]:
        """Return a test for each input that a result's codes name, and then for each that only its text states."""
        tests = self._tests(
            sent.code, sent.unit, sent.unit_text, sent.specimen, sent.status, sent.fault, sent.comparator
        )
        return tests + tests[0].also_in(sent.value) if isinstance(sent.value, str) else tests

    def _check_test(
        self,
        code: str | Codes,
        unit: str | None,
        unit_text: str,
        specimen: Codes,
        status: str,
        fault: str,
        comparator: str,
    ) -> list[CheckedTest]:
        return [
            CheckedTest.of(identity, code=code, specimen=specimen, status=status, fault=fault, comparator=comparator)
            for identity in self._identities(code, unit, unit_text)
        ]

    def _check_time(self, moment: str) -> _Time:
        try:
            if not moment:
                raise InvalidValueError("no collection time")
            first, last = span(moment, self.zone)
            if first is not last and last - first > timedelta(days=2):
                raise InvalidValueError("a collection time without a day")
            if first != UNDATED and not 1900 < first.year < 3000:
                raise InvalidValueError("a placeholder for a collection time")
        except InvalidValueError as error:
            return _Time(UNDATED, microseconds(UNDATED), False, Refusal(RefusalKind.NO_TIME, str(error)))
        return _Time(first, microseconds(first), first is not last, None)


def _expanded(test: Rows, inputs_named: list[int]) -> tuple[Rows, Rows]:
    """Return a row for each input that a result names: its result, and its position among all the tests' inputs."""
    if sum(inputs_named) == len(inputs_named):
        return np.arange(len(test)), test
    counts = np.array(inputs_named)
    result = np.repeat(np.arange(len(test)), counts[test])
    within_result = np.arange(len(result)) - np.searchsorted(result, result)
    return result, (np.cumsum(counts) - counts)[test[result]] + within_result


def _refuse_by_collection(table: ReadingTable, times: list[_Time], is_after_sending: Mask) -> None:
    """Take the results without a patient or a usable time off the timeline."""
    refusals = [
        time.refusal if collection.patient else time.refusal or _NO_PATIENT
        for time, collection in zip(times, table.results.collections, strict=True)
    ]
    if not any(refusals) and not is_after_sending.any():
        return
    refusal = np.array([table.position_of(each) for each in refusals])[table.collection]
    refusal[is_after_sending] = table.position_of(AFTER_SENDING)
    # A diagnosis with a wrong date is kept, because it may be the reason that the patient is watched.
    is_spared = is_after_sending & ~table.of_kind("lab", "vital")
    rows = np.flatnonzero((refusal != 0) & ~is_spared & table.on_timeline())
    for row in rows[table.refused_as(RefusalKind.UNFIT)[rows]].tolist():
        # What its sender said of it explains more than the lack of a time does.
        own = table.refusals[table.refusal[row]]
        by_collection = table.refusals[refusal[row]]
        if own and by_collection and by_collection != AFTER_SENDING:
            refusal[row] = table.position_of(Refusal(by_collection.kind, own.text))
    table.refusal[rows] = refusal[rows]
