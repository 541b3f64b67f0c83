"""Many results as columns.

A feed's results differ in their id and number, and repeat all else. So a row holds only those two, and points at the
test that it shares with other patients' rows, and at the collection that it shares with the rest of its panel.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from math import nan
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wardwatch.engine.records.results import Result
from wardwatch.engine.times import Moment

Rows: TypeAlias = NDArray[np.intp]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

COLLECTION_FIELDS = (
    "patient",
    "time",
    "encounter",
    "version",
    "updated",
    "issued",
    "received",
    "specimen_id",
    "filler_number",
    "placer_number",
    "drawn",
    "origin",
)
_ROW_FIELDS = ("id", "value", "position")
TEST_FIELDS = tuple(name for name in Result.__struct_fields__ if name not in (*COLLECTION_FIELDS, *_ROW_FIELDS))

_collection_of = attrgetter(*COLLECTION_FIELDS)
_test_of = attrgetter(*TEST_FIELDS)
# Larger whole numbers have no exact float.
_LARGEST_EXACT = 2**53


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
    # When each row's version was made. It is empty if no row says.
    updated: Sequence[Moment | None] = ()
    # The results that the first rows were made from, so that they need not be made again.
    originals: Sequence[Result] = ()

    @classmethod
    def of(cls, results: Sequence[Result]) -> "ResultTable":
        values = list(map(attrgetter("value"), results))
        if set(map(type, values)) <= {float}:
            numbers: Sequence[Any] = values
            tests: Iterable[Hashable] = map(_test_of, results)
        else:
            numbers = [value if _is_number(value) else nan for value in values]
            # True equals 1 and a list cannot be hashed, so any other value is told apart by how it is written.
            words = (None if _is_number(value) else repr(value) for value in values)
            tests = zip(map(_test_of, results), words, strict=True)
        collections: Iterable[Hashable] = map(_collection_of, results)
        if not set(map(type, map(attrgetter("time"), results))) <= {str}:
            # The two occurrences of a time in the hour that autumn repeats compare as equal.
            collections = zip(collections, (getattr(each.time, "fold", 0) for each in results), strict=True)
        distinct_tests, test = _encoded(tests, results)
        distinct_collections, collection = _encoded(collections, results)
        return cls(
            tests=[replace(each, value=None) if _is_number(each.value) else each for each in distinct_tests],
            collections=distinct_collections,
            test=test,
            collection=collection,
            number=np.array(numbers, dtype=np.float64),
            ids=list(map(attrgetter("id"), results)),
            position=np.fromiter(map(attrgetter("position"), results), np.intp, len(results)),
            updated=list(map(attrgetter("updated"), results)),
            originals=results,
        )

    @classmethod
    def joined(cls, tables: Sequence["ResultTable"]) -> "ResultTable":
        """Return the rows of one or more tables, in their order."""
        if len(tables) == 1:
            return tables[0]
        tests_before = accumulate((len(table.tests) for table in tables), initial=0)
        collections_before = accumulate((len(table.collections) for table in tables), initial=0)
        every_test = [test for table in tables for test in table.tests]
        tests, renumbered = _encoded(((_test_of(each), repr(each.value)) for each in every_test), every_test)
        test = np.concatenate([table.test + before for table, before in zip(tables, tests_before, strict=False)])
        collection = [table.collection + before for table, before in zip(tables, collections_before, strict=False)]
        return cls(
            tests=tests,
            collections=[collection for table in tables for collection in table.collections],
            test=renumbered[test],
            collection=np.concatenate(collection),
            number=np.concatenate([table.number for table in tables]),
            ids=list(chain.from_iterable(table.ids for table in tables)),
            position=np.concatenate([table.position for table in tables]),
            updated=list(chain.from_iterable(table.updated or [None] * len(table) for table in tables)),
            originals=tables[0].originals,
        )

    def __len__(self) -> int:
        return len(self.test)

    def take(self, rows: Rows) -> "ResultTable":
        """Return some of the rows, with only the tests and collections that they need."""
        tests, test = np.unique(self.test[rows], return_inverse=True)
        collections, collection = np.unique(self.collection[rows], return_inverse=True)
        return ResultTable(
            tests=[self.tests[each] for each in tests.tolist()],
            collections=[self.collections[each] for each in collections.tolist()],
            test=test,
            collection=collection,
            number=self.number[rows],
            ids=list(map(self.ids.__getitem__, rows.tolist())),
            position=self.position[rows],
            updated=list(map(self.updated.__getitem__, rows.tolist())) if self.updated else (),
        )

    def result(self, row: int) -> Result:
        """Return one row as a result."""
        if row < len(self.originals):
            return self.originals[row]
        test: Result = self.tests[self.test[row]]
        shared = zip(COLLECTION_FIELDS, _collection_of(self.collections[self.collection[row]]), strict=True)
        number = float(self.number[row])
        value = number if number == number else test.value
        return replace(test, id=self.ids[row], value=value, position=int(self.position[row]), **dict(shared))

    def results(self) -> list[Result]:
        """Return every row as a result."""
        return list(map(self.result, range(len(self))))


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < _LARGEST_EXACT)


def _encoded(keys: Iterable[Hashable], results: Sequence[Result]) -> tuple[list[Result], Rows]:
    """Return the first result with each distinct key, and each result's position among those."""
    firsts: dict[Hashable, int] = {}
    first_alike = np.fromiter(map(firsts.setdefault, keys, range(len(results))), np.intp, len(results))
    positions = np.zeros(len(results), np.intp)
    positions[list(firsts.values())] = range(len(firsts))
    return [results[first] for first in firsts.values()], positions[first_alike]
