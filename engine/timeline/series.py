"""The values of some inputs over time, for a batch of patients: a row for each measured or derived value."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records import PRELIMINARY
from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.derivations import DERIVATIONS, Derivation
from wardwatch.engine.timeline.charts import ChartBatch
from wardwatch.engine.timeline.inputs import Input, derived, direction_of, stated
from wardwatch.engine.timeline.readings import COMPARATOR_WORDS
from wardwatch.engine.timeline.slots import Slots
from wardwatch.engine.times import Moment, dated

# Stands for no row.
NONE = -1

_DIRECTIONS = np.array([direction_of(word) for word in COMPARATOR_WORDS])
_JUST_PAST = 1e-6
_WITH_CAVEAT = frozenset(name for name, derivation in DERIVATIONS.items() if derivation.caveat)


class Columns(NamedTuple):
    """An entry for each value."""

    patient: Rows
    # In microseconds since 1970.
    time: NDArray[np.int64]
    # It counts the distinct pairs of patient and time, so that one number orders the rows by both.
    instant: Rows
    slot: Rows
    # NaN for a value that was refused.
    value: Floats
    # As `direction_of` gives it.
    direction: Rows
    # Its reading. For a derived value, these are the readings of its first and second source.
    reading: Rows
    second_reading: Rows
    is_derived: Mask

    def take(self, rows: Rows | slice) -> "Columns":
        """Return some of the rows."""
        return Columns._make(column[rows] for column in self)

    @staticmethod
    def joined(parts: Sequence["Columns"]) -> "Columns":
        """Return the rows of each part in turn."""
        return Columns._make(map(np.concatenate, zip(*parts, strict=True)))


def starts_of_runs(values: NDArray[Any]) -> Mask:
    """Mark the entries that differ from the one before, and the first."""
    is_start = np.ones(len(values), dtype=bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start


def _with_implied(rows: Columns, slots: Slots) -> Columns:
    """Add a row for each reading that is also one of another input, as a flow of oxygen is of `on_oxygen`.

    A reading that was refused gives a row that is refused.
    """
    parts = [rows]
    for derivation in slots.reading_derivations:
        source_slots = [slots.of[name] for name in derivation.sources]
        is_source = np.zeros(len(slots), dtype=bool)
        is_source[source_slots] = True
        implying = np.flatnonzero(is_source[rows.slot])
        if len(implying):
            own = rows.take(implying)
            # A GCS of <15 is not alert, and a flow of >0 is oxygen.
            past_bound = own.value + own.direction * _JUST_PAST
            value, is_known = derivation.apply(
                *(np.where(own.slot == each, past_bound, np.nan) for each in source_slots)
            )
            implied = own._replace(
                slot=np.full_like(own.slot, slots.of[derivation.target]),
                value=np.where(is_known, value, np.nan),
                direction=np.zeros_like(own.direction),
                is_derived=np.ones_like(own.is_derived),
            )
            parts.append(implied)
    return Columns.joined(parts) if len(parts) > 1 else rows


def _dispute_note(name: str) -> str:
    return f"{name} has another, different result at the same time"


def _severity(analyte: Analyte, value: float) -> tuple[float, ...]:
    """Return the key by which the graver of a vital sign's values at one instant is preferred."""
    if analyte.kind != "vital" or analyte.normal is None:
        return ()
    # Where both SpO2 scales are named, the first is the one that does not excuse a low saturation.
    return (-value,) if analyte.written_as == "spo2_scale" else analyte.normal.severity(value)


class Series:
    """Its rows are in order of patient and time. Of one input's values at one instant, the preferred comes last."""

    def __init__(self, batch: ChartBatch, slots: Slots) -> None:
        self._analytes = slots.analytes
        self._table = table = batch.table
        slot_of = [slots.of.get(analyte.name, NONE) if analyte else NONE for analyte in table.analytes]
        slot = np.array(slot_of, dtype=np.intp)[table.analyte]
        reading = np.flatnonzero((slot != NONE) & table.on_timeline())
        measured = Columns(
            patient=batch.patient[reading],
            time=table.time[reading],
            instant=np.zeros(len(reading), dtype=np.intp),
            slot=slot[reading],
            value=table.value[reading],
            direction=_DIRECTIONS[table.comparator[reading]],
            reading=reading,
            second_reading=np.full(len(reading), NONE),
            is_derived=np.zeros(len(reading), dtype=bool),
        )
        rows = _with_implied(measured, slots)
        rows = rows.take(np.lexsort((rows.slot, rows.time, rows.patient)))
        self.rows = rows._replace(instant=(starts_of_runs(rows.patient) | starts_of_runs(rows.time)).cumsum())
        self._charts = batch.charts
        # Each input's readings beside which another result of the same instant has another value.
        self._disputed: set[tuple[str, int]] = set()
        # A value serves many panels, so each row's input is made once.
        self._inputs: dict[int, Input] = {}

    @staticmethod
    def at(column: NDArray[Any], rows: Rows, *, default: float) -> NDArray[Any]:
        """Return a column's entries at some rows, and `default` where the row is NONE."""
        entries: NDArray[Any] = np.concatenate((column, [default]))[rows]
        return entries

    def _replace_rows(self, rows: Columns) -> None:
        self.rows = rows
        self._inputs.clear()
        vars(self).pop("earlier", None)

    def keep_preferred(self) -> None:
        """Of one input's values at one instant, keep the preferred, and one that was refused."""
        rows = self.rows
        is_repeat = (rows.slot[1:] == rows.slot[:-1]) & (rows.instant[1:] == rows.instant[:-1])
        if not is_repeat.any():
            return
        order = np.arange(len(rows.time))
        runs = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2)
        for first, last in runs.tolist():
            run = range(first, last + 1)
            kept = self._preferred(run)
            order[run.start : run.stop] = [NONE] * (len(run) - len(kept)) + kept
        self._replace_rows(rows.take(order[order != NONE]))

    def _preferred(self, rows: range) -> list[int]:
        """Return the rows to keep of one input at one instant, with the preferred last."""
        readings = dict(zip(rows, self._table.readings(self.rows.reading[rows.start : rows.stop]), strict=True))
        analyte = self._analytes[self.rows.slot[rows.start]]
        values = {row: 0.0 if readings[row].refusal else self.rows.value.item(row) for row in rows}

        def preference(row: int) -> tuple[object, ...]:
            """Exact comes before a bound, tight before loose, and final before preliminary. Then comes the graver of
            a vital sign's values, which for a choice comes first of all. The rest is arbitrary.
            """
            reading = readings[row]
            result = reading.result
            value = values[row]
            direction = self.rows.direction.item(row)
            severity = _severity(analyte, value)
            quality = (not direction, direction * value, result.status not in PRELIMINARY)
            is_measured = not self.rows.is_derived[row]
            rest = (result.source, value, reading.comparator, reading.reason, result.status, reading.date_only)
            return severity if analyte.choices else (), quality, severity, is_measured, rest, reading.value or 0

        ranked = sorted(rows, key=preference)
        valid = [row for row in ranked if not readings[row].refusal]
        refused = [row for row in ranked if readings[row].refusal]
        if valid:
            best = valid[-1]
            others = (row for row in valid if values[row] != values[best])
            if any(analyte.kind == "vital" or readings[row].result.id != readings[best].result.id for row in others):
                self._disputed.add((analyte.name, self.rows.reading.item(best)))
        # Once the preferred record of a condition has ended, another may still stand.
        may_end = any(map(self.end_of, valid))
        return refused[-1:] + (valid if may_end else valid[-1:])

    def add_derived(self, parts: Sequence[Columns]) -> None:
        """Put derived values among the measured. At one instant a measured value comes last, and so is preferred."""
        if parts:
            rows = Columns.joined([*parts, self.rows])
            self._replace_rows(rows.take(np.argsort(rows.instant, kind="stable")))

    @cached_property
    def earlier(self) -> list[int]:
        """For each valid row, the patient's valid row of the same input before it."""
        rows = self.rows
        valid = np.flatnonzero(~np.isnan(rows.value))
        order = valid[np.argsort(rows.slot[valid], kind="stable")]
        is_same = ~(starts_of_runs(rows.slot[order]) | starts_of_runs(rows.patient[order]))[1:]
        earlier = np.full(len(rows.time), NONE)
        earlier[order[1:][is_same]] = order[:-1][is_same]
        listed: list[int] = earlier.tolist()
        return listed

    def most_telling(self, row: int, oldest: int) -> int:
        """Return the row that says most among a bound and the values before it, back to the time `oldest`.

        A bound such as >10 does not displace an earlier 200 or >160, since these agree with it and say more.
        """
        rows = self.rows
        best = row
        # The tightest of the later bounds on each side. Each is multiplied by its direction, so that more is tighter.
        tightest: dict[int, float] = {}
        while row != NONE and rows.time[row] >= oldest:
            direction = rows.direction.item(row)
            value = rows.value.item(row)
            if all(direction in (0, side) and side * value > bound for side, bound in tightest.items()):
                best = row
            if not direction:
                break
            tightest[direction] = max(direction * value, tightest.get(direction, -inf))
            row = self.earlier[row]
        return best

    def end_of(self, row: int) -> Moment | None:
        """Return when the condition of a row ended, or None if it has not."""
        diagnosis = self._table.diagnoses.get(self._table.result.item(self.rows.reading[row]))
        return diagnosis.until if diagnosis else None

    def is_in_stay(self, row: int, stay: str, time: datetime) -> bool:
        """Say whether a row is from the same time in hospital as a later moment, which lies in the stay of some id."""
        table = self._table
        collection = table.collection[self.rows.reading[row]]
        stays = self._charts[self.rows.patient.item(row)].stays
        return stays.is_one_stay((table.times[collection], table.stays[collection]), (time, stay))

    def with_end(self) -> Mask:
        """Mark the rows whose conditions have an end."""
        ended = [result for result, diagnosis in self._table.diagnoses.items() if diagnosis.until]
        return np.isin(self._table.result[self.rows.reading], ended)

    def with_notes(self) -> Mask:
        """Mark the rows whose inputs may have notes."""
        table = self._table
        is_preliminary = np.array([test.status in PRELIMINARY for test in table.results.tests], dtype=bool)
        noted = is_preliminary[table.results.test[table.result]] | (table.comparator != 0)
        noted |= table.dates_only[table.collection]
        noted[[reading for _, reading in self._disputed]] = True
        rows = self.rows
        second = rows.second_reading
        has_caveat = np.array([each.name in _WITH_CAVEAT for each in self._analytes], dtype=bool)
        is_estimate = rows.is_derived & has_caveat[rows.slot] & (rows.value > 0)
        return np.asarray(noted[rows.reading] | ((second != NONE) & noted[second]) | is_estimate)

    def why_refused(self, row: int) -> str:
        """Return the reason that a row has no value."""
        refusal = self._table.refusals[self._table.refusal[self.rows.reading[row]]]
        return refusal.text if refusal else self._derivation_of(row).impossible

    def _derivation_of(self, row: int) -> Derivation:
        return DERIVATIONS[self._analytes[self.rows.slot.item(row)].name]

    def input(self, row: int) -> Input:
        """Return a valid row as an input."""
        return self._inputs.get(row) or self.inputs([row])[0]

    def inputs(self, rows: Sequence[int]) -> list[Input]:
        """Return some valid rows as inputs. It is much quicker than asking for each."""
        if new := [row for row in dict.fromkeys(rows) if row not in self._inputs]:
            positions = np.array(new, dtype=np.intp)
            self._inputs.update(zip(new, self._as_inputs(self.rows.reading[positions]), strict=True))
            derived_rows = positions[self.rows.is_derived[positions]]
            if len(derived_rows):
                self._derive_inputs(derived_rows)
        return [self._inputs[row] for row in rows]

    def _derive_inputs(self, rows: Rows) -> None:
        """Replace the inputs of some derived rows, which so far are those of their first sources."""
        second_readings = self.rows.second_reading[rows]
        seconds = iter(self._as_inputs(second_readings[second_readings != NONE]))
        for row, second in zip(rows.tolist(), second_readings.tolist(), strict=True):
            sources = [self._inputs[row]] if second == NONE else [self._inputs[row], next(seconds)]
            derivation = self._derivation_of(row)
            given = derived(derivation, self.rows.value.item(row), sources)
            if derivation.caveat and given.number:
                given = given.with_note(derivation.caveat)
            if (derivation.target, self.rows.reading.item(row)) in self._disputed:
                given = given.with_note(_dispute_note(derivation.target))
            self._inputs[row] = given

    def kept_input(self, row: int, bound_row: int) -> Input:
        """Return a row as an input that is used in place of a later bound."""
        bound = self.input(bound_row)
        analyte = self._analytes[self.rows.slot[row]]
        shown = bound.comparator + analyte.show(bound.number)
        return self.input(row).with_note(f"{analyte.name} is kept, because a bound ({shown}) agrees with it")

    def _as_inputs(self, readings: Rows) -> list[Input]:
        """Return some valid readings as inputs."""
        table = self._table
        results = table.results
        result_of = table.result[readings]
        collection_of = table.collection[readings]
        columns = (
            readings,
            table.analyte[readings],
            result_of,
            results.test[result_of],
            collection_of,
            table.dates_only[collection_of],
            table.value[readings],
            table.comparator[readings],
        )
        inputs = []
        for reading, position, result, test_position, collection, is_date_only, value, bound in zip(
            *[column.tolist() for column in columns], strict=True
        ):
            analyte = table.analytes[position]
            assert analyte is not None
            name = analyte.name
            test = results.tests[test_position]
            comparator = COMPARATOR_WORDS[bound]
            is_preliminary = test.status in PRELIMINARY
            notes: tuple[str, ...] = ()
            if is_preliminary:
                notes += (f"{name} is preliminary" if test.status == "preliminary" else f"{name} may not be final",)
            if comparator:
                notes += (analyte.bound_note(value, comparator),)
            if is_date_only and analyte.is_measurement:
                notes += (f"{name} has a date but no time, and counts from the start of that day",)
            if (name, reading) in self._disputed:
                notes += (_dispute_note(name),)
            given = stated(
                analyte,
                value,
                time=dated(table.times[collection]),
                source=results.ids[result] + test.part,
                comparator=comparator,
                preliminary=is_preliminary,
                notes=notes,
            )
            inputs.append(given)
        return inputs
