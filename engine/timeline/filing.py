"""Everything received so far, filed by patient. Charts are made from it a batch of patients at a time."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from wardwatch.engine.errors import InputError
from wardwatch.engine.records import (
    WITHDRAWN,
    Diagnosis,
    Entry,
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
from wardwatch.engine.records.batches import each_record
from wardwatch.engine.records.table import ResultTable
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.patient_classes import PatientClasses
from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.linked_records import Filed, LinkedPatients, after_merges, after_move
from wardwatch.engine.timeline.periods import Draws, Period
from wardwatch.engine.timeline.person import Person, death_of, person_of
from wardwatch.engine.timeline.places import Locations
from wardwatch.engine.timeline.specimens import Specimens
from wardwatch.engine.timeline.standing import ResultVersions, place_in_stays, refuse_shared_ids
from wardwatch.engine.timeline.stay_versions import periods_of
from wardwatch.engine.timeline.stays import Stays
from wardwatch.engine.timeline.undisputed import UndisputedResults
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.timeline.versions import Versions
from wardwatch.engine.timeline.visit_events import in_recorded_order

# Enough for the work on columns to outweigh the cost of starting it, and few enough to stay small in memory.
_PATIENTS_PER_BATCH = 1000


class _Filing(NamedTuple):
    """Where a patient's results and stays are, once merges and moved stays have been followed."""

    records: "Charts"
    person: Person
    merged_into: str = ""
    merged_from: tuple[str, ...] = ()


class Charts:
    """The records of any number of patients. They may be added in any order, and any number of times."""

    def __init__(self, site: Site | None = None, validator: ResultValidator | None = None) -> None:
        self.site = site or Site()
        self._validator = validator or ResultValidator(self.site)
        self._classes = PatientClasses(self.site.patient_classes)
        self._entries = Versions[Entry](self._validator.known_content)
        self._undisputed: UndisputedResults | None = None
        self._specimens = Specimens()
        self._patients = Versions[Patient]()
        self._stays = Versions[Stay]()
        self._locations = Locations()
        self._issuers: defaultdict[str, set[str]] = defaultdict(set)
        # For each patient, those that any version of a merge or of a moved stay has ever tied them to.
        self._links: defaultdict[str, set[str]] = defaultdict(set)
        self._draws_left_out: dict[str, Collection[tuple[datetime, str]]] = {}
        self.outcomes: defaultdict[str, set[Outcome]] = defaultdict(set)

    def add(self, records: Iterable[Record | ResultTable]) -> None:
        """File some records. A table stands for the results in its rows."""
        self._file_undisputed()
        entries = []
        for record in each_record(records):
            if isinstance(record, Entry):
                entries.append(record if record.id else self._named(record))
                continue
            if isinstance(record, Patient):
                self._patients.add((record,))
            elif isinstance(record, Stay):
                self._stays.add((record,))
            elif isinstance(record, Registration):
                self._issuers[record.patient].add(record.issuer)
            elif isinstance(record, Specimen):
                self._specimens.add(record)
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
        self._entries.add(entries)

    def add_draws(self, patient: str, draws: Collection[tuple[datetime, str]]) -> None:
        """Tell of measurements that are not added, each by its time and stay, so that the stays are judged the same."""
        self._draws_left_out[patient] = draws

    def touched_by(self, records: list[Record]) -> set[str]:
        """Return the patients whose charts these added records bear on. A correction can move a result between two."""
        named = (self._named(each) if isinstance(each, Entry) and not each.id else each for each in records)
        versions = self._versions_of({each.id for each in named if isinstance(each, Entry | Stay)})
        touched = {record.patient for record in (*records, *versions)}
        if specimens := {each.id for each in records if isinstance(each, Specimen) and not each.patient}:
            referring = chain(*self._entries.by_patient.values(), *self._specimens.versions.by_patient.values())
            touched.update(
                each.patient
                for each in referring
                if isinstance(each, Result | Specimen) and each.specimen_id in specimens
            )
        return {member for patient in touched if patient for member in self.linked_to(patient)}

    def linked_to(self, patient: str) -> list[str]:
        """Return the patient, and all whose records a merge or a moved stay may have mixed with theirs."""
        linked = [patient]
        for member in linked if self._links else ():
            linked += sorted(self._links.get(member, set()).difference(linked))
        return linked

    def _versions_of(self, ids: Iterable[str]) -> list[Entry | Stay]:
        held: list[Entry | Stay] = []
        for name in ids:
            held += (*self._entries.versions_of(name), *self._stays.versions_of(name))
        return held

    def patients(self) -> list[str]:
        """Return everyone who may have a result, in order. Results that name no patient are under the empty id."""
        undisputed = self._undisputed.patients if self._undisputed else ()
        return sorted({*self._entries.by_patient, *undisputed, *self._links})

    def has_discharges(self, patient: str) -> bool:
        """Say whether any of a patient's stays was sent with an end."""
        return any(stay.end for stay in self._stays.current(patient))

    def admitted(self) -> set[str]:
        """Return everyone with an inpatient stay, whether or not they have a result."""
        return {
            patient
            for patient in self._stays.by_patient
            if patient and any(period.setting == "inpatient" for period in self._periods(patient, Draws()))
        }

    def records_of(self, patient: str) -> list[Record]:
        """Return all that a linked patient's chart needs of this one."""
        own = (*self._entries.by_patient.get(patient, ()), *self._stays.by_patient.get(patient, ()))
        return [
            *self._patients.versions_of(patient),
            *self._undisputed_of(patient),
            *self._versions_of(dict.fromkeys(record.id for record in own)),
            *self._specimens.versions.by_patient.get(patient, ()),
            *(Registration(patient, issuer) for issuer in self._issuers.get(patient, ())),
        ]

    def emptied(self) -> "Charts":
        """Return new charts that keep what these have learnt of the site's codes and units."""
        return Charts(self.site, self._validator)

    def current(self, patient: str) -> list[Entry | Patient | Stay]:
        """Return a patient's records that stand and are not withdrawn."""
        return [
            *self._patients.current(patient),
            *self._stays.current(patient),
            *self._entries.current(patient),
            *(result for result in self._undisputed_of(patient) if result.status not in WITHDRAWN),
        ]

    def chart(self, patient: str) -> Chart:
        """Return one patient's chart. For many patients, `each` is much quicker."""
        return self.batch([patient]).charts[0]

    def each(self, patients: Iterable[str]) -> Iterator[Chart]:
        """Yield the charts of some distinct patients, in their order."""
        remaining = iter(patients)
        while some := list(islice(remaining, _PATIENTS_PER_BATCH)):
            yield from self.batch(some)

    def batch(self, patients: Sequence[str]) -> ChartBatch:
        """Return the charts of some distinct patients."""
        undisputed = self._undisputed.of(patients) if self._undisputed else None
        return self._batch({patient: self._filing(patient) for patient in patients}, undisputed)

    def add_columns(self, table: ResultTable) -> None:
        """Add a table's results without making an object of each. Add every other record first, or that gain is lost.

        Results that have several versions, a specimen of their own, a withdrawn order or a merged patient are few, and
        are filed as objects.
        """
        self._file_undisputed()
        ids = self._validator.names_for(table)
        table = dataclasses.replace(table, ids=ids, originals=())
        entangled = {*self._links, *self._entries.withdrawals}
        by_collection = [
            each.patient in entangled
            or bool(each.specimen_id and self._specimens.knows(each.specimen_id, each.patient))
            for each in table.collections
        ]
        is_disputed = np.array(by_collection, dtype=bool)[table.collection]
        is_disputed |= np.array([bool(test.states) for test in table.tests], dtype=bool)[table.test]
        distinct = set(ids)
        named = {each.id for entries in self._entries.by_patient.values() for each in entries}
        named.update(self._specimens.listed_results)
        if len(distinct) < len(ids) or not named.isdisjoint(distinct):
            counts = Counter(ids)
            is_disputed |= np.array([counts[name] > 1 or name in named for name in ids], dtype=bool)
        if is_disputed.any():
            self.add(map(table.result, np.flatnonzero(is_disputed).tolist()))
            table = table.take(np.flatnonzero(~is_disputed))
        self._undisputed = UndisputedResults(table)

    def _file_undisputed(self) -> None:
        """Make objects of the results that are held as columns, since a new record may bear on any of them."""
        if self._undisputed:
            self._entries.add(self._undisputed.table.results())
            self._undisputed = None

    def _undisputed_of(self, patient: str) -> list[Result]:
        return self._undisputed.results_of(patient) if self._undisputed else []

    def moved_records(self, patient: str) -> tuple[set[Filed], set[Filed]]:
        """Return the records that have moved with a stay between linked patients: as sent, and as they now stand."""
        links = self._links_of(patient)
        merged = self._after_merges(links)
        standing = set(self._after_moves(list(merged.values()), links))
        return {sent for sent, own in merged.items() if own not in standing}, standing.difference(merged.values())

    def _filing(self, patient: str) -> _Filing:
        if patient not in self._links:
            return _Filing(self, self._person(patient))
        links = self._links_of(patient)
        person = links.people[patient]
        if links.is_merged_away(patient):
            return _Filing(self.emptied(), Person(person.details), merged_into=links.into[patient])
        merged = links.merged_into(patient)
        joined = self._holding(self._after_moves(list(self._after_merges(links).values()), links))
        joined._issuers[patient] = max((self._issuers.get(member, set()) for member in (patient, *merged)), key=len)
        if not person.details:
            # A merge says that these are one person, and the surviving record may not have been sent yet.
            person = next((links.people[each] for each in merged if links.people[each].details), person)
            person.details = [replace(each, id=patient, replaced_by="") for each in person.details]
        return _Filing(joined, person, merged_from=tuple(merged))

    def _links_of(self, patient: str) -> LinkedPatients:
        people = {member: self._person(member) for member in self.linked_to(patient)}
        return LinkedPatients(people, self._patients, self._validator.zone)

    def _after_merges(self, links: LinkedPatients) -> dict[Filed, Filed]:
        sent = [each for member in links.people for each in self.records_of(member) if isinstance(each, Entry | Stay)]
        return after_merges(sent, links, self._validator.zone)

    def _after_moves(self, records: list[Filed], links: LinkedPatients) -> list[Filed]:
        for move in in_recorded_order({each for each in records if isinstance(each, Stay) and each.moved_from}):
            source = links.last_survivor(move.moved_from)
            if source != move.patient:
                periods = self._batch({source: _Filing(self._holding(records), Person([]))}).charts[0].stays.periods
                records = after_move(records, move, source, periods, self._validator.zone)
        return records

    def _person(self, patient: str) -> Person:
        return person_of(patient, self._patients, self._validator.zone)

    def _periods(self, patient: str, draws: Draws) -> list[Period]:
        return periods_of(patient, self._stays, self._validator.zone, self._classes, draws)

    def _holding(self, records: Iterable[Filed]) -> "Charts":
        charts = self.emptied()
        charts.add(records)
        charts._specimens = self._specimens
        charts._locations = self._locations
        return charts

    def _batch(self, filings: dict[str, _Filing], undisputed: ResultTable | None = None) -> ChartBatch:
        versions = ResultVersions()
        for patient, filing in filings.items():
            versions.add(*filing.records._entries.of(patient))
        results = (
            list(map(self._with_specimen, versions.results))
            if self._specimens.versions.by_patient
            else versions.results
        )
        readings = self._validator.check_records(results, undisputed)
        versions.refuse_outdated(readings)

        positions = {patient: position for position, patient in enumerate(filings)}
        owners = [positions[collection.patient] for collection in readings.results.collections]
        batch = ChartBatch(readings, np.array(owners, dtype=np.intp)[readings.collection])
        shared = [positions[name] for name, each in filings.items() if len(each.records._issuers.get(name, ())) > 1]
        refuse_shared_ids(batch, shared)
        usable = batch.is_measurement & readings.on_timeline()
        for position, (patient, filing) in enumerate(filings.items()):
            draws = Draws(partial(batch.draws_of, position, usable), self._draws_left_out.get(patient, ()))
            stays = filing.records._stays_of(patient, filing.person, draws)
            chart = Chart(
                batch=batch,
                position=position,
                patient=patient,
                details=filing.person.details,
                stays=stays,
                draws=draws,
                merged_into=filing.merged_into,
                merged_from=filing.merged_from,
                conflicts=[*stays.conflicts(), *filter(None, [filing.person.conflict])],
            )
            batch.charts.append(chart)
        place_in_stays(batch, owners, usable)
        return batch

    def _stays_of(self, patient: str, person: Person, draws: Draws) -> Stays:
        periods = self._periods(patient, draws)
        death = death_of(person, [each for each in periods if not each.cancelled], self._validator.zone, draws)
        return Stays(periods, death, self._stays.by_patient.get(patient, ()), self._locations)

    def _named(self, entry: Entry) -> Entry:
        return replace(entry, id=self._validator.name_for(entry)) if isinstance(entry, Result | Diagnosis) else entry

    def _with_specimen(self, record: Result | Diagnosis) -> Result | Diagnosis:
        return self._specimens.joined(record, self.linked_to(record.patient)) if isinstance(record, Result) else record
