"""A large CSV file is read in consecutive stripes, one for each process.

A stripe sees only its own cells, and the cut before it may fall within a quoted cell. So what the stripes give counts
only if each was read to its end, and all by the same rules. Otherwise the file must be read again, whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wardwatch.adapters.files.report import Report


class TableRules(NamedTuple):
    """What a table's cells showed about how to read them. If all its stripes show the same, so would the whole."""

    decimal_mark: str | None
    day_first: bool
    has_result_statuses: bool


def agree(reports: Sequence[Report]) -> bool:
    """Say whether a table's stripes, of which these are the reports, gave what reading it whole would give."""
    rules = {report.table_rules for report in reports}
    # A table with a great many problems may be past the limit on them.
    return len(rules) == 1 and None not in rules and not any(report.is_cut_short for report in reports)
