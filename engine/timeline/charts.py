"""Everything received so far, and each patient's checked view of it. No model is involved yet."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from math import isclose
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.errors import InputError
from wardwatch.engine.records import WITHDRAWN, Outcome, Patient, Record, Registration, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.readings import Examiner, Reading
from wardwatch.engine.timeline.stays import Stays
from wardwatch.engine.timeline.versions import Versions


class Chart(Struct):
    patient: str
    # More than one only if the feed gave different details and no way to tell which are later.
    details: list[Patient]
    stays: Stays
    # Every version of every result, with its verdict.
    readings: list[Reading]
    # Oldest first: the results on the timeline that form panels, and those that only feed them.
    labs: list[Reading]
    others: list[Reading]


class Charts:
    def __init__(self, site: Site | None = None, examiner: Examiner | None = None) -> None:
        self.site = site or Site()
        self._examiner = examiner or Examiner(self.site)
        self._results = Versions[Result]()
        self._patients = Versions[Patient]()
        self._stays = Versions[Stay]()
        self._issuers: defaultdict[str, set[str]] = defaultdict(set)
        self.outcomes: defaultdict[str, set[Outcome]] = defaultdict(set)

    def add(self, records: Iterable[Record]) -> None:
        results = []
        for record in records:
            if isinstance(record, Result):
                results.append(record if record.id else self._named(record))
            elif isinstance(record, Patient):
                self._patients.add((record,))
            elif isinstance(record, Stay):
                self._stays.add((record,))
            elif isinstance(record, Registration):
                self._issuers[record.patient].add(record.issuer)
            elif isinstance(record, Outcome):
                self.outcomes[record.patient].add(record)
            else:
                raise InputError(
                    f"expected a Result, Patient or Stay, not a {type(record).__name__}; "
                    "wardwatch.adapters.fhir.read() makes them from FHIR"
                )
        self._results.add(results)

    def touched_by(self, records: list[Record]) -> set[str]:
        """The patients whose charts these added records bear on: a correction can move a result between two."""
        named = (self._named(each) if isinstance(each, Result) and not each.id else each for each in records)
        versions = self.versions_of({each.id for each in named if isinstance(each, Result | Stay)})
        return {record.patient for record in (*records, *versions) if record.patient}

    def ids(self) -> Iterable[str]:
        """Of the records whose versions could belong to different patients."""
        return chain(self._results.ids(), self._stays.ids())

    def versions_of(self, ids: Iterable[str]) -> list[Record]:
        held: list[Record] = []
        for name in ids:
            held += (*self._results.versions_of(name), *self._stays.versions_of(name))
        return held

    def patients(self) -> list[str]:
        """Everyone with a result, in order. Results that name no patient are under the empty id."""
        return sorted(self._results.by_patient)

    def emptied(self) -> "Charts":
        """New charts that keep what these have learnt of the site's codes and units."""
        return Charts(self.site, self._examiner)

    def current(self, patient: str) -> list[Result | Patient | Stay]:
        return [*self._patients.current(patient), *self._stays.current(patient), *self._results.current(patient)]

    def chart(self, patient: str) -> Chart:
        details = self._patients.current(patient)
        stays = Stays(self._stays.current(patient), details, self._examiner.zone)
        chart = Chart(patient, details, stays, self._readings(patient), [], [])
        time: datetime | None = None
        encounter = stay = too_late = ""
        for reading in chart.readings:
            if not reading.on_timeline or reading.analyte is None:
                continue
            kind = reading.analyte.kind
            if kind == "lab" or kind == "vital":
                if reading.time is not time or reading.result.encounter != encounter:
                    time, encounter = reading.time, reading.result.encounter
                    stay, too_late = stays.place(time, encounter)
                if too_late:
                    reading.refuse(reading.reason or too_late)
                    continue
                reading.stay = stay
            (chart.labs if kind == "lab" else chart.others).append(reading)
        chart.labs.sort(key=_TIME)
        chart.others.sort(key=_TIME)
        return chart

    def _named(self, result: Result) -> Result:
        return replace(result, id=self._examiner.name_for(result))

    def _readings(self, patient: str) -> list[Reading]:
        undisputed, ties, superseded = self._results.of(patient)
        readings = self._examiner.read(undisputed)
        for tie in ties:
            readings += _refuse_contradictions(self._examiner.read(tie))
        for reading in self._examiner.read(superseded):
            if reading.analyte and reading.result.status not in WITHDRAWN:
                reading.refuse("replaced or withdrawn by a later version")
            readings.append(reading)
        if len(self._issuers.get(patient, ())) > 1:
            for reading in readings:
                if not reading.reason:
                    reading.refuse("two servers use this patient id; score each one's data apart", on_timeline=True)
        return readings


_TIME = attrgetter("time")


def _refuse_contradictions(tie: list[Reading]) -> list[Reading]:
    """Copies of one result that differ, with nothing to say which is later, cannot both be right."""
    copies: defaultdict[object, list[Reading]] = defaultdict(list)
    for reading in tie:
        if reading.value is not None:
            copies[reading.result.part, reading.analyte].append(reading)
    for group in copies.values():
        values = [reading.value or 0.0 for reading in group]
        # The tolerance lets one value come in two units.
        if len({reading.time for reading in group}) > 1 or not isclose(min(values), max(values), rel_tol=1e-4):
            for reading in group:
                reading.refuse("given twice with different values, and neither is marked as later", on_timeline=True)
    return tie
