"""A clinician's decision that a patient's alerts page nobody for the rest of their stay."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.alerts import Alert
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.periods import UNKNOWN_START


class PageStop(Struct, frozen=True):
    """Who stopped a patient's pages, why, and for which stay."""

    by: str
    reason: str
    time: datetime
    # The stay's id, and a time early in it. A discharge that is sent late may be dated before the stop itself.
    stay: str
    stay_since: datetime

    @property
    def words(self) -> str:
        """Why a page is held, as an alert says it."""
        return f"{self.by} stopped pages for this stay: {self.reason}"


_decode = msgspec.json.Decoder(PageStop).decode


def present_stay(chart: Chart, now: datetime) -> tuple[datetime, str]:
    """Return the earliest time at which a patient is known to have been in their present stay, and its id."""
    stays = chart.stays
    visits = stays.ongoing() or [visit for visit in stays.emergency_visits if visit.is_open]
    if visits:
        visit = visits[-1]
        return (now if visit.start == UNKNOWN_START else min(visit.start, now)).astimezone(UTC), visit.id
    last = max((*chart.labs[-1:], *chart.others[-1:]), key=lambda reading: reading.time, default=None)
    return now, last.stay if last else ""


def stop_in_force(chart: Chart, stored: Iterable[str | None], now: datetime) -> PageStop | None:
    """Return the stop that holds now, of those that are stored for a patient and the records merged into theirs."""
    stops = sorted((_decode(body) for body in stored if body), key=lambda stop: stop.time, reverse=True)
    if not stops:
        return None
    _, stay = present_stay(chart, now)
    return next((stop for stop in stops if chart.stays.is_one_stay((stop.stay_since, stop.stay), (now, stay))), None)


def with_sent_pages_held(alerts: Sequence[Alert], stop: PageStop | None) -> list[Alert]:
    """Hold an open alert that was paged before a stop, so that no page of it is delivered from the queue.

    The policy holds new alerts itself, and pages a held one once it may, unless that has been acknowledged.
    """
    held = []
    for alert in alerts:
        if alert.state == "open" and alert.paged and (stop or alert.acknowledged_by):
            alert = replace(alert, held=stop.words if stop else None)
        held.append(alert)
    return held
