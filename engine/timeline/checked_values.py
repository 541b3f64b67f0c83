"""Turns the values of many results into canonical numbers, or into the reasons that they are refused."""

from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np

from wardwatch.engine.errors import ImpossibleValueError, InvalidValueError, UnitError
from wardwatch.engine.records import ENDED, STAGES, WITHDRAWN, Codes
from wardwatch.engine.records.table import Floats, Rows
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.forms import value_under
from wardwatch.engine.terminology.specimens import wrong_specimen
from wardwatch.engine.terminology.values import COMPARATORS, also_stated, measure, tidy
from wardwatch.engine.timeline.identities import Identity
from wardwatch.engine.timeline.readings import COMPARATOR_WORDS, ReadingTable
from wardwatch.engine.timeline.refusals import AHEAD_OF_CLOCK, Refusal, RefusalKind

_REPORTED = frozenset(STAGES) - WITHDRAWN - {"registered"}
_KINDS_OF_ERROR = {UnitError: RefusalKind.UNIT, ImpossibleValueError: RefusalKind.IMPOSSIBLE}


class _Arithmetic(NamedTuple):
    """The factor and offset of a unit, and the limits of its input. With the defaults, no number passes."""

    factor: float = nan
    offset: float = nan
    low: float = inf
    high: float = -inf


class CheckedTest(NamedTuple):
    """What follows for one input from a result's codes, units, specimen and status, whatever its value."""

    identity: Identity
    refusal: Refusal | None
    comparator: str
    arithmetic: _Arithmetic
    # The part of the result's text that is about this input, where its code is another input's.
    text: str | None = None

    @classmethod
    def of(
        cls, identity: Identity, *, code: str | Codes, specimen: Codes, status: str, fault: str, comparator: str
    ) -> "CheckedTest":
        """Check all of a result but its value and time."""
        refusal = _refusal_of_test(identity, code, specimen, status, fault)
        if not refusal and comparator not in COMPARATORS:
            refusal = Refusal(RefusalKind.UNREADABLE, f"unknown comparator {comparator[:20]!r}")
        arithmetic = _Arithmetic()
        if scale := identity.scale:
            arithmetic = _Arithmetic(scale.factor, scale.offset, scale.analyte.low, scale.analyte.high)
        return cls(identity, refusal, "" if refusal else COMPARATORS[comparator], arithmetic)

    def also_in(self, text: str) -> list["CheckedTest"]:
        """Return a test for each further input that a value's text states, as `132/84` does the diastolic pressure."""
        analyte = self.identity.analyte
        if self.refusal or analyte is None or analyte.kind != "vital":
            return []
        # The pressures of a pair share its unit.
        unit = self.identity.unit if analyte.written_as == "pair" else None
        return [
            CheckedTest(
                Identity(ANALYTES[name], unit), refusal=None, comparator="", arithmetic=_Arithmetic(), text=part
            )
            for name, part in also_stated(analyte, text).items()
        ]


def _refusal_of_test(identity: Identity, code: str | Codes, specimen: Codes, status: str, fault: str) -> Refusal | None:
    if identity.analyte is None:
        return Refusal(RefusalKind.UNMAPPED, identity.refusal)
    if identity.look_alike:
        return Refusal(RefusalKind.LOOK_ALIKE, identity.refusal)
    if specimen and (other_specimen := wrong_specimen(identity.analyte, specimen, code)):
        return Refusal(RefusalKind.LOOK_ALIKE, other_specimen)
    if status in WITHDRAWN:
        return Refusal(RefusalKind.ENDED if fault == ENDED else RefusalKind.WITHDRAWN, fault or f"withdrawn ({status})")
    if status not in _REPORTED:
        why = "not reported yet" if status in STAGES else f"unknown status {status[:40]!r}"
        return Refusal(RefusalKind.NOT_REPORTED, fault or why)
    if fault:
        return AHEAD_OF_CLOCK if fault == AHEAD_OF_CLOCK.text else Refusal(RefusalKind.UNFIT, fault)
    return Refusal(RefusalKind.METHOD, identity.refusal) if identity.refusal else None


def converted(number: Floats, tests: list[CheckedTest], test: Rows) -> Floats:
    """Return each plain and possible number in its canonical unit, and NaN for every other value.

    `test` holds each number's position in `tests`.
    """
    arithmetic = np.array([each.arithmetic for each in tests]).reshape(-1, len(_Arithmetic._fields))
    factor, offset, low, high = arithmetic.T.take(test, axis=1)
    value = number.copy()
    # Most numbers come in their canonical unit.
    others = np.flatnonzero((factor != 1) | (offset != 0))
    if len(others):
        with np.errstate(invalid="ignore", over="ignore"):
            value[others] = tidy((number[others] + offset[others]) * factor[others])
    return np.where((low <= value) & (value <= high), value, nan)


def read_other_values(table: ReadingTable, tests: list[CheckedTest], test: Rows) -> None:
    """Read the words, bounds and impossible numbers that `converted` has left over. Each distinct one is read once."""
    rows = np.flatnonzero(np.isnan(table.value) & (table.refusal == 0))
    if not len(rows):
        return
    results = table.results
    result = table.result[rows]
    numbers = [None if isnan(number) else number for number in results.number[result].tolist()]
    keys = list(zip(test[rows].tolist(), results.test[result].tolist(), numbers, strict=True))
    outcomes = {}
    for key in dict.fromkeys(keys):
        checked_test, sent_test, number = key
        checked = tests[checked_test]
        sent = results.tests[sent_test]
        as_sent = checked.text or (sent.value if number is None else number)
        value, comparator, refusal = _read(checked.identity, as_sent, sent.unit_text)
        outcomes[key] = (value, COMPARATOR_WORDS.index(checked.comparator or comparator), table.position_of(refusal))
    values, comparators, refusals = zip(*map(outcomes.__getitem__, keys), strict=True)
    table.value[rows] = values
    table.comparator[rows] = comparators
    table.refusal[rows] = refusals


def is_readable(identity: Identity, text: str) -> bool:
    """Say whether a text is a value of an input."""
    return _read(identity, text, "")[2] is None


def _read(identity: Identity, value: float | str | None, unit_text: str) -> tuple[float, str, Refusal | None]:
    """Return one value's canonical number and comparator, or else why it is refused."""
    assert identity.analyte is not None
    try:
        value = value_under(identity.form, value, identity.unit)
        measured = measure(identity.analyte, value, identity.unit, unit_text)
    except InvalidValueError as error:
        return nan, "", Refusal(_KINDS_OF_ERROR.get(type(error), RefusalKind.UNREADABLE), str(error))
    if measured is None:
        return nan, "", Refusal(RefusalKind.UNREADABLE, "no value")
    return *measured, None
