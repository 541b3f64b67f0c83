"""Loads a patient's records from the store: a window of them, or all with those that merges and moves tie to them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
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
# Each part is one range of the index on collection times. With OR, a database may read all the patient's rows.
_IN_WINDOW = union_all(
    _OWN.where(_RECORDS.collected.is_(None)),
    _OWN.where(_RECORDS.collected >= bindparam("start")),
    _OWN.where(_RECORDS.collected.in_(bindparam("earlier", expanding=True))),
)
_IN_PERIOD = union_all(
    _OWN.where(_RECORDS.collected.is_(None)),
    _OWN.where(_RECORDS.collected.between(bindparam("first"), bindparam("last"))),
)
# A result that has a collection time is stored under one patient only.
_NAMED = (
    select(_RECORDS.digest, _RECORDS.collected, _RECORDS.body)
    .where(_RECORDS.name.in_(bindparam("names", expanding=True)), _RECORDS.collected.is_not(None))
    .limit(bindparam("most"))
)
_NTH = select(_RECORDS.patient).where(_RECORDS.patient == bindparam("patient")).offset(bindparam("skipped")).limit(1)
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
        return self.with_new(patient, self._read(_OWN, {"patient": patient}))

    def has_more_than(self, patient: str, versions: int) -> bool:
        """Say whether the store holds more than this many versions under a patient."""
        return self._connection.scalar(_NTH, {"patient": patient, "skipped": versions}) is not None

    def stored_in(self, patient: str, window: Window) -> list[Version]:
        """Return the stored versions under a patient that a window holds."""
        return self._read(_IN_WINDOW, {"patient": patient, "start": window.start, "earlier": sorted(window.earlier)})

    def stored_between(self, patient: str, first: int, last: int) -> list[Version]:
        """Return the stored versions under a patient that were collected in a period, or have no such time."""
        return self._read(_IN_PERIOD, {"patient": patient, "first": first, "last": last})

    def stored_behind(self, sources: Iterable[str], most: int) -> list[Version]:
        """Return up to some number of the stored versions behind these sources, if they have a collection time."""
        # A source is a result's id, or that and a part which starts with #.
        names = {source[:end] for source in sources for end, sign in enumerate(f"{source}#") if sign == "#"}
        return self._read(_NAMED, {"names": sorted(names), "most": most})

    def with_new(self, patient: str, stored: Iterable[Version]) -> list[Version]:
        """Return some of a patient's stored versions, and all that are new."""
        return list({version.digest: version for version in (*stored, *self.unwritten[patient])}.values())

    def _read(self, query: Any, parameters: dict[str, Any]) -> list[Version]:
        rows = self._connection.execute(query, parameters).all()
        records = codec.decode([body for _, _, body in rows])
        return [Version(row[0], row[1], record) for row, record in zip(rows, records, strict=True)]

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
