"""The settings under `[alerts]`, and the limits that follow from them."""

from datetime import timedelta
from fnmatch import fnmatchcase
from math import inf
from typing import NamedTuple, get_args

from pydantic import Field

from wardwatch.engine.alerts.alert import Alert, Source
from wardwatch.engine.alerts.levels import BAND_RANK, Scale, log_odds
from wardwatch.engine.models.model import Assessment
from wardwatch.engine.schema import Schema

# Raise this when the rules change, so that a live ward reviews its patients after an upgrade.
RULES_VERSION = 3

_POINTS_IN_FULL_RANGE = 10
_ALL_SOURCES: tuple[Source, ...] = get_args(Source)


class Paging(NamedTuple):
    """What may page for one patient. Any other alert is only shown."""

    sources: tuple[Source, ...] = _ALL_SOURCES
    why_not: str = ""


EVERYTHING_PAGES = Paging()


class AlertPolicy(Schema):
    # What raises an alert at all.
    raised_by: tuple[Source, ...] = Field(default=_ALL_SOURCES, min_length=1)
    # What pages on the wards whose names match a pattern. The first match counts, and on other wards everything pages.
    units: dict[str, tuple[Source, ...]] = Field(default_factory=dict)
    # The probability that alerts. By default, the model's high band does.
    threshold: float | None = Field(default=None, gt=0, le=1)
    # For this long after a page, only a higher band or a worsening beyond the paged risk alerts again.
    mute_hours: float = Field(default=0, ge=0, le=24 * 366)
    # A rise of this much probability within `rise_hours` alerts, in any band.
    rise: float = Field(default=0.25, gt=0, le=1)
    rise_hours: float = Field(default=48, gt=0, le=24 * 30)
    # The worsening that alerts again, as a gain in probability around even odds: 0.3 is the step from 35% to 65%.
    worsening: float = Field(default=0.3, gt=0, le=1)
    # A recovery must last this long, and show in this many measurements. One measurement needs no time.
    recovery_hours: float = Field(default=2, ge=0, le=24 * 30)
    recovery_panels: int = Field(default=2, ge=1)
    # A risk has recovered once it is under this share of the level that raised it.
    recovery_share: float = Field(default=0.75, gt=0, le=1)
    # An assessment older than this is history, and pages nobody.
    page_within_hours: float = Field(default=72, gt=0, le=24 * 366 * 100)

    def paging_on(self, ward: str) -> Paging:
        """Return what pages on a ward."""
        for pattern, sources in self.units.items():
            if ward and fnmatchcase(ward.casefold(), pattern.casefold()):
                return Paging(sources, f"it does not page on {ward}")
        return EVERYTHING_PAGES

    def is_lasting_recovery(self, measurements: int, span: timedelta) -> bool:
        """Say whether so many better measurements in a row, over such a time, end an alert."""
        is_long_enough = self.recovery_panels == 1 or span >= timedelta(hours=self.recovery_hours)
        return is_long_enough and measurements >= self.recovery_panels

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
