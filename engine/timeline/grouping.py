"""Groups a series' labs into panels, and its vital signs into sets. Both are called panels here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records.table import Mask, Rows
from wardwatch.engine.timeline.readings import ReadingTable
from wardwatch.engine.timeline.series import NONE, Columns, starts_of_runs


@dataclass(frozen=True)
class Groups:
    """An entry for each panel, in order of patient and of the time of its last result."""

    patient: Rows
    # The times of its first and last result, and their collections.
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    first_collection: Rows
    last_collection: Rows
    # The series' `instant` of its last result.
    last_instant: Rows
    stay: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.patient)

    def take(self, rows: Rows | Mask) -> "Groups":
        """Return some of the panels."""
        return Groups(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def joined(parts: Sequence["Groups"]) -> "Groups":
        """Return the panels of each part in turn. The caller must put them in order."""
        return Groups(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def first_at_or_after(self, instants: Rows) -> Rows:
        """Return, for each instant, the first panel that ends no earlier. After a patient's last, it is another's."""
        return self.last_instant.searchsorted(instants)

    def newest(self, rows: Columns, among: Mask, slots: int) -> Rows:
        """Return a matrix with the last of the marked rows since the panel before, for each panel and slot."""
        marked = np.flatnonzero(among)
        # One more panel takes the rows that come after the last. Each slot's entries lie together in memory.
        newest = np.full((len(self) + 1, slots), NONE, order="F")
        # Where an entry is assigned several times, the last value stays.
        newest[self.first_at_or_after(rows.instant[marked]), rows.slot[marked]] = marked
        return newest[:-1]


def group_into_panels(rows: Columns, among: Mask, span: int, table: ReadingTable) -> Groups:
    """Return the panels of the marked rows. Each holds those within `span` microseconds of its first."""
    members = np.flatnonzero(among)
    instant = rows.instant[members]
    collection = table.collection[rows.reading[members]]
    # The results of one instant stay together, so only the first of them needs a look.
    candidates = np.flatnonzero(starts_of_runs(instant))
    candidate_rows = members[candidates]
    first = candidates[_panel_starts(rows.patient[candidate_rows].tolist(), rows.time[candidate_rows].tolist(), span)]
    last = np.concatenate((first, [len(members)]))[1:] - 1
    return Groups(
        patient=rows.patient[members[first]],
        first=rows.time[members[first]],
        last=rows.time[members[last]],
        first_collection=collection[first],
        last_collection=collection[last],
        last_instant=instant[last],
        stay=_latest_stays(table.stays, collection, instant, first),
    )


def _panel_starts(patients: list[int], times: list[int], span: int) -> list[int]:
    """Return the positions at which a panel starts. Each depends on the one before, so this is a loop."""
    starts = []
    current_patient = NONE
    closes_at = 0
    for position, time in enumerate(times):
        if time > closes_at or patients[position] != current_patient:
            starts.append(position)
            current_patient = patients[position]
            closes_at = time + span
    return starts


def _latest_stays(stays: list[str], collection: Rows, instant: Rows, first: Rows) -> NDArray[np.object_]:
    """Return the stay of each panel's last result that has one. At one instant, the last in the alphabet wins."""
    names = sorted({"", *stays})
    positions = {name: position for position, name in enumerate(names)}
    stay = np.fromiter(map(positions.__getitem__, stays), np.intp, len(stays))[collection]
    # One number orders the results by instant and then by stay, and its remainder gives the stay back.
    rank = np.where(stay != 0, instant * len(names) + stay, 0)
    latest = np.maximum.reduceat(rank, first) if len(first) else first
    return np.array(names, dtype=object)[latest % len(names)]
