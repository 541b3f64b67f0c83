"""Loads a patient's records from the store: a window of them, or all with those that merges and moves tie to them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, or_, select, union_all

from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import locations
from wardwatch.engine.records import Location, Stay
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.windows import Window

_PATIENTS = schema.patients.c
_RECORDS = schema.records.c
_OWN = select(_RECORDS.digest, _RECORDS.collected, _RECORDS.body).where(_RECORDS.patient == bindparam("patient"))
# A merge may be stated in either record, so only the store knows both of its ends.
_MERGES = select(_PATIENTS.id, _PATIENTS.merged_into).where(
    or_(_PATIENTS.merged_into == bindparam("patient"), _PATIENTS.id == bindparam("patient")),
    _PATIENTS.merged_into.is_not(None),
)


class Version(NamedTuple):
    """One version of a record, as a row of the store has it."""

    digest: str
    # See the column of this name.
    collected: int | None
    record: codec.Kept


class RecordReader:
    """Reads the records as they will be once some new versions have been written."""

    def __init__(self, connection: Connection, unwritten: Iterable[tuple[str, Version]] = ()) -> None:
        """`unwritten` has each new version with the patient whom it will be stored under."""
        self._connection = connection
        self.unwritten: defaultdict[str, list[Version]] = defaultdict(list)
        for patient, version in unwritten:
            self.unwritten[patient].append(version)

    def whole(self, patient: str) -> list[Version]:
        """Return every version under a patient."""
        return self._read(patient, _OWN, {})

    def window(self, patient: str, window: Window) -> list[Version]:
        """Return the versions under a patient that a window holds, and all that are new."""
        bounds = {"start": window.start}
        for number, (first, last) in enumerate(window.earlier):
            bounds |= {f"first{number}": first, f"last{number}": last}
        return self._read(patient, _window_query(len(window.earlier)), bounds)

    def _read(self, patient: str, query: Any, bounds: dict[str, int]) -> list[Version]:
        rows = self._connection.execute(query, {"patient": patient, **bounds}).all()
        records = codec.decode([body for _, _, body in rows])
        stored = (Version(row[0], row[1], record) for row, record in zip(rows, records, strict=True))
        return list({version.digest: version for version in (*stored, *self.unwritten[patient])}.values())

    def add_linked(self, charts: Charts, patients: Sequence[str]) -> dict[str, list[Version]]:
        """Add to some charts all the records of these patients and of those linked to them, and return them."""
        linked = list(patients)
        versions = {}
        for member in linked:
            versions[member] = self.whole(member)
            self.add(charts, versions[member])
            linked += sorted({*charts.linked_to(member), *self.merges_of(member)}.difference(linked))
        return versions

    def merges_of(self, patient: str) -> set[str]:
        """Return both ends of each merge of a patient that the store has noted."""
        return {name for merge in self._connection.execute(_MERGES, {"patient": patient}) for name in merge}

    def add(self, charts: Charts, versions: Collection[Version]) -> None:
        """Add some versions to the charts, with the locations that they refer to."""
        records = [version.record for version in versions]
        charts.add(records)
        if places := {place for record in records if isinstance(record, Stay) for place in record.places}:
            new = [version.record for version in self.unwritten[""] if isinstance(version.record, Location)]
            charts.add([*new, *locations(self._connection, places.union(each.part_of for each in new))])


@cache
def _window_query(periods: int) -> Any:
    """Each part is one range of the index on collection times. With OR, a database may read all the patient's rows."""
    ranges = (_RECORDS.collected.between(bindparam(f"first{n}"), bindparam(f"last{n}")) for n in range(periods))
    conditions = (_RECORDS.collected.is_(None), _RECORDS.collected >= bindparam("start"), *ranges)
    return union_all(*(_OWN.where(condition) for condition in conditions))
