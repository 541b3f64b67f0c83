"""The checks that a result cannot pass alone: against its other versions, its patient's id, and their stays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import isclose

import numpy as np

from wardwatch.engine.records import Diagnosis, Entry, Result
from wardwatch.engine.records.table import Mask
from wardwatch.engine.timeline.channels import are_other_channels
from wardwatch.engine.timeline.charts import ChartBatch
from wardwatch.engine.timeline.readings import ReadingTable
from wardwatch.engine.timeline.refusals import CONTRADICTED, SHARED_ID, SUPERSEDED, Refusal, RefusalKind

# The tolerance lets one value come in two units.
_SAME_VALUE = 1e-4


class ResultVersions:
    """The results and diagnoses of some patients in one list, with which of them are superseded or equally late."""

    def __init__(self) -> None:
        self.results: list[Result | Diagnosis] = []
        self._ties: list[range] = []
        self._superseded: list[int] = []

    def add(self, undisputed: list[Entry], ties: Iterable[list[Entry]], superseded: list[Entry]) -> None:
        """Take what `Versions.of` gives for one patient."""
        self.results += _readable(undisputed)
        for tie in map(_readable, ties):
            if len(tie) > 1:
                self._ties.append(range(len(self.results), len(self.results) + len(tie)))
            self.results += tie
        first = len(self.results)
        self.results += _readable(superseded)
        self._superseded += range(first, len(self.results))

    def refuse_outdated(self, table: ReadingTable) -> None:
        """Refuse the superseded and the contradicted among a table's first results, which must be these."""
        if self._superseded:
            is_superseded = np.zeros(len(table.results), dtype=bool)
            is_superseded[self._superseded] = True
            says_more = table.refused_as(RefusalKind.UNMAPPED, RefusalKind.WITHDRAWN)
            table.refuse(is_superseded[table.result] & ~says_more, SUPERSEDED)
        for tie in self._ties:
            self._refuse_contradictions(table, range(*np.searchsorted(table.result, (tie.start, tie.stop))))

    def _refuse_contradictions(self, table: ReadingTable, rows: range) -> None:
        """Copies of one result that differ, with nothing to say which is later, cannot both be right."""
        copies: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
        for row in rows:
            if not table.refusal[row]:
                copies[self.results[table.result[row]].part, table.analyte[row]].append(row)
        for group in _by_channel(table, copies.values()):
            values = table.value[group]
            if np.ptp(table.time[group]) or not isclose(values.min(), values.max(), rel_tol=_SAME_VALUE):
                table.refuse(group, CONTRADICTED)


def _by_channel(table: ReadingTable, groups: Iterable[list[int]]) -> Iterator[list[int]]:
    """Yield each row with its copies, if it has any. A vital sign from another sensor is no copy."""
    for group in (group for group in groups if len(group) > 1):
        sent = {row: table.results.result(table.result[row]) for row in group}
        copies = {tuple(other for other in group if not are_other_channels(sent[row], sent[other])) for row in group}
        yield from (list(rows) for rows in sorted(copies) if len(rows) > 1)


def _readable(entries: list[Entry]) -> list[Result | Diagnosis]:
    """Leave out the deletions, which have done their work by displacing earlier versions."""
    return [each for each in entries if isinstance(each, (Result, Diagnosis))]


def refuse_shared_ids(batch: ChartBatch, patients: Sequence[int]) -> None:
    """Refuse the results of the patients at some positions, whose ids two authorities have issued."""
    if patients:
        batch.table.refuse(np.isin(batch.patient, patients) & (batch.table.refusal == 0), SHARED_ID)


def place_in_stays(batch: ChartBatch, owners: Sequence[int], measurements: Mask) -> None:
    """Give each collection its stay, and refuse the measurements that follow a discharge or a death.

    `owners` has the position of each collection's patient.
    """
    table = batch.table
    too_late: defaultdict[Refusal, list[int]] = defaultdict(list)
    has_stays = [bool(chart.stays.periods) or chart.stays.has_died for chart in batch.charts]
    for collection, owner in enumerate(owners):
        if has_stays[owner]:
            stay, refusal = batch.charts[owner].stays.place(table.times[collection], table.stays[collection])
            table.stays[collection] = stay
            if refusal:
                too_late[refusal].append(collection)
    for refusal, collections in too_late.items():
        table.refuse(measurements & np.isin(table.collection, collections), refusal)
