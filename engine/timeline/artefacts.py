"""Tells a monitor's artefact from a reading that persists.

A reading that nobody has validated counts as the median of itself and the two before it. So a single spike, up or down,
changes nothing, and a real change counts from its second reading.
"""

from datetime import timedelta

from wardwatch.engine.bedside.findings import Unconfirmed
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.timeline.series import NONE, Series

# A reading counts as it is once nothing has contradicted it for this long.
CONFIRMED_AFTER = timedelta(minutes=20)
_CONFIRMED_AFTER = CONFIRMED_AFTER // timedelta.resolution


def compared_with(series: Series, row: int) -> list[int]:
    """Return the two rows that a reading is compared with, newest first. They end early at a validated one."""
    rows: list[int] = []
    while len(rows) < 2 and series.input(row).preliminary and (row := series.earlier[row]) != NONE:
        rows.append(row)
    return rows


def doubt_about(series: Series, row: int, analyte: Analyte, *, oldest: int, at: int) -> Unconfirmed | None:
    """Return the doubt about a preliminary value at the time `at`, or None if it counts as it is.

    Readings from before the time `oldest` say nothing. Times are in microseconds.
    """
    rows = series.rows
    if analyte.kind != "vital" or analyte.choices or not analyte.normal or at - rows.time[row] >= _CONFIRMED_AFTER:
        return None
    before = [each for each in compared_with(series, row) if rows.time[each] >= oldest]
    if len(before) == 1 and not series.input(before[0]).preliminary:
        # Someone has validated it, so it weighs as two.
        before *= 2
    candidates = [(rows.value.item(each), each) for each in (row, *before)]
    # A healthy value stands in for the readings that there have not been yet.
    candidates += [(analyte.normal.typical, NONE)] * (2 - len(before))
    value, steady = sorted(candidates)[1]
    if value == rows.value[row]:
        return None
    is_continuous = bool(before) and rows.time.item(row) - rows.time.item(before[0]) < _CONFIRMED_AFTER
    return Unconfirmed(steady=None if steady == NONE else series.input(steady), is_continuous=is_continuous)
