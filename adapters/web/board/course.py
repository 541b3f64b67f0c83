"""Where things go in the pictures of a patient's course. The templates draw them."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from wardwatch.adapters.presentation.patient_summary import Risk
from wardwatch.engine.bedside.news2 import shipped_news2
from wardwatch.engine.models.manifest import Manifest

# A scale of points has no top, so the picture ends this far above the last band's threshold.
_POINTS_HEADROOM = 1.4
# A sparkline is drawn in a box of 120 by 36, inside these margins.
_SPARK_RIGHT = 115
_SPARK_WIDTH = 110
_SPARK_BOTTOM = 32
_SPARK_HEIGHT = 28
# A short course keeps steps of this share of the width, and does not stretch.
_SPARK_FEWEST_STEPS = 5
_MOST_DAY_TICKS = 9


class Stripe(NamedTuple):
    """One band, as the background of the picture. Heights run from 0 at its foot to 1 at its head."""

    band: str
    low: float
    high: float
    # This is where the band starts, in words.
    threshold: str


class RiskScale:
    """Turns a model's scores into heights, in whatever its bands go by: probability, points or rule."""

    def __init__(self, manifest: Manifest) -> None:
        self._banded_by = manifest.banded_by
        bands = manifest.bands
        thresholds = [band.lowest for band in bands[1:]]
        if self._banded_by == "probability":
            self._top = 1.0
            threshold_format = "{:.0%}"
        elif self._banded_by == "points":
            self._top = _POINTS_HEADROOM * max([1, *thresholds])
            threshold_format = "{:.0f} pt"
        else:
            # Rules have no thresholds, so every band is equally tall.
            thresholds = [float(position) for position in range(1, len(bands))]
            self._top = len(bands)
            threshold_format = ""
        self.stripes = [
            Stripe(band.name, low=low / self._top, high=high / self._top, threshold=threshold_format.format(low))
            for band, low, high in zip(bands, [0.0, *thresholds], [*thresholds, self._top], strict=True)
        ]

    def height(self, risk: Risk) -> float:
        """Return a risk's height, from 0 to 1. A rule's is in the middle of its band."""
        if self._banded_by == "rule":
            middles = ((stripe.low + stripe.high) / 2 for stripe in self.stripes if stripe.band == risk.band)
            return next(middles, 0.5)
        score = risk.probability if self._banded_by == "probability" else risk.points
        return min(max((score or 0) / self._top, 0), 1)

    def sparkline(self, course: Sequence[Risk]) -> list[tuple[int, int]]:
        """Return the points of a small picture of the course, one step for each panel, ending at the right."""
        last = len(course) - 1
        step = _SPARK_WIDTH / max(last, _SPARK_FEWEST_STEPS)
        points = []
        for position, risk in enumerate(course):
            x = _SPARK_RIGHT - step * (last - position)
            y = _SPARK_BOTTOM - _SPARK_HEIGHT * self.height(risk)
            points.append((round(x), round(y)))
        return points


class News2Scale:
    """Turns points of NEWS2 into heights, with room for a patient's highest score."""

    def __init__(self, highest: int) -> None:
        chart = shipped_news2()
        # A single sign can call for a response at any total, so that band has no stripe.
        by_total = [response for response in chart.responses if response.single_sign is None]
        starts = {response.band: response.at_least for response in reversed(by_total)}
        bands = sorted(starts, key=starts.__getitem__)
        self.top = max(_POINTS_HEADROOM * starts[bands[-1]], highest + 1)
        ends = [*(starts[band] for band in bands[1:]), self.top]
        self.stripes = [
            Stripe(band, low=starts[band] / self.top, high=end / self.top, threshold=str(starts[band]))
            for band, end in zip(bands, ends, strict=True)
        ]
        self.manifest = chart.manifest


class TimeAxis:
    """The time from a patient's first panel to their last, with a margin at each end."""

    def __init__(self, first: datetime, last: datetime, zone: tzinfo) -> None:
        margin = max((last - first) / 25, timedelta(hours=2))
        self._start = first - margin
        self._length = last - first + 2 * margin
        self._zone = zone

    def position(self, time: datetime) -> float:
        """Return a time's place on the axis, from 0 to 1."""
        return (time - self._start) / self._length

    def ticks(self) -> list[tuple[float, str]]:
        """Return the place and the date of some local midnights, evenly spaced. A short axis has hours between them."""
        first_midnight = self._start.astimezone(self._zone).replace(hour=0, minute=0, second=0, microsecond=0)
        days = self._length.days
        hours_apart = 24 * (days // _MOST_DAY_TICKS + 1) if days > 1 else 6 if days else 3
        times = (first_midnight + timedelta(hours=hours) for hours in range(0, 24 * (days + 2), hours_apart))
        labels = ((time, f"{time:%H:%M}" if time.hour else f"{time.day} {time:%b}") for time in times)
        return [(self.position(time), label) for time, label in labels if 0 <= self.position(time) < 1]
