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
    ENDED,
    WITHDRAWN,
    Location,
    Outcome,
    Patient,
    Record,
    Registration,
    Result,
    Specimen,
    Stay,
    linked_patients,
)
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.patient_classes import PatientClasses
from wardwatch.engine.timeline.linked_records import Filed, after_move, last_survivor, refiled, survivors
from wardwatch.engine.timeline.overlaps import reconciled
from wardwatch.engine.timeline.periods import Draws, Period, period_of, written_at
from wardwatch.engine.timeline.person import Person, death_of, person_from_updates
from wardwatch.engine.timeline.places import Locations
from wardwatch.engine.timeline.readings import Examiner, Reading
from wardwatch.engine.timeline.stays import Stays
from wardwatch.engine.timeline.versions import Versions, latest
from wardwatch.engine.timeline.visit_events import VisitEvents, in_recorded_order
from wardwatch.engine.times import UNDATED, span

SUPERSEDED = "replaced or withdrawn by a later version"

_TIME = attrgetter("time")


class Chart(Struct):
    patient: str
    # More than one only if the feed gave different details and no way to tell which are later.
    details: list[Patient]
    stays: Stays
    # Every version of every result, with its verdict.
    readings: list[Reading] = []
    # Oldest first: the results on the timeline that form panels, and those that only feed them.
    labs: list[Reading] = []
    others: list[Reading] = []
    # The patient whose chart now holds this one's results and stays.
    merged_into: str = ""
    # The records that were merged into this one, directly or not.
    merged_from: tuple[str, ...] = ()
    # Where the feed contradicts itself about who this is, or whether they are here.
    conflicts: list[str] = []

    @property
    def frame(self) -> list[Patient | Stay]:
        """Its records other than results."""
        return [*self.details, *self.stays.records]


class Charts:
    def __init__(self, site: Site | None = None, examiner: Examiner | None = None) -> None:
        self.site = site or Site()
        self._examiner = examiner or Examiner(self.site)
        self._classes = PatientClasses(self.site.patient_classes)
        self._results = Versions[Result]()
        self._specimens = Versions[Specimen]()
        self._patients = Versions[Patient]()
        self._stays = Versions[Stay]()
        self._locations = Locations()
        self._issuers: defaultdict[str, set[str]] = defaultdict(set)
        # For each patient, those that any version of a merge or of a moved stay has ever tied them to.
        self._links: defaultdict[str, set[str]] = defaultdict(set)
        self.outcomes: defaultdict[str, set[Outcome]] = defaultdict(set)

    def add(self, records: Iterable[Record]) -> None:
        results = []
        for record in records:
            if isinstance(record, Result):
                results.append(record if record.id else self._named(record))
                continue
            if isinstance(record, Patient):
                self._patients.add((record,))
            elif isinstance(record, Stay):
                self._stays.add((record,))
            elif isinstance(record, Registration):
                self._issuers[record.patient].add(record.issuer)
            elif isinstance(record, Specimen):
                self._specimens.add((record,))
            elif isinstance(record, Location):
                self._locations.add(record)
            elif isinstance(record, Outcome):
                self.outcomes[record.patient].add(record)
            else:
                raise InputError(
                    f"expected a Result, Patient or Stay, not a {type(record).__name__}; "
                    "wardwatch.adapters.fhir.read() makes them from FHIR"
                )
            for other in linked_patients(record):
                self._links[record.patient].add(other)
                self._links[other].add(record.patient)
        self._results.add(results)

    def touched_by(self, records: list[Record]) -> set[str]:
        """Return the patients whose charts these added records bear on. A correction can move a result between two."""
        named = (self._named(each) if isinstance(each, Result) and not each.id else each for each in records)
        versions = self.versions_of({each.id for each in named if isinstance(each, Result | Stay)})
        touched = {record.patient for record in (*records, *versions)}
        if specimens := {each.id for each in records if isinstance(each, Specimen) and not each.patient}:
            for patient, results in self._results.by_patient.items():
                if any(result.specimen_id in specimens for result in results):
                    touched.add(patient)
        return {member for patient in touched if patient for member in self.linked_to(patient)}

    def linked_to(self, patient: str) -> list[str]:
        """Return the patient, and all whose records a merge or a moved stay may have mixed with theirs."""
        linked = [patient]
        for member in linked if self._links else ():
            linked += sorted(self._links.get(member, set()).difference(linked))
        return linked

    def versions_of(self, ids: Iterable[str]) -> list[Result | Stay]:
        held: list[Result | Stay] = []
        for name in ids:
            held += (*self._results.versions_of(name), *self._stays.versions_of(name))
        return held

    def patients(self) -> list[str]:
        """Return everyone who may have a result, in order. Results that name no patient are under the empty id."""
        return sorted({*self._results.by_patient, *self._links})

    def admitted(self) -> set[str]:
        """Return everyone with an inpatient stay, whether or not they have a result."""
        return {
            patient
            for patient in self._stays.by_patient
            if patient and any(period.setting == "inpatient" for period in self._periods(patient, Draws()))
        }

    def records_of(self, patient: str) -> list[Record]:
        """Return all that a linked patient's chart needs of this one."""
        own = (*self._results.by_patient.get(patient, ()), *self._stays.by_patient.get(patient, ()))
        return [
            *self._patients.versions_of(patient),
            *self.versions_of(dict.fromkeys(record.id for record in own)),
            *self._specimens.by_patient.get(patient, ()),
            *(Registration(patient, issuer) for issuer in self._issuers.get(patient, ())),
        ]

    def emptied(self) -> "Charts":
        """Return new charts that keep what these have learnt of the site's codes and units."""
        return Charts(self.site, self._examiner)

    def current(self, patient: str) -> list[Result | Patient | Stay]:
        return [*self._patients.current(patient), *self._stays.current(patient), *self._results.current(patient)]

    def chart(self, patient: str) -> Chart:
        if patient not in self._links:
            return self._chart(patient, self._person(patient))
        linked = self.linked_to(patient)
        people = {member: self._person(member) for member in linked}
        into = survivors(details for person in people.values() for details in person.details)
        if patient in into:
            return Chart(patient, people[patient].details, Stays(), merged_into=into[patient])
        merged = [member for member in linked if member != patient and last_survivor(member, into) == patient]
        joined = self._holding(self._refiled(linked, into))
        joined._issuers[patient] = max((self._issuers.get(member, set()) for member in (patient, *merged)), key=len)
        person = people[patient]
        if not any(each.birth_date for each in person.details):
            # A merge says that these are one person, and the surviving record may not have been sent yet.
            person = next((people[each] for each in merged if not person.details and people[each].details), person)
            person.details = [replace(each, id=patient, replaced_by="") for each in person.details]
        chart = joined._chart(patient, person)
        chart.merged_from = tuple(merged)
        return chart

    def _holding(self, records: Iterable[Filed]) -> "Charts":
        charts = self.emptied()
        charts.add(records)
        charts._specimens = self._specimens
        charts._locations = self._locations
        charts._links = self._links
        return charts

    def _refiled(self, linked: list[str], into: dict[str, str]) -> list[Filed]:
        """Return the results and stays of some linked patients, each under the patient whose it now is."""
        records: list[Filed] = [
            refiled(record, last_survivor(record.patient, into))
            for member in linked
            for record in self.records_of(member)
            if isinstance(record, Result | Stay)
        ]
        for move in in_recorded_order({each for each in records if isinstance(each, Stay) and each.moved_from}):
            source = last_survivor(move.moved_from, into)
            if source != move.patient:
                periods = self._holding(records)._chart(source, Person([])).stays.periods
                records = after_move(records, move, source, periods, self._examiner.zone)
        return records

    def _person(self, patient: str) -> Person:
        versions = list(self._patients.versions_of(patient))
        updates = [each for each in versions if each.states]
        if not updates:
            return Person(self._patients.current(patient))
        if len(updates) < len(versions):
            # Where the site has said that its record numbers are its FHIR ids, a patient comes both ways.
            whole = latest([each for each in versions if not each.states])
            updates += (self._as_update(each) for each in whole if each.status not in WITHDRAWN)
        return person_from_updates(updates, self._examiner.zone)

    def _as_update(self, whole: Patient) -> Patient:
        written = written_at(whole, self._examiner.zone)
        fields = ("birth_date", "sex", "died", "deceased", "alive", "replaced_by", "replaces")
        stated = ("id", *(name for name in fields if getattr(whole, name)))
        return replace(whole, version=str(10 * max(int(written.timestamp()), 0)) if written else "", states=stated)

    def _chart(self, patient: str, person: Person) -> Chart:
        readings = self._readings(patient)
        draws = Draws(lambda: _draws(readings))
        periods = self._periods(patient, draws)
        death = death_of(person, [each for each in periods if not each.cancelled], self._examiner.zone, draws)
        stays = Stays(periods, death, self._stays.by_patient.get(patient, ()), self._locations)
        chart = Chart(patient, person.details, stays, readings, [], [])
        chart.conflicts = [*stays.conflicts(), *filter(None, [person.conflict])]
        _place_readings(chart)
        return chart

    def _periods(self, patient: str, draws: Draws) -> list[Period]:
        versions = self._stays.by_patient.get(patient)
        if not versions:
            return []
        zone = self._examiner.zone
        events = [each for each in versions if each.event]
        periods = VisitEvents(patient, zone, self._classes).play(events, draws) if events else []
        for name in dict.fromkeys(each.id for each in versions if not each.event):
            periods += self._whole_period(patient, name, draws)
        return reconciled(periods, draws) if periods else []

    def _whole_period(self, patient: str, name: str, draws: Draws) -> list[Period]:
        """Return the period of a stay that is sent whole, unless it is now another patient's."""
        zone = self._examiner.zone
        versions = [each for each in self._stays.versions_of(name) if not each.event]
        planned = {
            each.end
            for each in (versions if len(versions) > 1 else ())
            if each.end and (written := written_at(each, zone)) and span(each.end, zone)[1] > written
        }
        copies = [
            period_of(each, zone, self._classes, draws, was_planned=each.end in planned)
            for each in latest(versions)
            if each.patient == patient or each.status in WITHDRAWN
        ]
        if len(copies) > 1:
            # Between copies that nothing orders, the one that has ended is the later.
            copies.sort(key=lambda each: (each.end, not each.finished, not each.died, repr(each)))
        return copies[:1]

    def _named(self, result: Result) -> Result:
        return replace(result, id=self._examiner.name_for(result))

    def _readings(self, patient: str) -> list[Reading]:
        undisputed, ties, superseded = self._results.of(patient)
        readings = self._read(undisputed)
        for tie in ties:
            readings += _refuse_contradictions(self._read(tie))
        for reading in self._read(superseded):
            if reading.analyte and (reading.result.status not in WITHDRAWN or reading.reason == ENDED):
                reading.refuse(SUPERSEDED)
            readings.append(reading)
        if len(self._issuers.get(patient, ())) > 1:
            for reading in readings:
                if not reading.reason:
                    reading.refuse(
                        "two servers or authorities use this patient id; score each one's data apart", on_timeline=True
                    )
        return readings

    def _read(self, results: list[Result]) -> list[Reading]:
        return self._examiner.read(map(self._with_specimen, results) if self._specimens.by_patient else results)

    def _with_specimen(self, result: Result) -> Result:
        """Return a result with what the specimen that it refers to says of it."""
        for specimen in latest(list(self._specimens.versions_of(result.specimen_id))):
            is_anothers = specimen.patient and specimen.patient not in self.linked_to(result.patient)
            result = replace(
                result,
                specimen=result.specimen + specimen.kind,
                fault=result.fault or specimen.fault or ("its specimen is another patient's" if is_anothers else ""),
                time=result.time or specimen.collected,
            )
        return result


def _draws(readings: list[Reading]) -> set[tuple[datetime, str]]:
    return {
        (reading.time, reading.result.encounter)
        for reading in readings
        if reading.on_timeline
        and reading.analyte
        and reading.analyte.kind in ("lab", "vital")
        and reading.time != UNDATED
    }


def _place_readings(chart: Chart) -> None:
    """Give each measurement its stay, refuse those from after a discharge or death, and put the rest in time order."""
    time: datetime | None = None
    encounter = stay = too_late = ""
    for reading in chart.readings:
        if not reading.on_timeline or reading.analyte is None:
            continue
        kind = reading.analyte.kind
        if kind == "lab" or kind == "vital":
            # The results of a panel mostly come together, and share their answer.
            if reading.time is not time or reading.result.encounter != encounter:
                time = reading.time
                encounter = reading.result.encounter
                stay, too_late = chart.stays.place(time, encounter)
            if too_late:
                reading.refuse(reading.reason or too_late)
                continue
            reading.stay = stay
        (chart.labs if kind == "lab" else chart.others).append(reading)
    chart.labs.sort(key=_TIME)
    chart.others.sort(key=_TIME)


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
