"""What starts an assessment: a panel of labs, a set of vital signs, or either."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from wardwatch.engine.records.table import Mask, Rows
from wardwatch.engine.timeline.grouping import Groups, group_into_panels
from wardwatch.engine.timeline.readings import ReadingTable
from wardwatch.engine.timeline.series import Series, starts_of_runs
from wardwatch.engine.timeline.slots import Slots, in_microseconds

Trigger: TypeAlias = Literal["labs", "vitals", "both"]

# A set of vital signs is those within this time of its first.
VITAL_SIGNS_SPAN = in_microseconds(hours=15 / 60)


class Started(NamedTuple):
    """The panels that start an assessment, in order of patient and time."""

    groups: Groups
    # For each panel and slot, whether the panel itself holds that input, even if refused.
    drawn: Mask
    # For each panel, whether it is a set of vital signs.
    is_of_vitals: Mask
    # For each panel, whether the wanted inputs start it. Any other is there for the inputs beside them.
    is_wanted: Mask

    def take(self, rows: Rows | Mask) -> "Started":
        """Return some of the panels."""
        return Started(self.groups.take(rows), self.drawn[rows], self.is_of_vitals[rows], self.is_wanted[rows])


class Grouping(NamedTuple):
    """All the panels of one kind, whether or not they start an assessment."""

    groups: Groups
    # How long after its first result a panel closes, in microseconds.
    span: int


class Groupings(NamedTuple):
    """Each kind is grouped apart, so that none moves another."""

    labs: Grouping
    labs_beside: Grouping
    vitals: Grouping


def group_series(series: Series, slots: Slots, table: ReadingTable, *, panel_span: int) -> Groupings:
    """Return the panels of each kind. The labs are grouped whatever the trigger, for those that are derived."""
    rows = series.rows

    def grouped(is_member: Mask, span: int) -> Grouping:
        return Grouping(group_into_panels(rows, is_member[rows.slot], span, table), span)

    return Groupings(
        labs=grouped(slots.is_lab & slots.feeds_wanted, panel_span),
        labs_beside=grouped(slots.is_lab & slots.feeds_beside, panel_span),
        vitals=grouped(slots.is_vital, VITAL_SIGNS_SPAN),
    )


def starting_panels(
    groupings: Groupings, series: Series, slots: Slots, trigger: Trigger, *, beside_starts: bool
) -> Started:
    """Return the panels that start an assessment. With `beside_starts`, the inputs beside the wanted ones start one."""
    starts_by_kind = (slots.is_lab & (trigger != "vitals")) | (slots.is_vital & (trigger != "labs"))
    starting = slots.is_wanted & starts_by_kind
    beside = slots.is_beside & ~starting & beside_starts
    labs = _holding(groupings.labs.groups, series, starting & slots.is_lab, starting, is_of_vitals=False)
    vitals = _holding(
        groupings.vitals.groups, series, (starting | beside) & slots.is_vital, starting, is_of_vitals=True
    )
    other_labs = _holding(groupings.labs_beside.groups, series, beside & slots.is_lab, starting, is_of_vitals=False)
    parts = [each for each in (labs, _outside(other_labs, labs.groups), vitals) if len(each.groups)]
    return _in_order(parts) if len(parts) > 1 else next(iter(parts), labs)


def _holding(groups: Groups, series: Series, counts: Mask, starting: Mask, *, is_of_vitals: bool) -> Started:
    """Keep the panels that hold a slot which counts. A white count that comes without its differential may not."""
    rows = series.rows
    members = np.flatnonzero(counts[rows.slot])
    drawn = np.zeros((len(groups), len(counts)), dtype=bool)
    drawn[groups.first_at_or_after(rows.instant[members]), rows.slot[members]] = True
    started = Started(groups, drawn, np.full(len(groups), is_of_vitals), np.asarray(drawn[:, starting].any(axis=1)))
    is_kept = np.asarray(drawn.any(axis=1))
    return started if is_kept.all() else started.take(is_kept)


def _outside(panels: Started, others: Groups) -> Started:
    """Leave out the panels that end while one of the others is filling, since its assessment tells of them."""
    if not (len(panels.groups) and len(others)):
        return panels
    own = panels.groups
    following = np.minimum(others.first_at_or_after(own.last_instant), len(others) - 1)
    is_within = (others.first[following] <= own.last) & (own.last <= others.last[following])
    return panels.take(~(is_within & (others.patient[following] == own.patient)))


def _in_order(parts: Sequence[Started]) -> Started:
    """Put panels in order of time. Those that end at one instant have the same inputs, and so become one."""
    joined = Started(
        groups=Groups.joined([each.groups for each in parts]),
        drawn=np.concatenate([each.drawn for each in parts]),
        is_of_vitals=np.concatenate([each.is_of_vitals for each in parts]),
        is_wanted=np.concatenate([each.is_wanted for each in parts]),
    )
    # The one that stands for them all is a wanted one, and else the one from the earliest part.
    ordered = joined.take(np.lexsort((~joined.is_wanted, joined.groups.last_instant)))
    firsts = np.flatnonzero(starts_of_runs(ordered.groups.last_instant))
    return ordered.take(firsts)._replace(drawn=np.logical_or.reduceat(ordered.drawn, firsts))
