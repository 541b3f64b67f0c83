"""What a reader of files gives at a time: records, among which many results may come as one table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from wardwatch.engine.records import Record
from wardwatch.engine.records.table import ResultTable

RecordBatch: TypeAlias = Sequence[Record | ResultTable]


def count_records(batch: RecordBatch) -> int:
    """Return the number of records in a batch. Each row of a table counts as one."""
    return sum(len(each) if isinstance(each, ResultTable) else 1 for each in batch)


def each_record(batch: Iterable[Record | ResultTable]) -> Iterator[Record]:
    """Yield the records of a batch in their order, with each row of a table as a `Result`."""
    for each in batch:
        if isinstance(each, ResultTable):
            yield from each.results()
        else:
            yield each
