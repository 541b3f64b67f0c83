"""Which of a patient's stays counts, where each patient may count only once: in training, and in every report."""

from datetime import datetime
from typing import NamedTuple

from wardwatch.engine.records import Outcome
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.infection import LEAD_IN, infected_stays
from wardwatch.engine.timeline.panels import PanelTable
from wardwatch.engine.timeline.periods import Period
from wardwatch.engine.times import UNDATED


class StayOutcome(Outcome, frozen=True, gc=False):
    """An outcome from a row that names its stay, and so says nothing of the patient's other stays."""

    encounter: str = ""


class IndexStay(NamedTuple):
    """One time in hospital, with any transfers that followed its first stay."""

    # The encounter whose outcome counts. It is empty where the records name none.
    id: str
    # Each is None where the records do not say.
    admitted: datetime | None
    left: datetime | None
    # The first stay itself. It is None where the records describe none.
    admission: Period | None = None
    # Results up to this time belong to an earlier time in hospital.
    left_before: datetime | None = None
    # Results that name these encounters belong to other times in hospital, which the records do not date.
    other_encounters: frozenset[str] = frozenset()

    def covers(self, time: datetime, encounter: str = "") -> bool:
        """Say whether a result belongs to it. Those from the emergency department just before admission do."""
        if encounter in self.other_encounters:
            return False
        if time == UNDATED:
            return True
        if self.admitted and self.admitted - time > LEAD_IN:
            return False
        if self.left_before and time <= self.left_before:
            return False
        return self.left is None or time <= self.left


def index_stay(chart: Chart) -> IndexStay:
    """Return the first admission that has labs, among those with COVID-19 if there are any.

    Where no admission is described, it is the encounter of the first lab that is not an outpatient's.
    """
    if not chart.stays.admissions:
        return _first_encounter(chart)
    admissions = sorted(infected_stays(chart) or chart.stays.admissions, key=lambda stay: (stay.start, stay.id))
    candidates = [_from_admission(chart, admission) for admission in admissions]
    if len(candidates) == 1:
        return candidates[0]
    draws = _inpatient_lab_draws(chart)
    for candidate in candidates:
        if any(candidate.covers(time, encounter) for time, encounter in draws):
            return candidate
    return candidates[0]


def panels_of_stay(table: PanelTable, chart: Chart, stay: IndexStay) -> list[int]:
    """Return the rows of a patient's panels that belong to a stay, oldest first. An outpatient visit's do not."""
    times = chart.batch.table.times
    rows = []
    for row in table.rows_of(chart):
        encounter = table.groups.stay[row]
        time = times[table.groups.last_collection.item(row)]
        if stay.covers(time, encounter) and not chart.stays.is_outpatient(encounter):
            rows.append(row)
    return rows


def _inpatient_lab_draws(chart: Chart) -> list[tuple[datetime, str]]:
    draws = chart.batch.lab_draws_of(chart.position)
    return [(time, encounter) for time, encounter in draws if not chart.stays.is_outpatient(encounter)]


def _from_admission(chart: Chart, admission: Period) -> IndexStay:
    departures = (chart.stays.leaving(other.id) for other in chart.stays.admissions)
    earlier = [time for time in departures if time and time < admission.start]
    return IndexStay(
        id=admission.id,
        admitted=admission.start if admission.start.year > 1 else None,
        left=chart.stays.leaving(admission.id),
        admission=admission,
        left_before=max(earlier, default=None),
    )


def _first_encounter(chart: Chart) -> IndexStay:
    encounters = [encounter for _, encounter in _inpatient_lab_draws(chart)]
    first = encounters[0] if encounters else ""
    others = frozenset(encounters) - {first, ""} if first else frozenset()
    return IndexStay(id=first, admitted=None, left=chart.stays.leaving(first), other_encounters=others)
