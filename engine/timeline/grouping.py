"""Groups a series' labs into panels, and works out the labs that follow from others of their panel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records.table import Mask, Rows
from wardwatch.engine.terminology.derivations import Derivation
from wardwatch.engine.timeline.inputs import derived, direction_of
from wardwatch.engine.timeline.readings import ReadingTable
from wardwatch.engine.timeline.series import NONE, Columns, Series

# Searching sorted pairs finds each patient's rows by time, with no loop over the patients.
_PATIENT_AND_TIME = np.dtype([("patient", ">u8"), ("time", ">u8")])
# Added to a time, so that its bytes sort as it does.
_BEFORE_ANY_TIME = 2**62


def sort_keys(patient: Rows, time: NDArray[np.int64]) -> NDArray[np.bytes_]:
    """Return one key for each row, which sorts by patient and then by time."""
    pairs = np.empty(len(patient), _PATIENT_AND_TIME)
    pairs["patient"] = patient
    pairs["time"] = time + _BEFORE_ANY_TIME
    return pairs.view(f"S{_PATIENT_AND_TIME.itemsize}")


@dataclass(frozen=True)
class Groups:
    """An entry for each panel, in order of patient and time."""

    patient: Rows
    # The times of its first and last result, and their collections.
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    first_collection: Rows
    last_collection: Rows
    stay: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.patient)

    def take(self, rows: Rows) -> "Groups":
        return Groups(*(column[rows] for column in vars(self).values()))

    def first_at_or_after(self, rows: Columns) -> Rows:
        """Return, for each row, the first panel that ends no earlier. Past a patient's last, that is someone else's."""
        return np.searchsorted(sort_keys(self.patient, self.last), sort_keys(rows.patient, rows.time))

    def newest(self, panel: Rows, rows: Columns, among: Mask, inputs: int) -> Rows:
        """Return the last of the marked rows in each panel, for each input."""
        newest = np.full((len(self) + 1, inputs), NONE)
        marked = np.flatnonzero(among)
        # Where an entry is assigned several times, the last value stays.
        newest[panel[marked], rows.slot[marked]] = marked
        return newest[:-1]


def group_into_panels(labs: Columns, span: int, table: ReadingTable) -> Groups:
    """Return the panels of some labs. Each holds those within `span` microseconds of its first."""
    is_new_instant = (np.diff(labs.time, prepend=0) != 0) | (np.diff(labs.patient, prepend=NONE) != 0)
    instants = np.flatnonzero(is_new_instant)
    patient, time = labs.patient[instants], labs.time[instants]
    following = np.searchsorted(sort_keys(patient, time), sort_keys(patient, time + span), "right").tolist()
    # Where a panel starts depends on where the one before it did.
    edges = [0]
    while edges[-1] < len(following):
        edges.append(following[edges[-1]])
    bounds = np.append(instants, len(labs.time))[edges]
    first, last = bounds[:-1], bounds[1:] - 1
    collection = table.collection[labs.reading]
    return Groups(
        patient=labs.patient[first],
        first=labs.time[first],
        last=labs.time[last],
        first_collection=collection[first],
        last_collection=collection[last],
        stay=_latest_stays(table.stays, collection, np.cumsum(is_new_instant), first),
    )


def _latest_stays(stays: list[str], collection: Rows, instant: Rows, first: Rows) -> NDArray[np.object_]:
    """Return the stay of each panel's last result that has one."""
    names = sorted({"", *stays})
    positions = {name: position for position, name in enumerate(names)}
    stay = np.array([positions[name] for name in stays], dtype=np.intp)[collection]
    latest = np.maximum.reduceat(np.where(stay != 0, instant * len(names) + stay, 0), first) if len(first) else first
    return np.array(names, dtype=object)[latest % len(names)]


class PanelDerivations:
    """Works out labs from the others of their panel, where a measured value wins unless there is a bound."""

    def __init__(self, series: Series, groups: Groups) -> None:
        self._series = series
        self._groups = groups
        self._rows = rows = series.rows
        self._slots = {analyte.name: slot for slot, analyte in enumerate(series.analytes)}
        self._panel = groups.first_at_or_after(rows)
        self._is_valid = ~np.isnan(rows.value)
        self._valid = groups.newest(self._panel, rows, self._is_valid, len(self._slots))
        self._refused = groups.newest(self._panel, rows, ~self._is_valid, len(self._slots))
        self._is_present = np.bincount(rows.slot, minlength=len(self._slots)) > 0

    def rows_for(self, derivation: Derivation) -> list[Columns]:
        """Return the derived values of one lab, and the refusals that stand in the way of others."""
        target = self._slots[derivation.target]
        main, *second = (self._slots[name] for name in derivation.sources)
        if not self._is_present[main]:
            return []
        rows, valid, refused = self._rows, self._valid, self._refused
        measured, newest_main = valid[:, target], valid[:, main]
        partner = self._partners(second[0]) if second else np.full(len(measured), NONE)
        is_unmeasured = measured == NONE
        has_sources = (newest_main != NONE) & ((partner != NONE) | (not second))
        has_bound = (rows.direction[measured] != 0) | (rows.direction[newest_main] != 0)
        is_wanted = has_sources & (is_unmeasured | has_bound)

        mains = np.flatnonzero((rows.slot == main) & self._is_valid)
        mains = mains[is_wanted[self._panel[mains]]]
        panel = self._panel[mains]
        with np.errstate(all="ignore"):
            value, is_possible = derivation.apply(rows.value[mains], *(rows.value[partner[panel]] for _ in second))
        is_derived = np.zeros(len(measured), dtype=bool)
        is_derived[panel] = is_possible
        keep = is_possible & is_derived[panel]
        values = self._derived_rows(derivation, mains[keep], partner[panel[keep]], value[keep])

        obstacle = np.where(newest_main == NONE, refused[:, main], refused[:, second[0]] if second else NONE)
        obstacle = np.where(has_sources, newest_main, obstacle)
        obstacles = obstacle[is_unmeasured & ~is_derived & (refused[:, target] == NONE) & (obstacle != NONE)]
        refusals = self._derived_rows(derivation, obstacles, np.full(len(obstacles), NONE), obstacles * np.nan)
        return [values, refusals]

    def _partners(self, slot: int) -> Rows:
        """Return each panel's most telling value of a derivation's second source."""
        partners = self._valid[:, slot].copy()
        for panel in np.flatnonzero((partners != NONE) & (self._rows.direction[partners] != 0)).tolist():
            partners[panel] = self._series.most_telling(partners[panel], self._groups.first[panel])
        return partners

    def _derived_rows(self, derivation: Derivation, mains: Rows, partners: Rows, value: np.ndarray) -> Columns:
        rows = self._rows
        has_partner = partners != NONE
        direction = rows.direction[mains]
        for index in np.flatnonzero(has_partner & (rows.direction[partners] != 0)).tolist():
            sources = [self._series.input(mains[index]), self._series.input(partners[index])]
            direction[index] = direction_of(derived(derivation, value[index], sources).comparator)
        return Columns(
            patient=rows.patient[mains],
            time=np.where(has_partner, np.maximum(rows.time[mains], rows.time[partners]), rows.time[mains]),
            slot=np.full(len(mains), self._slots[derivation.target]),
            value=value,
            direction=direction,
            reading=rows.reading[mains],
            second_reading=np.where(has_partner, rows.reading[partners], NONE),
            is_derived=np.ones(len(mains), dtype=bool),
        )
