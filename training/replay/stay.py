"""One stay as the ward saw it from moment to moment."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from wardwatch.engine.alerts.evidence import Evidence
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.records import Record
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart
from wardwatch.training.replay.moves import Move, moves_in

LATEST = datetime.max.replace(tzinfo=UTC)


class View(NamedTuple):
    """What changed for the ward at one moment."""

    now: datetime
    # No result or assessment from before this time has changed.
    changed_from: datetime
    # The trajectory is now this many of the assessments before, followed by `assessments`.
    unchanged: int
    assessments: list[PanelAssessment]
    evidence: Evidence
    # The last readings have waited so long that they count as they are.
    is_monitor_silent: bool = False


@dataclass(eq=False)
class ReplayedStay:
    """One patient's stay. It does not depend on the alert policy, so it can be tried under many."""

    chart: Chart
    start: datetime
    end: datetime
    died: bool
    site: Site
    # The patient's records other than results.
    background: list[Record]
    views: list[View] = field(default_factory=list)

    @cached_property
    def final_before(self) -> list[datetime]:
        """For each view, the time before which no later view changes anything."""
        later = (view.changed_from for view in reversed(self.views[1:]))
        return list(accumulate(later, min, initial=LATEST))[::-1]

    @cached_property
    def moves(self) -> list[Move]:
        """The wards that the patient was on, oldest first."""
        return moves_in(self.background, self.chart.patient, self.site)
