"""What starts an assessment: a panel of labs, a set of vital signs, or either."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from wardwatch.engine.records.table import Mask
from wardwatch.engine.timeline.grouping import Groups, group_into_panels
from wardwatch.engine.timeline.readings import ReadingTable
from wardwatch.engine.timeline.series import Series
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


class Grouping(NamedTuple):
    """All the panels of one kind, whether or not they start an assessment."""

    groups: Groups
    # How long after its first result a panel closes, in microseconds.
    span: int


def group_series(
    series: Series, slots: Slots, table: ReadingTable, *, trigger: Trigger, panel_span: int
) -> list[Grouping]:
    """Return the labs' panels, and then the sets of vital signs if those start assessments.

    The two are grouped apart, so that neither moves the other. The labs are grouped whatever the trigger, because a
    derived lab comes from one panel.
    """
    rows = series.rows
    kinds = [(slots.is_lab, panel_span)]
    if trigger != "labs":
        kinds.append((slots.is_vital, VITAL_SIGNS_SPAN))
    return [Grouping(group_into_panels(rows, is_of_kind[rows.slot], span, table), span) for is_of_kind, span in kinds]


def starting_panels(groupings: list[Grouping], series: Series, slots: Slots, trigger: Trigger) -> Started:
    """Return those panels of `group_series` that start an assessment."""
    if trigger == "labs":
        return _with_wanted_input(groupings[0].groups, series, slots, is_of_vitals=False)
    labs, vitals = groupings
    by_vitals = _with_wanted_input(vitals.groups, series, slots, is_of_vitals=True)
    if trigger == "vitals":
        return by_vitals
    return _in_order(_with_wanted_input(labs.groups, series, slots, is_of_vitals=False), by_vitals)


def _with_wanted_input(groups: Groups, series: Series, slots: Slots, *, is_of_vitals: bool) -> Started:
    """Leave out the panels that give no wanted input, such as a white count that comes without its differential."""
    rows = series.rows
    counts = slots.is_wanted & (slots.is_vital if is_of_vitals else slots.is_lab)
    members = np.flatnonzero(counts[rows.slot])
    drawn = np.zeros((len(groups), len(slots)), dtype=bool)
    drawn[groups.first_at_or_after(rows.instant[members]), rows.slot[members]] = True
    is_kept = np.asarray(drawn.any(axis=1))
    if not is_kept.all():
        groups = groups.take(is_kept)
        drawn = drawn[is_kept]
    return Started(groups, drawn, np.full(len(groups), is_of_vitals))


def _in_order(by_labs: Started, by_vitals: Started) -> Started:
    """Put the two kinds in order of time. At one instant, the labs come first."""
    groups = Groups.joined([by_labs.groups, by_vitals.groups])
    order = np.argsort(groups.last_instant, kind="stable")
    return Started(
        groups=groups.take(order),
        drawn=np.concatenate([by_labs.drawn, by_vitals.drawn])[order],
        is_of_vitals=np.concatenate([by_labs.is_of_vitals, by_vitals.is_of_vitals])[order],
    )
