"""The values of some inputs over time, for a batch of patients: a row for each measured or derived value."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records import PRELIMINARY, Result
from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.timeline.charts import ChartBatch
from wardwatch.engine.timeline.inputs import Input, derived, direction_of, stated
from wardwatch.engine.timeline.readings import COMPARATOR_WORDS
from wardwatch.engine.times import dated

# Stands for no row.
NONE = -1

_DIRECTIONS = np.array([direction_of(word) for word in COMPARATOR_WORDS])


@dataclass(frozen=True)
class Columns:
    """An entry for each value."""

    patient: Rows
    time: NDArray[np.int64]
    # The position of its input among those that are wanted.
    slot: Rows
    # NaN for a value that was refused.
    value: Floats
    # As `direction_of` gives it.
    direction: Rows
    # Its reading. For a derived value, these are the readings of its first and second source.
    reading: Rows
    second_reading: Rows
    is_derived: Mask

    def take(self, rows: Rows | Mask) -> "Columns":
        return Columns(*(getattr(self, column.name)[rows] for column in fields(self)))

    @staticmethod
    def joined(parts: Sequence["Columns"]) -> "Columns":
        return Columns(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(Columns)))


class Series:
    """Its rows are in order of patient and time. Of one input's values at one instant, the preferred comes last."""

    def __init__(self, batch: ChartBatch, analytes: Sequence[Analyte]) -> None:
        self.analytes = analytes
        self._table = table = batch.table
        slots = {analyte.name: slot for slot, analyte in enumerate(analytes)}
        slot_of = [slots.get(analyte.name, NONE) if analyte else NONE for analyte in table.analytes]
        slot = np.array(slot_of, dtype=np.intp)[table.analyte]
        reading = np.flatnonzero((slot != NONE) & table.on_timeline())
        reading = reading[np.lexsort((slot[reading], table.time[reading], batch.patient[reading]))]
        self.rows = Columns(
            patient=batch.patient[reading],
            time=table.time[reading],
            slot=slot[reading],
            value=table.value[reading],
            direction=_DIRECTIONS[table.comparator[reading]],
            reading=reading,
            second_reading=np.full(len(reading), NONE),
            is_derived=np.zeros(len(reading), dtype=bool),
        )
        # The readings beside which another result of the same instant has another value.
        self._disputed: set[int] = set()
        self._measured: dict[int, Input] = {}

    def keep_preferred(self) -> None:
        """Of one input's values at one instant, keep the preferred, and one that was refused."""
        rows = self.rows
        is_like_last = (np.diff(rows.slot) == 0) & (np.diff(rows.time) == 0) & (np.diff(rows.patient) == 0)
        if not is_like_last.any():
            return
        order = np.arange(len(rows.time))
        edges = np.flatnonzero(np.diff(is_like_last, prepend=False, append=False)).reshape(-1, 2)
        for first, last in edges.tolist():
            kept = self._preferred(range(first, last + 1))
            order[first : last + 1] = [NONE] * (last + 1 - first - len(kept)) + kept
        self.rows = rows.take(order[order != NONE])

    def _preferred(self, rows: range) -> list[int]:
        readings = dict(zip(rows, self._table.readings(self.rows.reading[rows.start : rows.stop]), strict=True))

        def preference(row: int) -> tuple[object, ...]:
            """Exact comes before a bound, tight before loose, and final before preliminary. The rest is arbitrary."""
            reading = readings[row]
            result = reading.result
            value = reading.value or 0
            tightness = direction_of(reading.comparator) * value
            rest = (result.source, value, reading.comparator, reading.reason, result.status, reading.date_only)
            return not reading.comparator, tightness, result.status not in PRELIMINARY, rest

        ranked = sorted(rows, key=preference)
        valid = [row for row in ranked if not readings[row].refusal]
        refused = [row for row in ranked if readings[row].refusal]
        if valid:
            best = readings[valid[-1]]
            if any(readings[row].value != best.value and readings[row].result.id != best.result.id for row in valid):
                self._disputed.add(int(self.rows.reading[valid[-1]]))
        # Once the preferred record of a condition has ended, another may still stand.
        may_end = any(readings[row].result.until for row in valid)
        return refused[-1:] + (valid if may_end else valid[-1:])

    def add_derived(self, parts: Sequence[Columns]) -> None:
        """Put derived values among the measured. At one instant a measured value comes last, and so is preferred."""
        rows = Columns.joined([*parts, self.rows])
        self.rows = rows.take(np.lexsort((rows.time, rows.patient)))
        self.__dict__.pop("earlier", None)

    @cached_property
    def earlier(self) -> list[int]:
        """For each valid row, the patient's valid row of the same input before it."""
        rows = self.rows
        valid = np.flatnonzero(~np.isnan(rows.value))
        order = valid[np.argsort(rows.slot[valid], kind="stable")]
        is_same = (np.diff(rows.slot[order]) == 0) & (np.diff(rows.patient[order]) == 0)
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
            direction, value = rows.direction.item(row), rows.value.item(row)
            if all(direction in (0, side) and side * value > bound for side, bound in tightest.items()):
                best = row
            if not direction:
                break
            tightest[direction] = max(direction * value, tightest.get(direction, -inf))
            row = self.earlier[row]
        return best

    def test_of(self, reading: int) -> Result:
        results = self._table.results
        test: Result = results.tests[results.test[self._table.result[reading]]]
        return test

    def marked(self, field: str) -> Mask:
        """Mark the rows whose results fill in a field that belongs to their test, such as `until`."""
        results = self._table.results
        is_filled = np.array([bool(getattr(test, field)) for test in results.tests], dtype=bool)
        return is_filled[results.test[self._table.result[self.rows.reading]]]

    def with_notes(self) -> Mask:
        """Mark the rows whose inputs may have notes."""
        table = self._table
        is_preliminary = np.array([test.status in PRELIMINARY for test in table.results.tests], dtype=bool)
        noted = is_preliminary[table.results.test[table.result]] | (table.comparator != 0)
        noted |= table.dates_only[table.collection]
        noted[list(self._disputed)] = True
        second = self.rows.second_reading
        return np.asarray(noted[self.rows.reading] | ((second != NONE) & noted[second]))

    def why_refused(self, row: int) -> str:
        rows = self.rows
        refusal = self._table.refusals[self._table.refusal[rows.reading[row]]]
        return refusal.text if refusal else DERIVATIONS[self.analytes[rows.slot[row]].name].impossible

    def input(self, row: int) -> Input:
        """Return a valid row as an input."""
        rows = self.rows
        if not rows.is_derived[row]:
            return self.measured(int(rows.reading[row]))
        readings = (int(rows.reading[row]), int(rows.second_reading[row]))
        sources = [self.measured(reading) for reading in readings if reading != NONE]
        return derived(DERIVATIONS[self.analytes[rows.slot[row]].name], float(rows.value[row]), sources)

    def kept_input(self, row: int, bound_row: int) -> Input:
        """Return a row as an input that is used in place of a later bound."""
        kept, bound = self.input(row), self.input(bound_row)
        analyte = self.analytes[self.rows.slot[row]]
        note = (
            f"{analyte.name} is kept, because a bound ({bound.comparator}{analyte.show(bound.number)}) agrees with it"
        )
        return kept.with_note(note)

    def measured(self, reading: int) -> Input:
        """Return a valid reading as an input. A value serves many panels, so each is made once."""
        if reading not in self._measured:
            self._measured[reading] = self._as_input(reading)
        return self._measured[reading]

    def _as_input(self, reading: int) -> Input:
        table = self._table
        analyte = table.analytes[table.analyte.item(reading)]
        assert analyte is not None
        name = analyte.name
        result = table.result.item(reading)
        test = table.results.tests[table.results.test.item(result)]
        collection = table.collection.item(reading)
        value = table.value.item(reading)
        comparator = COMPARATOR_WORDS[table.comparator.item(reading)]
        is_preliminary = test.status in PRELIMINARY
        notes: tuple[str, ...] = ()
        if is_preliminary:
            notes += (f"{name} is preliminary" if test.status == "preliminary" else f"{name} may not be final",)
        if comparator:
            notes += (analyte.bound_note(value, comparator),)
        if table.dates_only.item(collection) and analyte.kind in ("lab", "vital"):
            notes += (f"{name} has a date but no time, and counts from the start of that day",)
        if reading in self._disputed:
            notes += (f"{name} has another, different result at the same time",)
        return stated(
            analyte,
            value,
            time=dated(table.times[collection]),
            source=table.results.ids[result] + test.part,
            comparator=comparator,
            preliminary=is_preliminary,
            notes=notes,
        )
