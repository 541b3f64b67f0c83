"""Works out the labs that follow from others of their panel, such as a lymphocyte count from its percentage."""

import numpy as np

from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.terminology.derivations import Derivation
from wardwatch.engine.timeline.grouping import Groups
from wardwatch.engine.timeline.inputs import derived, direction_of
from wardwatch.engine.timeline.series import NONE, Columns, Series
from wardwatch.engine.timeline.slots import Slots
from wardwatch.engine.timeline.triggers import Groupings


def add_derived_labs(series: Series, groupings: Groupings, slots: Slots) -> None:
    """Add to a series the labs that can be worked out, and a refusal for each that a bad source prevents."""
    present = set(np.flatnonzero(np.bincount(series.rows.slot)).tolist())
    derivations = [each for each in slots.lab_derivations if slots.of[each.sources[0]] in present]
    wanted = [each for each in derivations if each.target in slots.wanted]
    beside = [each for each in derivations if each.target not in slots.wanted]
    parts: list[Columns] = []
    for own, grouping in ((wanted, groupings.labs), (beside, groupings.labs_beside)):
        if own:
            labs = _PanelLabs(series, grouping.groups, slots)
            parts += (part for derivation in own for part in labs.rows_for(derivation))
    series.add_derived(parts)


class _PanelLabs:
    """Each panel's newest labs. A derivation has a main source, and may have a partner such as the white count."""

    def __init__(self, series: Series, panels: Groups, slots: Slots) -> None:
        self._series = series
        self._panels = panels
        self._slots = slots
        self._rows = rows = series.rows
        self._is_valid = ~np.isnan(rows.value)
        self._valid = panels.newest(rows, self._is_valid, len(slots))
        self._refused = panels.newest(rows, ~self._is_valid, len(slots))
        self._is_bound = series.at(rows.direction, self._valid, default=0) != 0

    def rows_for(self, derivation: Derivation) -> list[Columns]:
        """Return the derived values of one lab, and the refusals that stand in the way of others."""
        target = self._slots.of[derivation.target]
        main, *others = (self._slots.of[name] for name in derivation.sources)
        partner = others[0] if others else None
        is_unmeasured = self._valid[:, target] == NONE
        # A measured value wins, unless it or the main source is a bound.
        is_wanted = is_unmeasured | self._is_bound[:, target] | self._is_bound[:, main]
        if not is_wanted.any():
            return []
        has_sources = self._valid[:, main] != NONE
        if partner is not None:
            has_sources &= self._valid[:, partner] != NONE

        values, is_derived = self._values(derivation, main=main, partner=partner, in_panels=is_wanted & has_sources)
        is_lacking = is_unmeasured & ~is_derived & (self._refused[:, target] == NONE)
        if not is_lacking.any():
            return [values]
        # What stands in the way is an impossible answer, or else the refusal of the first source that is missing.
        obstacle = NONE if partner is None else self._refused[:, partner]
        obstacle = np.where(self._valid[:, main] == NONE, self._refused[:, main], obstacle)
        obstacle = np.where(has_sources, self._valid[:, main], obstacle)
        obstacles = obstacle[is_lacking & (obstacle != NONE)]
        return [values, self._columns(derivation, mains=obstacles, partners=None, value=obstacles * np.nan)]

    def _values(
        self, derivation: Derivation, *, main: int, partner: int | None, in_panels: Mask
    ) -> tuple[Columns, Mask]:
        """Return a value for each main source of some panels, and mark the panels that have got one."""
        rows = self._rows
        mains = np.flatnonzero((rows.slot == main) & self._is_valid)
        panel = self._panels.first_at_or_after(rows.instant[mains])
        is_wanted = in_panels[panel]
        mains = mains[is_wanted]
        panel = panel[is_wanted]
        partners = None if partner is None else self._most_telling(partner)[panel]
        sources = [rows.value[each] for each in (mains, partners) if each is not None]
        with np.errstate(all="ignore"):
            value, is_possible = derivation.apply(*sources)
        # The panel's newest main source decides. If its answer is impossible, the earlier ones do not stand in.
        is_derived = np.zeros(len(in_panels), dtype=bool)
        is_derived[panel] = is_possible
        kept = is_possible & is_derived[panel]
        kept_partners = None if partners is None else partners[kept]
        return self._columns(derivation, mains=mains[kept], partners=kept_partners, value=value[kept]), is_derived

    def _most_telling(self, slot: int) -> Rows:
        """Return each panel's most telling value of one lab."""
        telling = self._valid[:, slot].copy()
        for panel in np.flatnonzero(self._is_bound[:, slot]).tolist():
            telling[panel] = self._series.most_telling(telling[panel], self._panels.first[panel])
        return telling

    def _columns(self, derivation: Derivation, *, mains: Rows, partners: Rows | None, value: Floats) -> Columns:
        """Return derived values as rows of a series. Each is timed at the later of its sources."""
        rows = self._rows
        direction = rows.direction[mains]
        if partners is None:
            later = mains
            second_reading = np.full(len(mains), NONE)
        else:
            later = np.maximum(mains, partners)
            second_reading = rows.reading[partners]
            for index in np.flatnonzero(rows.direction[partners]).tolist():
                sources = [self._series.input(mains[index]), self._series.input(partners[index])]
                direction[index] = direction_of(derived(derivation, value[index], sources).comparator)
        return Columns(
            patient=rows.patient[mains],
            time=rows.time[later],
            instant=rows.instant[later],
            slot=np.full(len(mains), self._slots.of[derivation.target]),
            value=value,
            direction=direction,
            reading=rows.reading[mains],
            second_reading=second_reading,
            is_derived=np.ones(len(mains), dtype=bool),
        )
