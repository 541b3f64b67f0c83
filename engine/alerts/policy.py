"""The settings under `[alerts]`, and the limits that follow from them."""

from math import inf

from pydantic import Field

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.levels import BAND_RANK, Scale, log_odds
from wardwatch.engine.models.model import Assessment
from wardwatch.engine.schema import Schema

# Raise this when the rules change, so that a live ward reviews its patients after an upgrade.
RULES_VERSION = 2

_POINTS_IN_FULL_RANGE = 10


class AlertPolicy(Schema):
    # The probability that alerts. By default, the model's high band does.
    threshold: float | None = Field(default=None, gt=0, le=1)
    # For this long after a page, only a higher band or a worsening beyond the paged risk alerts again.
    mute_hours: float = Field(default=0, ge=0, le=24 * 366)
    # A rise of this much probability within `rise_hours` alerts, in any band.
    rise: float = Field(default=0.25, gt=0, le=1)
    rise_hours: float = Field(default=48, gt=0, le=24 * 30)
    # The worsening that alerts again, as a gain in probability around even odds: 0.3 is the step from 35% to 65%.
    worsening: float = Field(default=0.3, gt=0, le=1)
    # An alert ends after this many panels in a row under this share of the level that raised it.
    recovery_panels: int = Field(default=2, ge=1)
    recovery_share: float = Field(default=0.75, gt=0, le=1)
    # An assessment older than this is history, and pages nobody.
    page_within_hours: float = Field(default=72, gt=0, le=24 * 366 * 100)

    def is_high(self, risk: Assessment | Alert) -> bool:
        if self.threshold is None or risk.probability is None:
            return risk.band is not None and BAND_RANK[risk.band] >= BAND_RANK["high"]
        return risk.probability >= self.threshold

    def worsening_step(self, scale: Scale) -> float:
        """Return the gain in level that is a real worsening."""
        if self.worsening == 1:
            return inf
        if scale == "log-odds":
            return 2 * log_odds(0.5 + self.worsening / 2)
        return round(_POINTS_IN_FULL_RANGE * self.worsening, 9) if scale == "points" else 1

    def is_recovered(self, assessment: Assessment, alert: Alert) -> bool:
        """Say whether a risk lies far enough under what raised an alert. The margin keeps the alert from flapping."""
        if self.is_high(assessment):
            return False
        if self.threshold is not None and assessment.probability is not None:
            return assessment.probability <= self.recovery_share * min(alert.probability or 1, self.threshold)
        manifest = assessment.scored_by.manifest
        edges = [band.lowest for band in manifest.bands if BAND_RANK[band.name] >= BAND_RANK["high"]]
        if manifest.banded_by == "points" and edges and self.is_high(alert):
            return (assessment.points or 0) <= self.recovery_share * edges[0]
        limit = min([alert.probability or 1, *(edges if manifest.banded_by == "probability" else ())])
        return (assessment.probability or 0) <= self.recovery_share * limit
