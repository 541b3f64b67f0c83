"""The inputs that need not come as results: age and sex, absent conditions, and the count of comorbidities."""

from datetime import datetime

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.timeline.charts import ChartBatch
from wardwatch.engine.timeline.demographics import AGE, SEX, completed_years, day_number, demographics_of
from wardwatch.engine.timeline.grouping import Groups
from wardwatch.engine.timeline.inputs import Input, derived, stated
from wardwatch.engine.timeline.series import NONE, Series
from wardwatch.engine.timeline.slots import Slots
from wardwatch.engine.times import UNDATED, dated, microseconds

_UNDATED = microseconds(UNDATED)


class Traits:
    """Completes a matrix of values, which has a row for each panel, and says where each such value came from.

    `used` holds the series' row behind each value. Both matrices are changed in place.
    """

    def __init__(
        self, *, values: Floats, used: Rows, series: Series, panels: Groups, slots: Slots, batch: ChartBatch, site: Site
    ) -> None:
        self._values = values
        self._used = used
        self._series = series
        self._panels = panels
        self._slots = slots
        self._batch = batch
        self._zone = site.zone
        # There is an entry for each of the batch's charts.
        self.people = [demographics_of(chart.details, self._zone) for chart in batch.charts]
        self._is_contradictory: Mask = np.array([each.is_contradictory for each in self.people], bool)[panels.patient]
        if AGE in slots.of:
            self._fill_in_age(slots.of[AGE])
        if SEX in slots.of:
            self._fill_in_sex(slots.of[SEX])
        if site.complete_problem_list:
            values[np.isnan(values) & slots.is_condition] = 0
        self._fill_in_derived()

    def _fill_in_age(self, slot: int) -> None:
        """Take the age from the date of birth, or else from the age that was last given and the years since."""
        analyte = self._slots.analytes[slot]
        panels = self._panels
        age = self._values[:, slot]
        given = self._used[:, slot]
        if (given != NONE).any():
            given_at = self._series.rows.time[given]
            years_since = completed_years(_day_numbers(given_at), _day_numbers(panels.last))
            age[:] = np.minimum(age + years_since * (given_at != _UNDATED), analyte.high)
            age[self._is_contradictory] = np.nan

        born = np.array([day_number(each.born) if each.born else 0 for each in self.people], np.intp)[panels.patient]
        self._has_birth_date = (born != 0) & (panels.last != _UNDATED)
        times = map(self._batch.table.times.__getitem__, panels.last_collection[self._has_birth_date].tolist())
        days = np.array([day_number(time.astimezone(self._zone)) for time in times], np.intp)
        years = completed_years(born[self._has_birth_date], days)
        age[self._has_birth_date] = np.where((analyte.low <= years) & (years <= analyte.high), years, np.nan)

    def _fill_in_sex(self, slot: int) -> None:
        """Let the patient's own record override a sex that came as a result."""
        registered = np.array([each.sex for each in self.people], dtype=float)[self._panels.patient]
        is_settled = self._is_contradictory | ~np.isnan(registered)
        self._values[is_settled, slot] = registered[is_settled]
        self._used[is_settled, slot] = NONE

    def _fill_in_derived(self) -> None:
        for derivation in self._slots.other_derivations:
            slot = self._slots.of[derivation.target]
            value, is_valid = derivation.apply(*(self._values[:, self._slots.of[name]] for name in derivation.sources))
            np.copyto(self._values[:, slot], value, where=is_valid & (self._used[:, slot] == NONE))

    def input(self, panel: int, slot: int) -> Input:
        """Return a known trait, condition or symptom, with where it came from."""
        analyte = self._slots.analytes[slot]
        value = self._values.item(panel, slot)
        used = self._used.item(panel, slot)
        if analyte.name == AGE and self._has_birth_date[panel]:
            return stated(analyte, value, self._time_of(panel), self._patient_record(panel))
        if analyte.name == AGE:
            return replace(self._series.input(used), value=value, preliminary=False, notes=())
        if used != NONE:
            return self._series.input(used)
        if analyte.name == SEX:
            return stated(analyte, value, None, self._patient_record(panel))
        if derivation := DERIVATIONS.get(analyte.name):
            sources = (self._slots.of[name] for name in derivation.sources)
            known = [self.input(panel, source) for source in sources if not np.isnan(self._values[panel, source])]
            return derived(derivation, value, known)
        return stated(analyte, value, None, "not on the problem list")

    def _time_of(self, panel: int) -> datetime | None:
        return dated(self._batch.table.times[self._panels.last_collection.item(panel)])

    def _patient_record(self, panel: int) -> str:
        return f"Patient/{self._batch.charts[self._panels.patient.item(panel)].patient}"


def _day_numbers(times: NDArray[np.int64]) -> Rows:
    """Return `day_number` of each time's date in UTC."""
    days = times.astype("datetime64[us]").astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    years_since_1970, month = np.divmod(months.astype(np.intp), 12)
    return np.asarray((years_since_1970 + 1970) * 10_000 + (month + 1) * 100 + (days - months).astype(np.intp) + 1)
