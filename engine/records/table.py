"""Many results as columns.

A feed's results differ in their id, number and time of update, and repeat all else. So a row holds only those, and
points at the test that it shares with other patients' rows, and at the collection that it shares with its panel.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, repeat
from math import isnan, nan
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from wardwatch.engine.records.results import Result
from wardwatch.engine.times import Moment

Rows: TypeAlias = NDArray[np.intp]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Item = TypeVar("Item")

COLLECTION_FIELDS = (
    "patient",
    "time",
    "encounter",
    "version",
    "issued",
    "received",
    "specimen_id",
    "filler_number",
    "placer_number",
    "drawn",
    "origin",
)
_ROW_FIELDS = ("id", "value", "position", "updated")
TEST_FIELDS = tuple(name for name in Result.__struct_fields__ if name not in (*COLLECTION_FIELDS, *_ROW_FIELDS))

_collection_of = attrgetter(*COLLECTION_FIELDS)
_test_of = attrgetter(*TEST_FIELDS)
# Takes the fields of a test, a collection and a row, in that order, and puts them in the order of a result's.
_in_result_order = itemgetter(*map((*TEST_FIELDS, *COLLECTION_FIELDS, *_ROW_FIELDS).index, Result.__struct_fields__))
# Larger whole numbers have no exact float.
_LARGEST_EXACT = 2**53


class ResultRow(Struct, gc=False):
    """One row of a table, for a reader that meets its results one at a time. Its fields are as in `ResultTable`."""

    test: Result
    collection: Result
    id: str
    number: float
    position: int
    updated: Moment | None

    def result(self) -> Result:
        """Return the row as a result."""
        value = self.test.value if isnan(self.number) else self.number
        own = (self.id, value, self.position, self.updated)
        return Result(*_in_result_order(_test_of(self.test) + _collection_of(self.collection) + own))


@dataclass(frozen=True, eq=False)
class ResultTable:
    """Results, a row each. Each entry of `tests` and `collections` is a result of which only those fields count."""

    # A test's own `value` is that of its rows that have no number, such as ">160".
    tests: Sequence[Result]
    collections: Sequence[Result]
    # The columns. The first two are positions in the lists above, and `number` is NaN where there is none.
    test: Rows
    collection: Rows
    number: Floats
    ids: Sequence[str]
    position: Rows
    # When each row's version was made. It may be empty if no row says.
    updated: Sequence[Moment | None] = ()
    # The results that the first rows were made from, so that they need not be made again.
    originals: Sequence[Result] = ()

    @classmethod
    def of(cls, results: Sequence[Result]) -> "ResultTable":
        """Return a table with a row for each result."""
        values = _column(results, "value")
        if set(map(type, values)) <= {float} and not any(map(isnan, values)):
            numbers = values
            tests: Iterable[Hashable] = map(_test_of, results)
        else:
            numbers = [value if _is_number(value) else nan for value in values]
            # True equals 1 and a list cannot be hashed, so any other value is told apart by how it is written.
            words = (None if _is_number(value) else repr(value) for value in values)
            tests = zip(map(_test_of, results), words, strict=True)
        collections: Iterable[Hashable] = map(_collection_of, results)
        times = _column(results, "time")
        if not set(map(type, times)) <= {str}:
            # The two occurrences of a time in the hour that autumn repeats compare as equal.
            collections = zip(collections, (getattr(time, "fold", 0) for time in times), strict=True)
        distinct_tests, test = _encoded(tests, results)
        distinct_collections, collection = _encoded(collections, results)
        return cls(
            tests=[replace(each, value=None) if _is_number(each.value) else each for each in distinct_tests],
            collections=distinct_collections,
            test=test,
            collection=collection,
            number=np.array(numbers, dtype=np.float64),
            ids=_column(results, "id"),
            position=np.array(_column(results, "position"), dtype=np.intp),
            updated=_column(results, "updated"),
            originals=results,
        )

    @classmethod
    def from_rows(cls, rows: Sequence[ResultRow]) -> "ResultTable":
        """Return a table of one or more rows. They share a test or a collection where they hold the same object."""
        row_tests, row_collections, ids, numbers, positions, updated = zip(*map(astuple, rows), strict=True)
        tests, test = _encoded(map(id, row_tests), row_tests)
        collections, collection = _encoded(map(id, row_collections), row_collections)
        return cls(
            tests=tests,
            collections=collections,
            test=test,
            collection=collection,
            number=np.fromiter(numbers, np.float64, len(rows)),
            ids=ids,
            position=np.fromiter(positions, np.intp, len(rows)),
            updated=updated,
        )

    @classmethod
    def joined(cls, tables: Sequence["ResultTable"]) -> "ResultTable":
        """Return the rows of one or more tables, in their order."""
        tables = [table for table in tables if len(table)] or tables[:1]
        if len(tables) == 1:
            return tables[0]
        tests_before = accumulate((len(table.tests) for table in tables), initial=0)
        collections_before = accumulate((len(table.collections) for table in tables), initial=0)
        every_test = [test for table in tables for test in table.tests]
        tests, renumbered = _encoded(((_test_of(each), repr(each.value)) for each in every_test), every_test)
        test = np.concatenate([table.test + before for table, before in zip(tables, tests_before, strict=False)])
        collection = [table.collection + before for table, before in zip(tables, collections_before, strict=False)]
        updated = (table.updated or repeat(None, len(table)) for table in tables)
        return cls(
            tests=tests,
            collections=_concatenated(table.collections for table in tables),
            test=renumbered[test],
            collection=np.concatenate(collection),
            number=np.concatenate([table.number for table in tables]),
            ids=_concatenated(table.ids for table in tables),
            position=np.concatenate([table.position for table in tables]),
            updated=_concatenated(updated) if any(table.updated for table in tables) else (),
            originals=tables[0].originals,
        )

    def __len__(self) -> int:
        return len(self.test)

    def take(self, rows: Rows) -> "ResultTable":
        """Return some of the rows, with only the tests and collections that they need."""
        tests, test = _renumbered(self.test[rows], len(self.tests))
        collections, collection = _renumbered(self.collection[rows], len(self.collections))
        wanted = rows.tolist()
        return ResultTable(
            tests=_picked(self.tests, tests),
            collections=_picked(self.collections, collections),
            test=test,
            collection=collection,
            number=self.number[rows],
            ids=_picked(self.ids, wanted),
            position=self.position[rows],
            updated=_picked(self.updated, wanted) if self.updated else (),
        )

    def result(self, row: int) -> Result:
        """Return one row as a result."""
        if row < len(self.originals):
            return self.originals[row]
        return ResultRow(
            test=self.tests[self.test.item(row)],
            collection=self.collections[self.collection.item(row)],
            id=self.ids[row],
            number=self.number.item(row),
            position=self.position.item(row),
            updated=self.updated[row] if self.updated else None,
        ).result()

    def results(self) -> list[Result]:
        """Return every row as a result."""
        return list(map(self.result, range(len(self))))


def _is_number(value: Any) -> bool:
    return not isnan(value) if type(value) is float else type(value) is int and abs(value) < _LARGEST_EXACT


def _column(results: Iterable[Result], name: str) -> list[Any]:
    return list(map(attrgetter(name), results))


def _concatenated(lists: Iterable[Iterable[Item]]) -> list[Item]:
    return list(chain.from_iterable(lists))


def _picked(items: Sequence[Item], positions: list[int]) -> Sequence[Item]:
    return itemgetter(*positions)(items) if len(positions) > 1 else [items[position] for position in positions]


def _renumbered(positions: Rows, count: int) -> tuple[list[int], Rows]:
    """Return the distinct positions in a list of `count` items, and each position's place among those."""
    is_used = np.zeros(count, dtype=bool)
    is_used[positions] = True
    distinct = np.flatnonzero(is_used)
    place = np.empty(count, dtype=np.intp)
    place[distinct] = np.arange(len(distinct))
    return distinct.tolist(), place[positions]


def _encoded(keys: Iterable[Hashable], results: Sequence[Result]) -> tuple[list[Result], Rows]:
    """Return the first result with each distinct key, and each result's position among those."""
    firsts: dict[Hashable, int] = {}
    first_alike = np.fromiter(map(firsts.setdefault, keys, range(len(results))), np.intp, len(results))
    positions = np.zeros(len(results), np.intp)
    positions[list(firsts.values())] = range(len(firsts))
    return [results[first] for first in firsts.values()], positions[first_alike]
