"""Where things go in the pictures of a patient's course. The templates draw them."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from wardwatch.adapters.presentation.patient_summary import Risk
from wardwatch.engine.models.manifest import Manifest


class Stripe(NamedTuple):
    band: str
    # From 0 at the foot of the picture to 1 at its head.
    low: float
    high: float
    threshold: str


class Scale:
    """A model's scores as heights, in whatever its bands go by."""

    def __init__(self, manifest: Manifest) -> None:
        self._by, bands = manifest.banded_by, manifest.bands
        edges = [float(n) if self._by == "rule" else band.lowest for n, band in enumerate(bands)][1:]
        self._top = {"probability": 1.0, "rule": len(bands), "points": 1.4 * max([1, *edges])}[self._by]
        words = {"probability": "{:.0%}", "points": "{:.0f} pt", "rule": ""}[self._by]
        self.stripes = [
            Stripe(band.name, low / self._top, high / self._top, words.format(low))
            for band, low, high in zip(bands, [0.0, *edges], [*edges, self._top], strict=True)
        ]

    def height(self, risk: Risk) -> float:
        if self._by == "rule":
            return next(((each.low + each.high) / 2 for each in self.stripes if each.band == risk.band), 0.5)
        return min(max(((risk.probability if self._by == "probability" else risk.points) or 0) / self._top, 0), 1)

    def sparkline(self, course: Sequence[Risk]) -> list[tuple[int, int]]:
        """In a box of 120 by 36, a step a panel, ending at the right."""
        step = 110 / max(len(course) - 1, 5)
        return [
            (round(115 - step * (len(course) - 1 - n)), round(32 - 28 * self.height(risk)))
            for n, risk in enumerate(course)
        ]


def along(times: Sequence[datetime], zone: tzinfo) -> tuple[list[float], list[tuple[float, str]]]:
    """Each time's place from 0 to 1, and the same with a label for some midnights."""
    margin = max((times[-1] - times[0]) / 25, timedelta(hours=12))
    start, length = times[0] - margin, times[-1] - times[0] + 2 * margin
    midnight = start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    days = (midnight + timedelta(days=n) for n in range(1, length.days + 2, length.days // 9 + 1))
    ticks = [((day - start) / length, f"{day.day} {day:%b}") for day in days if day - start < length]
    return [(time - start) / length for time in times], ticks
