"""Records on their way from the process that read them to the one that holds their patient."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass

from wardwatch.engine.records import Record, Result
from wardwatch.engine.records.table import ResultTable


@dataclass(frozen=True)
class Parcel:
    """Some results as one table, and the other records that go with them."""

    results: ResultTable
    others: list[Record]

    @classmethod
    def of(cls, records: Iterable[Record | ResultTable]) -> "Parcel":
        """Return a parcel of records and tables of any kind."""
        tables = []
        results = []
        others: list[Record] = []
        for record in records:
            if isinstance(record, Result):
                results.append(record)
            elif isinstance(record, ResultTable):
                tables.append(record)
            else:
                others.append(record)
        if results or not tables:
            tables.append(ResultTable.of(results))
        return cls(ResultTable.joined(tables), others)

    @classmethod
    def unpack(cls, packed: Iterable[bytes]) -> "Parcel":
        """Return several packed parcels as one. They must come from this run's own spool."""
        parcels: list[Parcel] = [pickle.loads(each) for each in packed]
        return cls.of(record for parcel in parcels for record in (parcel.results, *parcel.others))

    def pack(self) -> bytes:
        """Return it as bytes. Pickle copies arrays whole, and keeps a time's zone, which JSON and MessagePack lose."""
        return pickle.dumps(self, pickle.HIGHEST_PROTOCOL)
