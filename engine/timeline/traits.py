"""A patient's age, sex and conditions as they stood at a given time."""

from collections.abc import Collection
from datetime import datetime, timedelta, tzinfo

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.values import measure
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.inputs import Input, Newest, stated
from wardwatch.engine.times import UNDATED, completed_years, span


class Traits:
    def __init__(self, chart: Chart, site: Site, zone: tzinfo, wanted: Collection[str]) -> None:
        self._zone = zone
        self._site = site
        self._source = f"Patient/{chart.patient}"
        self._wanted = wanted
        self._flags = [r for r in chart.others if r.analyte and r.analyte.name in wanted and _is_flag(r.analyte.name)]
        self.warnings = list(chart.conflicts)
        births = {span(details.birth_date, zone) for details in chart.details if details.birth_date}
        sexes = {_sex(details.sex) for details in chart.details} - {None}
        self._contradictory = len(births) > 1 or len(sexes) > 1
        self._born = self._sex = None
        if self._contradictory:
            self.warnings.append("age and sex are unknown: the patient's records disagree, and may be two people's")
            return
        if sexes:
            self._sex = sexes.pop()
        if births:
            first, last = births.pop()
            self._born = (first + (last - first) / 2).astimezone(zone).date()
            if last - first > timedelta(days=2):
                self.warnings.append("age may be a year out: the date of birth has no day")

    def age(self, time: datetime, given: Input | None) -> Input | None:
        """From the date of birth, or else from the age last `given`."""
        if self._born and time != UNDATED:
            years = completed_years(self._born, time.astimezone(self._zone))
            possible = ANALYTES["age"].low <= years <= ANALYTES["age"].high
            return Input(float(years), "a", time, self._source) if possible else None
        if self._contradictory or given is None:
            return None
        elapsed = completed_years(given.time, time) if given.time else 0
        aged = min(given.number + elapsed, ANALYTES["age"].high)
        return Input(aged, "a", given.time, given.source, given.comparator)

    def sex(self, given: Input | None) -> Input | None:
        if self._sex is not None:
            return stated(ANALYTES["sex"], self._sex, None, self._source)
        return None if self._contradictory else given

    def flags(self, time: datetime) -> dict[str, Input]:
        """The conditions and symptoms that were recorded by `time` and had not ended."""
        newest = Newest()
        earliest_symptom = time - timedelta(hours=self._site.windows.symptom_hours)
        for reading in self._flags:
            assert reading.analyte
            stale = reading.analyte.kind == "symptom" and reading.time < earliest_symptom
            if reading.time <= time and not stale and not self._ended(reading.result.until, time):
                newest.offer(reading.analyte.name, reading)
        flags = {name: newest.input(name) for name in newest.valid}
        if self._site.complete_problem_list:
            for name in self._wanted:
                if name not in flags and ANALYTES[name].kind == "condition":
                    flags[name] = stated(ANALYTES[name], 0, None, "not on the problem list")
        return flags

    def _ended(self, until: object, time: datetime) -> bool:
        try:
            return bool(until) and span(str(until), self._zone)[1] < time
        except InvalidValueError:
            return True


def _is_flag(name: str) -> bool:
    return ANALYTES[name].kind in ("condition", "symptom")


def _sex(word: str | None) -> float | None:
    try:
        measured = measure(ANALYTES["sex"], word, None)
    except InvalidValueError:
        return None
    return measured and measured[0]
