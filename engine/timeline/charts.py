"""Everything received so far, and each patient's checked view of it. No model is involved yet."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from math import isclose
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.errors import InputError
from wardwatch.engine.records import (
    WITHDRAWN,
    Location,
    Outcome,
    Patient,
    Record,
    Registration,
    Result,
    Specimen,
    Stay,
    own_id,
)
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
    # The patient whose chart now holds this one's results and stays.
    merged_into: str = ""

    @property
    def frame(self) -> list[Patient | Stay]:
        """Its records other than results."""
        return [*self.details, *self.stays.records]


class Charts:
    def __init__(self, site: Site | None = None, examiner: Examiner | None = None) -> None:
        self.site = site or Site()
        self._examiner = examiner or Examiner(self.site)
        self._results = Versions[Result]()
        self._patients = Versions[Patient]()
        self._stays = Versions[Stay]()
        self._issuers: defaultdict[str, set[str]] = defaultdict(set)
        # For each patient, the records that any version has ever said were merged into theirs.
        self._claims: defaultdict[str, set[str]] = defaultdict(set)
        self.outcomes: defaultdict[str, set[Outcome]] = defaultdict(set)

    def add(self, records: Iterable[Record]) -> None:
        results = []
        for record in records:
            if isinstance(record, Result):
                results.append(record if record.id else self._named(record))
            elif isinstance(record, Patient):
                self._patients.add((record,))
                if record.replaced_by:
                    self._claims[record.replaced_by].add(record.id)
            elif isinstance(record, Stay):
                self._stays.add((record,))
            elif isinstance(record, Registration):
                self._issuers[record.patient].add(record.issuer)
            elif isinstance(record, Outcome):
                self.outcomes[record.patient].add(record)
            elif not isinstance(record, Specimen | Location):
                raise InputError(
                    f"expected a Result, Patient or Stay, not a {type(record).__name__}; "
                    "wardwatch.adapters.fhir.read() makes them from FHIR"
                )
        self._results.add(results)

    def touched_by(self, records: list[Record]) -> set[str]:
        """The patients whose charts these added records bear on: a correction can move a result between two."""
        named = (self._named(each) if isinstance(each, Result) and not each.id else each for each in records)
        versions = self.versions_of({each.id for each in named if isinstance(each, Result | Stay)})
        touched = list({record.patient for record in (*records, *versions) if record.patient})
        for patient in touched if self._claims else ():
            survivors = {each.replaced_by for each in self._patients.versions_of(patient)}
            touched += survivors.difference(touched, [""])
        return set(touched)

    def versions_of(self, ids: Iterable[str]) -> list[Result | Stay]:
        held: list[Result | Stay] = []
        for name in ids:
            held += (*self._results.versions_of(name), *self._stays.versions_of(name))
        return held

    def patients(self) -> list[str]:
        """Everyone with a result, in order. Results that name no patient are under the empty id."""
        return sorted({*self._results.by_patient, *self._claims})

    def admitted(self) -> set[str]:
        """Everyone with an inpatient stay, whether or not they have a result."""
        return {stay.patient for own in self._stays.by_patient.values() for stay in own if stay.setting == "inpatient"}

    def records_of(self, patient: str) -> list[Record]:
        """All that the chart of a survivor needs, if this patient is merged into it."""
        own = (*self._results.by_patient.get(patient, ()), *self._stays.by_patient.get(patient, ()))
        issuers = (Registration(patient, issuer) for issuer in self._issuers.get(patient, ()))
        return [*self._patients.versions_of(patient), *self.versions_of({record.id for record in own}), *issuers]

    def emptied(self) -> "Charts":
        """New charts that keep what these have learnt of the site's codes and units."""
        return Charts(self.site, self._examiner)

    def current(self, patient: str) -> list[Result | Patient | Stay]:
        return [*self._patients.current(patient), *self._stays.current(patient), *self._results.current(patient)]

    def chart(self, patient: str) -> Chart:
        if not self._claims:
            return self._chart(patient)
        if survivor := self._survivor(patient):
            details = self._patients.current(patient)
            return Chart(patient, details, Stays((), details, self._examiner.zone), [], [], [], survivor)
        family = [patient]
        for member in family:
            family += sorted(each for each in self._claims.get(member, ()) if self._survivor(each) == member)
        if len(family) == 1:
            return self._chart(patient)
        joined = self.emptied()
        joined._patients = self._patients
        joined._issuers[patient] = max((self._issuers[member] for member in family), key=len)
        for member in family:
            joined.add(_moved(each, family) for each in self.records_of(member) if isinstance(each, Result | Stay))
        return joined._chart(patient)

    def _survivor(self, patient: str) -> str:
        """Records that are merged in a circle stay apart."""
        path = [patient]
        while later := max((each.replaced_by for each in self._patients.current(path[-1])), default=""):
            if later == patient:
                return ""
            if later in path:
                break
            path.append(later)
        return path[1] if len(path) > 1 else ""

    def _chart(self, patient: str) -> Chart:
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
                    reading.refuse(
                        "two servers or authorities use this patient id; score each one's data apart", on_timeline=True
                    )
        return readings


_TIME = attrgetter("time")


def _moved(record: Result | Stay, family: list[str]) -> Result | Stay:
    """As the first of the family's."""
    if record.patient not in family:
        return record
    old, new = own_id(record.patient, ""), own_id(family[0], "")
    ids = {field: getattr(record, field) for field in ("id", "encounter" if isinstance(record, Result) else "part_of")}
    renamed = {field: new + name.removeprefix(old) for field, name in ids.items() if name.startswith(old)}
    return replace(record, patient=family[0], **renamed)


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
